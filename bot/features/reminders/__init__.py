"""Reminders, and the time zone that each person keeps them in."""

from bot.features.reminders.feature import Reminders

__all__ = ["Reminders"]
