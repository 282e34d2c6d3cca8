"""What the bot can do. Each of these uses the same interface as a third party's feature."""

from importlib import import_module

from bot.core.config import Config
from bot.core.feature import Feature

# The order of /help, and of the sections of the system prompt: what changes most often comes last.
_BUILT_IN = (
    "about",
    "control",
    "settings",
    "compaction",
    "subagents",  # before recall, tasks and plugins, whose tools it wraps
    "recall",
    "reminders",
    "workspace",
    "tasks",
    "web_tools",
    "data_query",
    "media",
    "plugins",
    "mcp",
    "skills",
    "groups",
    "meditation",
    "profile",
    "link",
    "follow_ups",
    "budget",
    "transfer",
    "backups",
    "erasure",
    "admission",
    "operations",
    "trajectories",
)


def built_in(config: Config) -> list[Feature]:
    # Imported here, so that a command which needs one feature's code does not load them all.
    own = [import_module(f"{__name__}.{name}").create(config) for name in _BUILT_IN]
    return [*own, *import_module(f"{__name__}.installed").installed(config)]
