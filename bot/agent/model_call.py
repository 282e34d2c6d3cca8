"""Every model call passes here, so that features see each one."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

from bot.context.render import LabelFilter, strip_labels
from bot.core.feature import ModelCall
from bot.core.host import Context
from bot.core.model import Completion, ModelChoice, ModelError, Request
from bot.core.secrets import redact
from bot.core.stream import Emit, Retrying, StreamEvent, TextDelta, UsageReport, discard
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
        completion = await models.complete(choice, request, _without_labels(emit), on_outage)
    except ModelError as error:
        await _report(ctx, ModelCall(choice, request, clock.now_ms() - started, error=error))
        raise
    if completion.usage:
        emit(UsageReport(completion.usage))
    await _report(ctx, ModelCall(completion.model, request, clock.now_ms() - started, completion))
    return replace(completion, text=redact(strip_labels(completion.text)))


async def _report(ctx: Context, call: ModelCall) -> None:
    for feature in ctx.host.features:
        try:
            await feature.after_model(ctx, call)
        except Exception:
            log.exception("The feature %s failed after a model call.", feature.name)


def _without_labels(emit: Emit) -> Emit:
    labels = LabelFilter()

    def filtered(event: StreamEvent) -> None:
        nonlocal labels
        if isinstance(event, Retrying):
            labels = LabelFilter()
        if not isinstance(event, TextDelta):
            emit(event)
        elif text := labels.feed(event.text):
            emit(TextDelta(text))

    return filtered
