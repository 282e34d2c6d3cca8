"""This feature's settings."""

from bot.kit.processes import ProgramConfig
from bot.kit.settings import Name, Section


class PluginsConfig(Section):
    plugins: dict[Name, ProgramConfig] = {}
