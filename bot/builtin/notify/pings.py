"""Words a ping, checks its address and stores it, for the bot to deliver whenever it is up."""

import shlex
import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import click

from bot.core.chat import Input, Outgoing
from bot.core.config import Config
from bot.core.errors import CardloopError
from bot.core.prompts import Prompts
from bot.core.storage import Tx
from bot.core.words import Language, Words
from bot.kit.cli import checked_address, open_data
from bot.kit.links import found_in
from bot.kit.secrets import read_secret, redact
from bot.kit.text import clip, first_line, readable, well_formed

MAX_CHARACTERS = 16_000
LAST_LINES = 15
LAST_CHARACTERS = 2000
SUCCEEDED = Words(
    "✅ {command}\nFinished in {time} (exit status 0).", "✅ {command}\n已完成，用时 {time}（退出码 0）。"
)
FAILED = Words(
    "❌ {command}\nFailed after {time} (exit status {status}).", "❌ {command}\n失败，用时 {time}（退出码 {status}）。"
)


def queue(tx: Tx, address: str, text: str) -> None:
    """Send the text to the chat and add it to the chat's history, without a turn."""
    conversation_id = tx.open_conversation(address).id
    row_id = tx.send(conversation_id, Outgoing(text=f"🔔 {text}"))
    ping = Input(
        text=text,
        time=tx.clock.now_ms(),
        source="notify",
        answer="none",
        outside=True,
        addresses=found_in(text),
        metadata={"outbox_id": row_id},
    )
    tx.wake(conversation_id, ping)


def queue_turn(tx: Tx, address: str, text: str, prompts: Prompts) -> None:
    """Give the text a turn. Nobody vouches for a script's text, so the turn has no sender, and a guest's rights."""
    ping = Input(
        text=prompts.get("notify-run.md", text=text),
        time=tx.clock.now_ms(),
        source="notify",
        scheduled=f"🔔 “{first_line(text)}”",  # so that the chat hears of it even if the turn cannot run
        outside=True,
        addresses=found_in(text),
    )
    tx.wake(tx.open_conversation(address).id, ping)


def plain(text: str) -> str:
    """The text without escapes, secrets or blank lines around it."""
    return redact(readable(well_formed(text).encode()).rstrip().lstrip("\n"))


def adapter_names(config: Config) -> list[str]:
    """What the address of a chat that the bot has not talked with may start with."""
    return [*config.adapters, "terminal"]


async def check(config_file: Path | None, given: str) -> Language:
    """Refuse an address that no ping could reach. Returns the language of its chat."""
    address = checked_address(given)
    async with open_data(config_file) as (config, store):
        _protect_secrets(config)
        if conversation := await store.read(lambda tx: tx.find_conversation(address)):
            return conversation.settings.language
    adapter, known = address.partition(":")[0], adapter_names(config)
    if adapter not in known:
        raise CardloopError(
            f"There is no adapter named {adapter!r}. Start the address with one of: {', '.join(known)}. "
            "If the bot has that adapter, give the bot's configuration with --config."
        )
    click.echo(f"The bot has not talked with {address} yet. If no ping arrives, check it with /whoami.", err=True)
    return config.language or "en"


async def send(config_file: Path | None, given: str, text: str, *, run_agent: bool = False) -> None:
    """Store a ping from outside the bot's process."""
    async with open_data(config_file) as (config, store):
        if run_agent:
            await store.write(queue_turn, checked_address(given), text, config.prompts())
        else:
            await store.write(queue, checked_address(given), text)


def report(language: Language, command: Sequence[str], status: int, seconds: float, output: bytes) -> str:
    """The ping for a command that has ended: how it went, and its last lines."""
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
    """Have the configured secrets redacted, even those whose variable does not look like a secret's."""
    for section in (*config.providers.values(), *config.adapters.values()):
        for key, variable in section:
            if key.endswith("_env") and isinstance(variable, str):
                read_secret(variable)
