"""Every model call passes here, so that features see each one."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from bot.core.errors import StoreError
from bot.core.feature import Meter, ModelCall
from bot.core.host import Context
from bot.core.model import Attempt, Completion, ModelChoice, ModelError, Request
from bot.kit.secrets import redact
from bot.kit.stream import Emit, UsageReport, discard
from bot.llm import Models
from bot.llm.failover import OnOutage
from bot.llm.provider import Caller

log = logging.getLogger(__name__)


async def call_model(
    models: Models,
    ctx: Context,
    choice: ModelChoice,
    request: Request,
    emit: Emit = discard,
    on_outage: OnOutage | None = None,
    *,
    once: bool = False,
) -> Completion:
    """Call the model, with every feature's say before and after. `once` allows no retry and no fallback."""
    for feature in ctx.host.features.defining("before_model"):
        request = await feature.before_model(ctx, request) or request
    clock = ctx.host.clock
    started = clock.now_ms()
    try:
        if once:
            completion = await models.complete_once(choice, request, _caller(ctx))
        else:
            completion = await models.complete(choice, request, emit, on_outage, _caller(ctx))
    except ModelError as error:
        await _report(ctx, ModelCall(choice, request, clock.now_ms() - started, error=error))
        raise
    if completion.usage:
        emit(UsageReport(completion.usage))
    await _report(ctx, ModelCall(completion.model, request, clock.now_ms() - started, completion))
    return replace(completion, text=redact(completion.text.strip()))


def _caller(ctx: Context) -> Caller:
    meters = ctx.host.features.of_kind(Meter)

    @asynccontextmanager
    async def admit(request: Request) -> AsyncIterator[None]:
        async with AsyncExitStack() as admitted:
            for meter in meters:
                await admitted.enter_async_context(meter.admit(ctx, request))
            yield

    def count(attempt: Attempt) -> None:
        for meter in meters:
            meter.count(ctx, attempt)

    attended = any(item.source == "user" and item.answer == "send" for item in ctx.inputs)
    return Caller(ctx.conversation.id, attended, admit, count)


async def _report(ctx: Context, call: ModelCall) -> None:
    for feature in ctx.host.features.defining("after_model"):
        try:
            await feature.after_model(ctx, call)
        except StoreError as error:  # no fault of the feature's, and it names its own remedy
            log.warning("The feature %s could not record a model call: %s", feature.name, error)
        except Exception:
            log.exception("The feature %s failed after a model call.", feature.name)
