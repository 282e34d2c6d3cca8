"""Reminders, and the time zone that each person keeps them in."""

from bot.core.config import Config
from bot.core.feature import Feature
from bot.features.reminders.feature import Reminders


def create(config: Config) -> Feature:
    return Reminders()
