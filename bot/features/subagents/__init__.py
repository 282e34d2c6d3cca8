"""Agents as tools: declared in the configuration, bundled, or reached over A2A."""

from bot.features.subagents.calling import as_context, run_isolated
from bot.features.subagents.config import SubAgentConfig
from bot.features.subagents.feature import SubAgents

__all__ = ["SubAgentConfig", "SubAgents", "as_context", "run_isolated"]
