"""The `cardloop` command. A subcommand imports what it needs when it runs, so that `--help` is instant."""

from importlib.metadata import entry_points
from typing import Any

import click

from bot.cli import errands, memory, operating, pings, recall, run, skills, transfer
from bot.core.errors import CardloopError
from bot.core.secrets import redact_diagnostic


class _Commands(click.Group):
    """Adds the commands of installed adapters, and reports expected failures without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *entry_points(group="cardloop.commands").names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            for entry in entry_points(group="cardloop.commands", name=cmd_name):
                self.add_command(entry.load(), cmd_name)
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CardloopError as error:
            raise click.ClickException(redact_diagnostic(str(error))) from None


_MODULES = (operating, errands, recall, transfer, memory, pings, skills)
_BUILT_IN = [run.run, *(command for module in _MODULES for command in module.COMMANDS)]


@click.group(cls=_Commands, commands=_BUILT_IN, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cardloop")
def main() -> None:
    """An assistant that lives in your chats for months and loses nothing."""
