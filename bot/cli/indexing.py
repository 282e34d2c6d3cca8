"""`cardloop index`: has the model write search keys for a conversation's whole history, once its cost is agreed."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import click
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from bot import NOBODY, CardloopError, Context, Role, Usage
from bot.builtin.search import key_batches
from bot.core.clock import Clock
from bot.features.budget import Budget
from bot.kit.cli import checked_address
from bot.kit.history import pages
from bot.kit.tokens import prompt_tokens
from bot.llm import Models
from bot.loading import load_config, load_features
from bot.runtime.host import Runtime
from bot.store import people
from bot.store.database import Database

MESSAGES_PER_CALL = 20
EXPECTED_LINE_TOKENS = 25
MAX_USELESS_IN_A_ROW = 3
REPORT_EVERY_CALLS = 10
RESUME = "Run the same command again to go on."

Batches = Sequence[Sequence[int]]


def index_history(config_file: Path | None, address: str, agreed: bool) -> None:
    """The work of `cardloop index`."""
    address = checked_address(address)
    if not (batches := asyncio.run(_plan(config_file, address))):
        click.echo(f"Nothing to do: no message in {address} is waiting for search keys.")
        return
    if not agreed:
        if not sys.stdin.isatty():
            raise CardloopError("Nothing was written, because there is no terminal to ask in. Add --yes to agree.")
        click.confirm("Go ahead?", abort=True)
    asyncio.run(_write_all(config_file, address, batches))


@asynccontextmanager
async def _context(config_file: Path | None, address: str) -> AsyncIterator[Context]:
    """A context in which the model can be called under the budget. Nothing else runs, so a bot may be running too."""
    config, clock = load_config(config_file), Clock()
    async with Database.open(config, clock) as store:
        meters = [feature for feature in await load_features(store, config) if isinstance(feature, Budget)]
        if not (conversation := await store.read(lambda tx: tx.find_conversation(address))):
            raise CardloopError(f"There is no conversation {address} in {config.data_dir}. /whoami shows a chat's.")
        zone = await store.read(people.history_zone, conversation, "", config.zone)
        models = Models(config, clock)
        try:
            yield Context(Runtime(config, clock, store, models, meters), conversation, NOBODY, Role.OWNER, zone)
        finally:
            await models.close()


async def _plan(config_file: Path | None, address: str) -> Batches:
    """Find the messages that have no keys, and say what writing them will cost."""
    async with _context(config_file, address) as ctx:
        store, here, wanted = ctx.host.store, ctx.conversation.id, []
        async for page in pages(store, here):
            wanted += await store.read(key_batches.without_keys, here, page)
        batches = [wanted[start : start + MESSAGES_PER_CALL] for start in range(0, len(wanted), MESSAGES_PER_CALL)]
        read = 0
        for keys in batches:
            if (batch := await store.read(key_batches.gather, here, keys)).asked:
                read += prompt_tokens(key_batches.request(ctx, batch))
        if batches:
            _announce(ctx, len(wanted), len(batches), Usage(read, len(wanted) * EXPECTED_LINE_TOKENS))
        return batches


def _announce(ctx: Context, messages: int, calls: int, usage: Usage) -> None:
    model, budget = key_batches.model_for(ctx), ctx.host.feature(Budget)
    click.echo(
        f"Messages in {ctx.conversation.address} without search keys: {messages:,}. They will be sent to {model}."
    )
    expected = f"{usage.prompt_tokens:,} tokens in and {usage.completion_tokens:,} out"
    expected = f"Expect {calls:,} model call{'s' * (calls > 1)}, with about {expected}"
    if (amount := budget.cost_of(model, usage)) is not None:
        click.echo(f"{expected}, which cost {amount:,.4f} {budget.currency}.")
    else:
        click.echo(f"{expected}. To see the cost in money, give {model.model} a price under budget.prices.")


async def _write_all(config_file: Path | None, address: str, batches: Batches) -> None:
    total, read, keyed, useless = sum(map(len, batches)), 0, 0, 0
    async with _context(config_file, address) as ctx:
        with _alone(ctx), _progress(total) as advance:
            for keys in batches:
                try:
                    written = await _write_batch(ctx, keys)
                except CardloopError as error:
                    raise CardloopError(f"Stopped after {read:,} of {total:,} messages. {error} {RESUME}") from None
                if written is not None:
                    read, keyed = read + len(written), keyed + sum(map(bool, written.values()))
                    useless = 0 if written else useless + 1
                if useless == min(MAX_USELESS_IN_A_ROW, len(batches)):
                    raise CardloopError(
                        f"Stopped after {read:,} of {total:,} messages, because the model's replies hold no keys. "
                        f"Set the agent's compress.summary_model to a more capable one. {RESUME}"
                    )
                advance(len(keys))
    click.echo(f"Read {read:,} of {total:,} messages, and wrote search keys for {keyed:,}.")
    if read < total:
        click.echo("Run the same command again for any that are left.")


async def _write_batch(ctx: Context, keys: Sequence[int]) -> dict[int, str] | None:
    """Write the keys of those messages that still need them. None says that there was nothing to store."""
    host, here = ctx.host, ctx.conversation.id
    wanted = await host.store.read(lambda tx: key_batches.without_keys(tx, here, tx.history(here).get(keys).values()))
    if not (batch := await host.store.read(key_batches.gather, here, wanted)).asked:
        return None
    budget = host.feature(Budget)
    await budget.start(host)  # afresh, so that it counts what a running bot has spent meanwhile
    try:
        return await key_batches.write(ctx, batch)
    finally:
        await budget.stop(host)


@contextmanager
def _alone(ctx: Context) -> Iterator[None]:
    """Keep a second run from paying for the same messages."""
    try:
        with FileLock(ctx.host.config.data_dir / "index.lock", timeout=0):
            yield
    except Timeout:
        raise CardloopError("Another `cardloop index` is running on this data folder. Wait for it to end.") from None


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """Show progress as a bar in a terminal, and otherwise as a line now and then."""
    console, columns = Console(stderr=True), (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Writing keys", total=total)

        def advance(messages: int) -> None:
            bar.advance(task, messages)
            done = int(bar.tasks[0].completed)
            if not console.is_terminal and done % (MESSAGES_PER_CALL * REPORT_EVERY_CALLS) == 0:
                click.echo(f"Sent {done:,} of {total:,}", err=True)

        yield advance
