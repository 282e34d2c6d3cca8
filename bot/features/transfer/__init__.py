"""Taking a history out, and bringing one in."""

from bot.core.config import Config
from bot.core.feature import Feature
from bot.features.transfer.export import export as export_command


def create(config: Config) -> Feature:
    return Feature("transfer", commands=[export_command])
