"""The `cardloop` command. A subcommand imports what it needs when it runs, so that `--help` is instant."""

from collections.abc import Iterator
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import click

import bot
from bot.bundled import BUNDLED
from bot.cli import commands, errands
from bot.core.errors import CardloopError
from bot.kit.secrets import redact_diagnostic


class _Commands(click.Group):
    """Adds the commands of installed adapters, and reports expected failures without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *entry_points(group="cardloop.commands").names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            for entry in entry_points(group="cardloop.commands", name=cmd_name):
                self.add_command(entry.load(), cmd_name)
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List each command with its whole first sentence, which click would cut to one line."""
        listed = ((name, self.get_command(ctx, name)) for name in self.list_commands(ctx))
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, each.get_short_help_str(200)) for name, each in listed if each and not each.hidden]
            )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CardloopError as error:
            raise click.ClickException(redact_diagnostic(str(error))) from None


def _bundled_commands() -> Iterator[click.Command]:
    """The `COMMANDS` in each bundled feature's `cli.py`. It is run alone, since importing the feature is slow."""
    for name in BUNDLED:
        module = f"{name.partition(':')[0]}.cli"
        file = Path(bot.__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
        if file.exists() and (spec := spec_from_file_location(module, file)) and spec.loader:
            spec.loader.exec_module(loaded := module_from_spec(spec))
            yield from loaded.COMMANDS


_BUILT_IN = [*commands.COMMANDS, errands.errands, *_bundled_commands()]


@click.group(cls=_Commands, commands=_BUILT_IN, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cardloop")
def main() -> None:
    """An assistant that lives in your chats for months and loses nothing."""
