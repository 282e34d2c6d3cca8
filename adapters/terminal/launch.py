"""Starts the bot, and the front end that suits how the command was run."""

import asyncio
import getpass
import sys
from pathlib import Path

import click

from adapters.terminal.interactive import Interactive
from adapters.terminal.oneshot import OneShot
from bot import Bot, Role, load_config
from bot.kit.logs import configure_logging

ADDRESS = "terminal:main"
MAX_INPUT_BYTES = 1 << 20


def launch(config_file: Path | None, message: str | None) -> None:
    messages = _given_messages(message)
    try:
        asyncio.run(_chat(config_file, messages))
    except KeyboardInterrupt:
        sys.exit(130)


def _given_messages(message: str | None) -> list[str] | None:
    """The messages from `-m` or stdin. None if a person is there to type them."""
    if message is not None:
        texts = [_read_stdin() if message == "-" else message]
    elif not sys.stdin.isatty():
        texts = _read_stdin().split("\n")
    elif sys.stdout.isatty():
        return None
    else:
        raise click.UsageError("The output is not a terminal, so there can be no prompt. Give the message with -m.")
    if messages := [text.strip() for text in texts if text.strip()]:
        return messages
    raise click.UsageError('There is no message to send. Give one with -m "TEXT", or run this in a terminal.')


def _read_stdin() -> str:
    content = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(content) > MAX_INPUT_BYTES:
        raise click.ClickException("The input is larger than 1 MB. Send a part of it.")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise click.ClickException("The input is not UTF-8 text. Convert it, for example with iconv.") from None


async def _chat(config_file: Path | None, messages: list[str] | None) -> None:
    config = load_config(config_file)
    configure_logging(config.log_level, config.data_dir / "cardloop.log")
    async with Bot.from_config(config_file, serve=False) as bot:
        chat = bot.conversation(ADDRESS, role=Role.OWNER, name=_user_name())
        if messages is None:
            await Interactive(bot, chat).run()
        else:
            await OneShot(chat).run(messages)


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "User"
