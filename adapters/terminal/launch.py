"""Attaches to the bot or starts it, and runs the front end that suits how the command was run."""

import asyncio
import getpass
import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import click

from adapters.terminal.attached import AttachedChat
from adapters.terminal.interactive import Interactive
from adapters.terminal.oneshot import OneShot
from bot import Bot, CardloopError, Chat, Config, Role, Words, load_config
from bot.kit.attaching import ADDRESS, AlreadyRunning
from bot.kit.logs import configure_logging

MAX_INPUT_BYTES = 1 << 20
ATTEMPTS, SILENT_ATTEMPTS, PAUSE_SECONDS = 60, 4, 0.3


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
    async with AsyncExitStack() as stack:
        chat, model, commands = await _open(stack, config)
        if messages is None:
            await Interactive(chat, model, commands, config.data_dir).run()
        else:
            await OneShot(chat).run(messages)


async def _open(stack: AsyncExitStack, config: Config) -> tuple[Chat | AttachedChat, str, Mapping[str, Words]]:
    """The chat, its model and its commands: those of the running bot, or else of one that is started here."""
    for attempt in range(ATTEMPTS):
        if attached := await AttachedChat.connect(config.data_dir, _user_name()):
            stack.push_async_callback(attached.aclose)
            return attached, attached.model, attached.commands
        if not attempt:
            configure_logging(config.log_level, config.data_dir / "cardloop.log")
        with suppress(AlreadyRunning):  # and not listening, so it is starting or stopping
            bot = await stack.enter_async_context(Bot(config, serve=False))
            chat = bot.conversation(ADDRESS, role=Role.OWNER, name=_user_name())
            return chat, bot.model, {command.name: command.description for command in bot.commands}
        if attempt == SILENT_ATTEMPTS:
            click.echo("Waiting for the bot that is starting or stopping on this data folder…", err=True)
        await asyncio.sleep(PAUSE_SECONDS)
    raise CardloopError(
        f"Another Cardloop is already running on {config.data_dir}, but takes no terminal. It may still be starting "
        "or be of an older version, or its log may say why. Try again, or restart it."
    )


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "User"
