"""`cardloop notify` and `cardloop watch`."""

import os
import sys
import time
from pathlib import Path

import click

from bot.core.errors import CardloopError
from bot.kit.cli import config_option

to_option = click.option("--to", required=True, metavar="ADDRESS", help="The chat, as /whoami shows it: telegram:123.")


@click.command()
@config_option
@to_option
@click.option("--run-agent", is_flag=True, help="Give TEXT to the model, and send its answer instead.")
@click.argument("text", nargs=-1, required=True, metavar="TEXT")
def notify(config_file: Path | None, to: str, run_agent: bool, text: tuple[str, ...]) -> None:
    """Send TEXT to a chat and its history. With -, read it from stdin."""
    import asyncio

    from bot.builtin.notify import pings

    asyncio.run(pings.check(config_file, to))
    asyncio.run(pings.send(config_file, to, pings.read_text(text), run_agent=run_agent))


@click.command(context_settings={"allow_interspersed_args": False})
@config_option
@to_option
@click.argument("command", nargs=-1, required=True)
def watch(config_file: Path | None, to: str, command: tuple[str, ...]) -> None:
    """Run COMMAND here, and ping a chat when it ends."""
    import asyncio

    from bot.builtin.notify import pings
    from bot.builtin.notify.watching import run_watched

    environment = dict(os.environ)  # before the bot's .env is loaded into it
    language = asyncio.run(pings.check(config_file, to))
    started = time.monotonic()
    status, output = run_watched(command, environment)
    report = pings.report(language, command, status, time.monotonic() - started, output)
    try:
        asyncio.run(pings.send(config_file, to, report))
    except CardloopError as error:
        click.echo(f"The command has ended, but its ping was not stored. {error}", err=True)
    sys.exit(status)


COMMANDS: list[click.Command] = [notify, watch]
