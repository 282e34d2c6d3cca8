"""For probes and for Prometheus."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from itertools import accumulate

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from bot import Json
from bot.builtin.operations import TURN_SECONDS, Operations, overview
from bot.kit.web import TheApi

router = APIRouter(tags=["health"])


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", openapi_extra={"security": [{}]})
async def alive(api: TheApi) -> Json:
    """It needs no token."""
    return {"status": "ok" if api.active else "stopping", "loop_active": api.active}


@router.get("/health")
async def health(api: TheApi) -> Json:
    host = api.host
    counts, problems = await host.store.read(overview.counts), host.problems()
    return {
        "status": "degraded" if problems else "ok",
        "provider": host.models.default.provider,
        "model": host.models.default.model,
        "problems": problems,
        "counts": asdict(counts),
    }


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(api: TheApi) -> PlainTextResponse:
    """In Prometheus's text format."""
    reading = _Reading(
        await api.host.store.read(overview.counts), api.host.feature(Operations), len(api.host.problems())
    )
    return PlainTextResponse(generate_latest(reading), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True, slots=True)
class _Reading:
    counts: overview.Counts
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
            GaugeMetricFamily("cardloop_tasks", "Background tasks that are active", counts.tasks),
            GaugeMetricFamily("cardloop_problems", "Faults that /health lists", self.problems),
        ]


def _labelled(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, meaning: str, label: str, values: Mapping[str, int]
) -> Metric:
    family = kind(f"cardloop_{name}", meaning, labels=[label])
    for labelled, value in values.items():
        family.add_metric([labelled], value)
    return family
