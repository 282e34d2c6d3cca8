"""Every model call passes here, so that features see each one."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

from bot.core.feature import ModelCall
from bot.core.host import Context
from bot.core.model import Completion, ModelChoice, ModelError, Request
from bot.core.secrets import redact
from bot.core.stream import Emit, UsageReport, discard
from bot.llm import Models

log = logging.getLogger(__name__)

OnOutage = Callable[[ModelError], Awaitable[None]]


async def call_model(
    models: Models,
    ctx: Context,
    choice: ModelChoice,
    request: Request,
    emit: Emit = discard,
    on_outage: OnOutage | None = None,
) -> Completion:
    for feature in ctx.host.features:
        request = await feature.before_model(ctx, request) or request
    clock = ctx.host.clock
    started = clock.now_ms()
    try:
        completion = await models.complete(choice, request, emit, on_outage)
    except ModelError as error:
        await _report(ctx, ModelCall(choice, request, clock.now_ms() - started, error=error))
        raise
    if completion.usage:
        emit(UsageReport(completion.usage))
    await _report(ctx, ModelCall(completion.model, request, clock.now_ms() - started, completion))
    return replace(completion, text=redact(completion.text.strip()))


async def _report(ctx: Context, call: ModelCall) -> None:
    for feature in ctx.host.features:
        try:
            await feature.after_model(ctx, call)
        except Exception:
            log.exception("The feature %s failed after a model call.", feature.name)
