"""Words a ping and stores it, for the bot to deliver whenever it is up."""

import shlex
import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import click

from bot.builtin.notify.pings import MAX_CHARACTERS, plain, queue
from bot.core.config import Config
from bot.core.errors import CardloopError
from bot.core.storage import Tx
from bot.core.words import Language, Words
from bot.kit.cli import checked_address, open_data
from bot.kit.secrets import read_secret, redact
from bot.kit.text import clip
from bot.store import conversations

LAST_LINES = 15
LAST_CHARACTERS = 2000
SUCCEEDED = Words(
    "✅ {command}\nFinished in {time} (exit status 0).", "✅ {command}\n已完成，用时 {time}（退出码 0）。"
)
FAILED = Words(
    "❌ {command}\nFailed after {time} (exit status {status}).", "❌ {command}\n失败，用时 {time}（退出码 {status}）。"
)


async def check(config_file: Path | None, given: str) -> Language:
    """Refuse an address that no ping could reach. Returns the language of its chat."""
    address = checked_address(given)
    async with open_data(config_file) as (config, store):
        _protect_secrets(config)
        if conversation := await store.read(conversations.find, address):
            return conversation.settings.language
    adapter, known = address.partition(":")[0], [*config.adapters, "terminal"]
    if adapter not in known:
        raise CardloopError(
            f"There is no adapter named {adapter!r}. Start the address with one of: {', '.join(known)}. "
            "If the bot has that adapter, give the bot's configuration with --config."
        )
    click.echo(f"The bot has not talked with {address} yet. If no ping arrives, check it with /whoami.", err=True)
    return config.language or "en"


async def ping(config_file: Path | None, given: str, language: Language, text: str) -> None:
    def add(tx: Tx) -> None:
        queue(tx, conversations.ensure(tx, checked_address(given), None, language).id, text)

    async with open_data(config_file) as (_, store):
        await store.write(add)


def report(language: Language, command: Sequence[str], status: int, seconds: float, output: bytes) -> str:
    time = f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))
    shown = clip(plain(shlex.join(map(redact, command))), 200)
    heading = (FAILED if status else SUCCEEDED)(language, command=shown, time=time, status=status)
    last = "\n".join(plain(output.decode(errors="replace")).split("\n")[-LAST_LINES:])
    return f"{heading}\n\n{last if len(last) <= LAST_CHARACTERS else '…' + last[-LAST_CHARACTERS:]}".strip()


def read_text(words: Sequence[str]) -> str:
    """The words, or for a lone dash enough of stdin to tell whether it is too long."""
    given = " ".join(words)
    if given == "-":
        given = sys.stdin.buffer.read(4 * (MAX_CHARACTERS + 2)).decode("utf-8-sig", "replace")
    if len(given) > MAX_CHARACTERS:
        raise CardloopError(f"A ping may have {MAX_CHARACTERS:,} characters. Send a part of it, with `tail` say.")
    if not (text := plain(given)):
        raise CardloopError("The ping is empty. Give some text to send.")
    return text


def _protect_secrets(config: Config) -> None:
    """The configuration may name a variable that does not look like a secret's."""
    for section in (*config.providers.values(), *config.adapters.values()):
        for key, variable in section:
            if key.endswith("_env") and isinstance(variable, str):
                read_secret(variable)
