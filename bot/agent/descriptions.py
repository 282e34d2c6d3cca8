"""The descriptions that an agent's tool list gives to built-in tools, in place of their own."""

from dataclasses import replace
from fnmatch import fnmatchcase

from bot.core.config import Config
from bot.core.host import Context
from bot.core.prompts import Prompts
from bot.core.tool import Tool


def described(tool: Tool, ctx: Context) -> Tool:
    """The tool as the running agent's list describes it. An entry with its very name wins over a pattern."""
    entries = [entry for entry in ctx.agent.tools or () if fnmatchcase(tool.name, entry.name)]
    if any(entry.kind == "agent" for entry in entries):  # a sub-agent's tool is made with its description
        return tool
    for entry in sorted(entries, key=lambda entry: entry.name != tool.name):
        if text := entry.description or (entry.description_file and ctx.host.prompts.get(entry.description_file)):
            return replace(tool, spec=replace(tool.spec, description=text))
    return tool


def description_files(config: Config) -> list[str]:
    """The files that descriptions are read from, those of sub-agents included."""
    entries = [entry for agent in config.agents.values() for entry in agent.tools or ()]
    return [entry.description_file for entry in entries if entry.description_file and not entry.description]


def check_descriptions(config: Config) -> None:
    """Raise `ConfigError` if such a file cannot be read, which should stop the start and not the first turn."""
    prompts = Prompts(config.folder, config.prompt_dir)
    for name in description_files(config):
        prompts.read(name)
