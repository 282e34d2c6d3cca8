import asyncio
from dataclasses import replace

import pytest

from bot.core.model import ModelChoice, ModelError
from bot.core.stream import Retrying, TextDelta
from bot.llm import connection
from bot.llm.presets import PRESETS
from tests.llm.wire import HELLO, KEY, chunks, delta, error, page, says, stream
from tests.support.clock import until


async def failure(models):
    with pytest.raises(ModelError) as caught:
        await models.complete(models.default, HELLO)
    return caught.value


@pytest.fixture
async def spare(serve):
    spare = await serve()
    spare.settings = {
        "providers": {"spare": {"api_endpoint": spare.url}},
        "fallback": [{"provider": "spare", "model": "s"}],
    }
    return spare


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (error(401), "invalid_api_key"),
        (page(400, [{"error": {"code": 400, "message": "API key not valid."}}]), "invalid_api_key"),
        (error(402), "insufficient_balance"),
        (error(402, headers={"Retry-After": "1"}), "rate_limited"),
        (error(429, code="insufficient_quota"), "insufficient_balance"),
        (error(429, code="1113"), "insufficient_balance"),
        (error(400, code="Arrearage"), "insufficient_balance"),
        (error(400, "You have reached your specified workspace API usage limits."), "insufficient_balance"),
        (error(429), "rate_limited"),
        (error(408), "connection_timeout"),
        (error(409), "server_error"),
        (error(529), "server_error"),
        (error(500, headers={"x-should-retry": "false"}), "http_500"),
        (error(404, "The model `m` does not exist"), "unsupported_model"),
        (page(404, {"error": "model 'm' not found"}), "unsupported_model"),
        (error(404, "model: m", type="not_found_error"), "unsupported_model"),
        (error(400, "Model Not Exist"), "unsupported_model"),
        (error(404, "No endpoints found that support tool use."), "unsupported_model"),
        (error(400, "registry.ollama.ai/library/m:latest does not support tools"), "unsupported_model"),
        (error(400, "The model called a tool that was not found"), "http_400"),
        (page(404, "<h1>Not Found</h1>"), "http_404"),
        (page(307, "", {"Location": "/elsewhere"}), "http_307"),
        (error(400, code="context_length_exceeded"), "context_overflow"),
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), "context_overflow"),
        (error(400, "The input token count (9) exceeds the maximum number"), "context_overflow"),
        (error(400, "Range of input length should be [1, 8]"), "context_overflow"),
        (error(400, code="1261"), "context_overflow"),
        (error(500, "the request exceeds the available context size"), "context_overflow"),
        (chunks(finish="model_context_window_exceeded"), "context_overflow"),
        (error(200, code=401), "invalid_api_key"),
        (stream(delta(content="Hi"), {"error": {"code": 429, "message": "slow"}}), "rate_limited"),
        (chunks(delta(content="Hi"), finish="error"), "server_error"),
        (stream(delta(content="Hi")), "server_error"),
        (stream(delta(content="Hi"), then="drop"), "connection_timeout"),
        (stream("{not json"), "server_error"),
        (chunks(delta(content=7)), "server_error"),
        (page(200, "<html>Sign in</html>"), "server_error"),
        (page(200, {}), "server_error"),
    ],
)
async def test_errors_are_classified_and_only_the_recoverable_retried(wire, connect, answer, reason):
    wire.script(answer)
    raised = await failure(connect())
    recoverable = reason in ("connection_timeout", "rate_limited", "server_error")
    assert (raised.reason, raised.recoverable, len(wire.raw)) == (reason, recoverable, 4 if recoverable else 1)


async def test_qwens_quota_is_a_rate(wire, connect):
    wire.script(error(429, code="insufficient_quota"))
    assert (await failure(connect("qwen"))).reason == "rate_limited"


async def test_a_message_names_the_variable_but_never_the_key(wire, connect):
    wire.script(error(401, "x" * 290 + f"{KEY} is wrong" + "y" * 5000))
    message = (await failure(connect())).message
    assert "TEST_KEY" in message and "main" in message and KEY[:7] not in message and len(message) < 500


async def test_an_error_page_is_reduced_to_its_title(wire, connect):
    wire.script(page(502, "<html><title>Bad gateway</title><style>p {}</style></html>"))
    assert "(HTTP 502): Bad gateway. " in (await failure(connect())).message


async def test_a_stalled_stream_is_given_up(wire, connect, monkeypatch):
    monkeypatch.setitem(PRESETS, "vllm", replace(PRESETS["vllm"], longest_silence=0.02))
    wire.script(stream(delta(content="Hi"), then="hang"))
    assert "sent nothing for 0.02 s" in (await failure(connect("vllm"))).message
    assert "request_timeout_seconds" in (await failure(connect(request_timeout_seconds=0.02))).message


@pytest.mark.parametrize("then", ["end", "hang", "drop"])
async def test_a_finished_answer_stands_however_its_stream_ends(wire, connect, monkeypatch, then):
    monkeypatch.setattr(connection, "LINGER", 0.01)
    wire.script(stream({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}, then=then))
    models = connect()
    assert (await models.complete(models.default, HELLO)).text == "Hi"
    assert len(wire.raw) == 1


async def test_an_oversized_answer_is_refused(wire, connect, monkeypatch):
    monkeypatch.setattr(connection, "LARGEST_RESPONSE", 1000)
    wire.script(says("x" * 2000))
    assert "in one answer" in (await failure(connect())).message


async def test_retries_back_off_or_obey_the_server_and_void_streamed_text(wire, connect, instant):
    wire.script(stream(delta(content="Ha")), error(429, headers={"retry-after-ms": "300"}), error(500), says("Hi"))
    models, seen = connect(), []
    assert (await models.complete(models.default, HELLO, seen.append)).text == "Hi"
    assert [type(event) for event in seen] == [TextDelta, Retrying, Retrying, Retrying, TextDelta]
    assert 1 <= instant.slept[0] <= 1.25 and instant.slept[1] == 0.3 and 4 <= instant.slept[2] <= 4.25
    assert models.problems() == []


async def test_geminis_delay_is_read_from_the_body(wire, connect, instant):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "12.5s"}]
    wire.script(page(429, [{"error": {"code": 429, "message": "Quota exceeded", "details": details}}]), says("Hi"))
    models = connect("gemini")
    await models.complete(models.default, HELLO)
    assert instant.slept == [12.5]


async def test_the_fallback_answers_after_three_retries(wire, spare, connect):
    wire.script(error(503))
    spare.script(says("Hi"))
    models = connect(**spare.settings)
    assert (await models.complete(models.default, HELLO)).model == ModelChoice("spare", "s")
    assert len(wire.raw) == 4
    assert "Authorization" not in spare.requests[0].headers
    assert ["main is failing" in problem for problem in models.problems()] == [True]


async def test_an_outage_is_reported_once_and_waited_out(wire, spare, connect, instant):
    wire.script(*[error(503)] * 20, says("Back"))
    spare.script(error(503), error(503), error(401))
    models, reports = connect(**spare.settings), []

    async def report(outage):
        reports.append((outage.reason, len(wire.raw), len(spare.raw)))

    assert (await models.complete(models.default, HELLO, on_outage=report)).text == "Back"
    assert reports == [("server_error", 4, 1)]
    assert max(instant.slept) <= 15 and len(spare.raw) == 3


async def test_a_long_delay_holds_back_only_the_provider_that_asked_for_it(wire, spare, connect, instant):
    wire.script(error(429, headers={"Retry-After": "86400"}), says("Back"))
    spare.script(error(503))
    models = connect(**spare.settings)
    await models.complete(models.default, HELLO, on_outage=lambda outage: asyncio.sleep(0))
    assert sum(instant.slept) == pytest.approx(300)
    assert len(wire.raw) == 2 and len(spare.raw) >= 20


async def test_waiting_ends_when_cancelled(wire, connect):
    wire.script(error(503))
    models = connect()
    waiting = asyncio.create_task(models.complete(models.default, HELLO, on_outage=lambda outage: asyncio.sleep(0)))
    await until(lambda: len(wire.raw) > 6)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting


async def test_an_unknown_model_gives_way_to_the_default_and_stays_a_problem(wire, connect):
    wire.script(error(404, code="model_not_found"), says("Hi"))
    models = connect()
    assert (await models.complete(ModelChoice("main", "typo"), HELLO)).model == models.default
    assert ["'typo'" in problem for problem in models.problems()] == [True]


async def test_stale_connections_cost_no_retry_but_a_server_that_hangs_up_does(wire, connect, instant):
    async def hang_up(request):
        request.transport.close()
        await asyncio.Event().wait()

    async def once_a_connection(request):
        is_reused = any(earlier.protocol is request.protocol for earlier in wire.requests if earlier is not request)
        return await (hang_up if is_reused else says("Hi"))(request)

    wire.script(once_a_connection)
    models, seen = connect(), []
    await asyncio.gather(*(models.complete(models.default, HELLO) for _ in range(3)))
    assert (await models.complete(models.default, HELLO, seen.append)).text == "Hi"
    assert seen == [TextDelta("Hi")] and not instant.slept

    wire.script(hang_up)
    assert (await failure(models)).reason == "connection_timeout"
