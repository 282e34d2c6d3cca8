"""Routes for probes, for Prometheus, and for an owner's view of the tools, the settings and undelivered messages."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import accumulate
from typing import Annotated

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString
from pydantic import Field

from bot.builtin.operations import TURN_SECONDS, Counts, Operations, count_work, undelivered
from bot.core.model import Json
from bot.kit.boards import MAX_LISTED, Listing
from bot.kit.web import CONSOLE, INTERNAL, MAIN, OPEN, ApiError, Body, Switchable, TheApi

SHOWN_KEYS = {"trajectory_dump"}
"""The configuration's top-level keys that its summary gives as they are, if a feature defines them."""

router = APIRouter()


class ToolSwitch(Body):
    name: str = Field(min_length=1, max_length=200)
    enable: bool


class Messages(Body):
    ids: list[Annotated[int, Field(ge=1, le=2**53)]] = Field(min_length=1, max_length=MAX_LISTED)


@router.get("/agent/tools", tags=["settings"])
async def list_tools(api: TheApi) -> dict[str, list[Switchable]]:
    """Those that an owner is offered, and those that are switched off."""
    ctx, off = await api.context(MAIN), api.host.disabled_tools
    known = {tool.name: tool.spec.description for feature in api.host.features for tool in feature.offer(ctx)}
    names = sorted({*api.host.tools(ctx), *off})
    return {
        "tools": [Switchable(name=name, description=known.get(name, ""), enabled=name not in off) for name in names]
    }


@router.post("/agent/tools/toggle", tags=["settings"])
async def toggle_tool(api: TheApi, switch: ToolSwitch) -> Switchable:
    """For every conversation, from its next turn on."""
    for tool in (await list_tools(api))["tools"]:
        if tool.name == switch.name:
            await api.host.feature(Operations).switch_tool(api.host, switch.name, switch.enable)
            return tool.model_copy(update={"enabled": switch.enable})
    raise ApiError(404, "not_found", f"There is no tool named {switch.name}. GET /agent/tools lists them.")


@router.get("/agent/config", tags=["settings"])
async def get_config(api: TheApi) -> Json:
    """A summary. It leaves out whatever could hold a secret, such as URLs and programs' environments."""
    config, models = api.host.config, api.host.models
    return {
        "provider": models.default.provider,
        "model": models.default.model,
        "models": list(models.listed),
        "timezone": str(config.zone),
        "language": config.language or "en",
        "adapters": list(config.adapters),
        "features": [feature.name for feature in api.host.features],
        "max_tokens": config.entry_agent.usual_tokens,
        "max_tool_iterations": config.entry_agent.max_tool_iterations,
        **config.model_dump(include=SHOWN_KEYS),
    }


@router.head("/healthz", include_in_schema=False, openapi_extra=OPEN)
@router.get("/healthz", tags=["health"], openapi_extra=OPEN)
async def alive(api: TheApi) -> Json:
    """It needs no token."""
    return {"status": "ok" if api.active else "stopping", "loop_active": api.active}


@router.get("/health", tags=["health"])
async def health(api: TheApi) -> Json:
    host = api.host
    counts, problems = asdict(await host.store.read(count_work, host.features)), host.problems()
    of_features = counts.pop("of_features")
    return {
        "status": "degraded" if problems else "ok",
        "provider": host.models.default.provider,
        "model": host.models.default.model,
        "problems": problems,
        "counts": of_features | counts,
    }


@router.get("/metrics", tags=["health"], response_class=PlainTextResponse)
async def metrics(api: TheApi) -> PlainTextResponse:
    """In Prometheus's text format."""
    host = api.host
    reading = _Reading(await host.store.read(count_work, host.features), host.feature(Operations), len(host.problems()))
    return PlainTextResponse(generate_latest(reading), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get(f"{CONSOLE}/undelivered", tags=INTERNAL)
async def list_undelivered(api: TheApi, wanted: Listing) -> Json:
    outages = undelivered.Outages.of(api.host)
    return await api.host.store.read(lambda tx: wanted.among(undelivered.listed(tx, outages, wanted.rows)))


@router.post(f"{CONSOLE}/undelivered/retry", tags=INTERNAL)
async def retry_undelivered(api: TheApi, chosen: Messages) -> Json:
    return {"count": await api.host.store.write(undelivered.retry, chosen.ids, api.host.config.zone)}


@router.post(f"{CONSOLE}/undelivered/dismiss", tags=INTERNAL)
async def dismiss_undelivered(api: TheApi, chosen: Messages) -> Json:
    return {"count": await api.host.store.write(undelivered.dismiss, chosen.ids)}


@dataclass(frozen=True, slots=True)
class _Reading:
    """The metrics at one moment, as a Prometheus collector."""

    counts: Counts
    totals: Operations
    problems: int

    def collect(self) -> Iterable[Metric]:
        counts, totals = self.counts, self.totals
        queues = {"inputs": counts.inputs, "commands": counts.commands, "turns": counts.turns, "outbox": counts.pending}
        held = {"parked": counts.parked, "failed": counts.failed}
        buckets = list(zip(map(floatToGoString, TURN_SECONDS), accumulate(totals.turns), strict=True))
        return [
            _labelled(GaugeMetricFamily, "queue_depth", "Work that is stored and not finished", "queue", queues),
            _labelled(GaugeMetricFamily, "undelivered", "Messages that a chat did not take", "status", held),
            _labelled(CounterMetricFamily, "tokens", "Tokens used; prompt includes cached", "kind", totals.tokens),
            _labelled(CounterMetricFamily, "model_calls", "Model calls", "outcome", totals.model_calls),
            HistogramMetricFamily("cardloop_turn_seconds", "How long turns took", buckets, totals.turn_seconds),
            GaugeMetricFamily("cardloop_tasks", "Background tasks that are active", counts.of_features["tasks"]),
            GaugeMetricFamily("cardloop_problems", "Faults that /health lists", self.problems),
        ]


def _labelled(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, meaning: str, label: str, values: Mapping[str, int]
) -> Metric:
    family = kind(f"cardloop_{name}", meaning, labels=[label])
    for labelled, value in values.items():
        family.add_metric([labelled], value)
    return family
