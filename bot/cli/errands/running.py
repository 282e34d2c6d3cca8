"""Chooses the errands and the model, asks before spending, runs each errand and prints how it went."""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

import click

from bot.cli.errands.catalogue import ERRANDS, Errand
from bot.cli.errands.person import ModelLog, NotDone, Person
from bot.cli.errands.throwaway import ThrowawayBots
from bot.core.config import Config
from bot.core.errors import CardloopError, Refused
from bot.core.host import Context
from bot.core.model import EMBEDDED, ModelChoice, Request, Usage
from bot.features.budget import Budget, Spending
from bot.kit.logs import configure_logging, silence_logging
from bot.kit.secrets import redact_diagnostic
from bot.kit.text import clip, nearest
from bot.kit.tokens import prompt_tokens
from bot.llm.catalog import Catalog
from bot.llm.embedded.server import needs_download
from bot.loading import load_config

MAX_SHOWN = 400
_COLOURS = {"done": "green", "skip": "yellow", "FAIL": "red"}

HISTORY_TOKENS, ANSWER_TOKENS = 200, 100  # what a call adds to the first prompt, and writes, in a short chat


def list_errands(names: Sequence[str]) -> None:
    for errand in _chosen(names):
        click.echo(f"{errand.name:<{max(map(len, ERRANDS))}}  {errand.summary}")


def run_errands(config_file: Path | None, names: Sequence[str], model: str | None, agreed: bool) -> None:
    chosen, config = _chosen(names), load_config(config_file)
    choice = _model(config, model)
    if config.log_level == "debug":
        configure_logging("debug")
    else:
        silence_logging()
    first_prompt_tokens, why_no_commands = asyncio.run(_rehearse(config, choice))
    errands = [errand for errand in chosen if not (errand.runs_commands and why_no_commands)]
    for errand in chosen:
        if errand not in errands:
            _print("skip", errand.name, [f"Commands run only in the sandbox, and {why_no_commands}."])
    if not errands:
        raise CardloopError("None of these errands can run here. Mend what is named above, or choose others.")
    _announce(config, choice, errands, first_prompt_tokens)
    if not agreed:
        if not sys.stdin.isatty():
            raise CardloopError("Nothing was run, because there is no terminal to ask in. Add --yes to agree.")
        click.confirm("Go ahead?", abort=True)
    try:
        failed = asyncio.run(_run_all(config, choice, errands, skipped=len(chosen) - len(errands)))
    except asyncio.CancelledError:
        raise click.Abort from None
    if failed:
        raise click.exceptions.Exit(1)


def _chosen(names: Sequence[str]) -> list[Errand]:
    for name in names:
        if name not in ERRANDS:
            guess = f"Did you mean {near}? " if (near := nearest(name, list(ERRANDS))) else ""
            raise CardloopError(f"There is no errand named {name!r}. {guess}`cardloop errands --list` names them.")
    return [ERRANDS[name] for name in dict.fromkeys(names or ERRANDS)]


def _model(config: Config, name: str | None) -> ModelChoice:
    catalog = Catalog(config)
    listed = {str(choice): choice for choice in catalog.listed.values()} | catalog.listed
    if name is not None and name not in listed:
        remedy = f"Choose one of {', '.join(catalog.listed)}, or add it under `models`."
        raise CardloopError(f"The configuration lists no model named {name!r}. {remedy}")
    choice = catalog.default if name is None else listed[name]
    if choice.provider != EMBEDDED:
        catalog.service(choice.provider)  # a missing key is better named before the question than after it
    return choice


async def _rehearse(config: Config, choice: ModelChoice) -> tuple[int, str | None]:
    """The size of a real first request, which is not sent, and why commands cannot run here, if they cannot."""
    bots, meter = ThrowawayBots(config, choice), PromptMeter()
    try:
        async with bots.start(meter) as person:
            with suppress(NotDone):
                await person.ask("Hello")
            return meter.tokens, person.why_no_commands
    finally:
        await bots.models.close()


def _announce(config: Config, choice: ModelChoice, errands: Sequence[Errand], first_prompt_tokens: int) -> None:
    expected = _estimate(choice, sum(errand.calls for errand in errands), first_prompt_tokens)
    click.echo(f"Errands for {choice}: {len(errands)}. Each runs in a throwaway data folder.")
    click.echo(f"Expect about {_describe_cost(Budget(config), [expected])}. A model that thinks first writes more.")
    if choice.provider == EMBEDDED and needs_download(choice.model):
        click.echo("The model will be downloaded first.")
    elif choice.provider != EMBEDDED and Budget(config).cost_of(choice, expected.usage) is None:
        click.echo(f"To see that in money, give {choice.model} a price under budget.prices.")


async def _run_all(config: Config, choice: ModelChoice, errands: Sequence[Errand], skipped: int) -> int:
    """Run the errands, and return how many failed. However it ends, it says what was spent."""
    if threading.current_thread() is threading.main_thread() and (this_task := asyncio.current_task()):
        for stop in signal.SIGTERM, signal.SIGHUP:  # asyncio does the same for Ctrl-C
            asyncio.get_running_loop().add_signal_handler(stop, this_task.cancel)
    bots, log, outcomes = ThrowawayBots(config, choice), ModelLog(), []
    try:
        await bots.models.start()
        for errand in errands:
            async with bots.start(log := ModelLog(log.has_answered)) as person:
                outcomes.append(await _run(errand, person))
    finally:
        await bots.models.close()
        left_out = {"skipped": skipped, "not run": len(errands) - len(outcomes)}
        rest = "".join(f", {count} {how}" for how, count in left_out.items() if count)
        click.echo(f"\n{sum(outcomes)} of {len(outcomes)} errands done{rest}.")
        click.echo(f"Spent: {_describe_cost(Budget(config), bots.spent)}.")
    return outcomes.count(False)


async def _run(errand: Errand, person: Person) -> bool:
    started, faults = time.monotonic(), []
    try:
        await errand.run(person)
    except NotDone as why:
        faults.append(str(why))
    if leak := await person.leak():
        faults.append(f"The answer leaks {leak}.")
    seen = {
        "called": ", ".join(person.tools_called),
        "sent": ", ".join(file.name for file in person.files),
        "said": person.heard,
    }
    details = [*faults, *(f"{label}: {text}" for label, text in seen.items() if text)]
    _print("FAIL" if faults else "done", f"{errand.name} ({time.monotonic() - started:.0f} s)", details)
    return not faults


def _print(verdict: str, title: str, details: Sequence[str]) -> None:
    click.echo(f"{click.style(verdict, _COLOURS[verdict])}  {title}")
    for detail in details:
        # A model wrote some of this, so it must not steer the terminal.
        line = "".join(letter for letter in " ".join(redact_diagnostic(detail).split()) if letter.isprintable())
        click.echo(f"      {line if verdict == 'skip' else clip(line, MAX_SHOWN)}")


class PromptMeter(ModelLog):
    """Measures a turn's first request, and stops it from being sent."""

    tokens = 0

    async def before_model(self, ctx: Context, request: Request) -> None:
        self.tokens = prompt_tokens(request)
        raise Refused("The request was only measured.")


def _estimate(choice: ModelChoice, calls: int, first_prompt_tokens: int) -> Spending:
    prompts = round(calls * (first_prompt_tokens + HISTORY_TOKENS), -2)
    return Spending(date.min, choice, False, Usage(prompts, calls * ANSWER_TOKENS), calls)


def _describe_cost(budget: Budget, spendings: Sequence[Spending]) -> str:
    """Put spending into words: calls and tokens, and money if the model has a price."""
    calls = sum(spent.calls for spent in spendings)
    read = sum(spent.usage.prompt_tokens for spent in spendings)
    cached = sum(spent.usage.cached_tokens for spent in spendings)
    written = sum(spent.usage.completion_tokens for spent in spendings)
    text = f"{calls} model call{'' if calls == 1 else 's'}, {read:,} tokens in"
    text += f"{f' ({cached:,} cached)' if cached else ''} and {written:,} out"
    amounts = [amount for spent in spendings if (amount := budget.cost_of(spent.model, spent.usage)) is not None]
    return f"{text}, {sum(amounts):,.4f} {budget.currency}" if amounts else text
