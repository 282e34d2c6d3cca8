"""Agents as tools: declared in the configuration, bundled, or reached over A2A."""

from bot.core.config import Config
from bot.features.subagents.assembly import run_isolated
from bot.features.subagents.feature import SubAgents

__all__ = ["create", "run_isolated"]


def create(config: Config) -> SubAgents:
    return SubAgents()
