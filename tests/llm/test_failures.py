import asyncio
from contextlib import nullcontext
from dataclasses import replace

import pytest

from bot.core.model import ModelChoice, ModelError
from bot.kit.stream import Retrying, TextDelta
from bot.llm import connection
from bot.llm.chat_completions import ChatCompletionsProvider
from bot.llm.presets import PRESETS
from bot.llm.provider import Caller
from bot.testing import until
from tests.llm.wire import HELLO, KEY, chunks, delta, error, page, says, stream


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
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), "insufficient_balance"),
        (error(429, error_code="enforced_spend_limit_reached"), "insufficient_balance"),
        (error(403, "Key limit exceeded"), "insufficient_balance"),
        (error(400, "Budget has been exceeded! Current cost: 11"), "insufficient_balance"),
        (error(429), "rate_limited"),
        (error(429, "Rate limit reached on tokens per min. Reduce the length of the messages"), "rate_limited"),
        (error(429, "Request too large for m on tokens per min (TPM): Limit 8, Requested 9"), "context_overflow"),
        (error(400, "Context size has been exceeded."), "context_overflow"),
        (page(500, {"detail": "len of prompt tokens 9 exceeds max_total_tokens 8"}), "context_overflow"),
        (error(400, "prompt too long; exceeded max context length by 9 tokens"), "context_overflow"),
        (error(400, "Your request exceeded max context length"), "context_overflow"),
        (error(400, "Please reduce the length of the messages or completion."), "context_overflow"),
        (error(400, "Your request exceeded model token limit: 8"), "context_overflow"),
        (error(400, "Input is too long for requested model."), "context_overflow"),
        (error(500, "context deadline exceeded"), "server_error"),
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
    monkeypatch.setitem(PRESETS, "vllm", replace(PRESETS["vllm"], max_silence_seconds=0.02))
    wire.script(stream(delta(content="Hi"), then="hang"))
    assert "sent nothing for 0.02 s" in (await failure(connect("vllm"))).message
    assert "request_timeout_seconds" in (await failure(connect(request_timeout_seconds=0.02))).message


@pytest.mark.parametrize("then", ["end", "hang", "drop"])
async def test_a_finished_answer_stands_however_its_stream_ends(wire, connect, monkeypatch, then):
    monkeypatch.setattr(connection, "LINGER_SECONDS", 0.01)
    wire.script(stream({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}, then=then))
    models = connect()
    assert (await models.complete(models.default, HELLO)).text == "Hi"
    assert len(wire.raw) == 1


async def test_an_oversized_answer_is_refused(wire, connect, monkeypatch):
    monkeypatch.setattr(connection, "MAX_RESPONSE_BYTES", 1000)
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


async def test_an_outage_is_reported_before_the_first_pause_and_waited_out(wire, spare, connect, instant):
    wire.script(*[error(503)] * 20, says("Back"))
    spare.script(error(503), error(503), error(401))
    models, reports = connect(**spare.settings), []

    async def report(outage):
        reports.append((outage.reason, len(wire.raw), len(spare.raw)))

    assert (await models.complete(models.default, HELLO, on_outage=report)).text == "Back"
    assert reports[0] == ("server_error", 4, 1)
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


@pytest.mark.parametrize("status", [401, 402, 403, 404])
async def test_a_provider_that_will_not_serve_gives_way_to_the_fallback_at_once(wire, spare, connect, instant, status):
    wire.script(error(status))
    spare.script(says("Hi"))
    models = connect(**spare.settings)
    assert (await models.complete(models.default, HELLO)).text == "Hi"
    assert len(wire.raw) == 1 and not instant.slept and len(models.problems()) == 1


@pytest.mark.parametrize(("status", "reason"), [(401, "insufficient_balance"), (413, "context_overflow")])
async def test_if_the_fallback_fails_too_a_fault_of_the_request_comes_first(wire, spare, connect, status, reason):
    wire.script(error(402))
    spare.script(error(status))
    assert (await failure(connect(**spare.settings))).reason == reason


async def test_a_refused_request_is_not_taken_to_the_fallback(wire, spare, connect):
    wire.script(error(400))
    assert (await failure(connect(**spare.settings))).reason == "http_400" and not spare.raw


@pytest.fixture
def hanging(connect, monkeypatch):
    """Like `connect`, but the default provider `main` hangs for as long as `hanging.on` is true."""
    complete = ChatCompletionsProvider.complete

    async def complete_or_hang(self, model, request, emit):
        if model != "m" or not make.on:
            return await complete(self, model, request, emit)
        make.time_outs += 1
        await asyncio.sleep(0)
        hang = ModelError("connection_timeout", "It hung.", recoverable=True)
        hang.hung = True
        raise hang

    def make(**settings):
        return connect(**settings)

    make.on, make.time_outs = True, 0
    monkeypatch.setattr(ChatCompletionsProvider, "complete", complete_or_hang)
    return make


async def test_a_hung_model_costs_one_time_out_and_is_avoided_until_it_has_rested(wire, spare, hanging, instant):
    wire.script(says("Back"))
    spare.script(says("Hi"))
    models = hanging(**spare.settings)

    async def three_calls():
        answers = await asyncio.gather(*(models.complete(models.default, HELLO) for _ in range(3)))
        return [answer.text for answer in answers]

    assert (await models.complete(models.default, HELLO)).text == "Hi"
    assert await three_calls() == ["Hi"] * 3 and hanging.time_outs == 1 and not instant.slept
    instant.advance(60)
    assert await three_calls() == ["Hi"] * 3 and hanging.time_outs == 2
    instant.advance(60)
    hanging.on = False
    await three_calls()
    assert await three_calls() == ["Back"] * 3


async def test_a_model_that_hung_is_still_tried_if_nothing_else_can_answer(wire, spare, hanging):
    wire.script(says("Back"))
    spare.script(says("Hi"), error(401))
    models = hanging(**spare.settings)
    await models.complete(models.default, HELLO)
    hanging.on = False
    assert (await models.complete(models.default, HELLO)).text == "Back"


async def test_calls_queued_behind_a_hang_do_not_each_sit_through_another(spare, hanging):
    spare.script(says("Hi"))
    models = hanging(max_concurrent_calls=1, **spare.settings)
    await asyncio.gather(*(models.complete(models.default, HELLO) for _ in range(5)))
    assert hanging.time_outs == 1


async def test_a_real_time_out_is_reported_at_once_and_counted(wire, connect):
    wire.script(stream(then="hang"))
    models, counted = connect(request_timeout_seconds=0.02), []

    async def give_up(outage):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        await models.complete(models.default, HELLO, on_outage=give_up, caller=Caller(count=counted.append))
    assert len(counted) == 1


@pytest.mark.parametrize(
    ("answer", "streamed"),
    [
        (stream(delta(reasoning_content="Hm. "), delta(content="Ha")), ["Hm. Ha"]),
        (stream(delta(tool_calls=[{"index": 0, "function": {"name": "f"}}])), [""]),
        (stream(delta(tool_calls=[{"index": 0, "function": {"name": "f"}}]), then="drop"), [""]),
        (stream(delta(content="Ha"), {"error": {"code": 529}}), ["Ha"]),
        (error(503), []),
        (page(200, "<html>Sign in</html>"), []),
    ],
)
async def test_each_attempt_is_admitted_and_those_that_the_model_began_are_counted(wire, connect, answer, streamed):
    wire.script(answer, says("Hi"))
    models, admitted, counted = connect(), [], []

    def admit(request):
        return nullcontext(admitted.append(len(wire.raw)))

    await models.complete(models.default, HELLO, caller=Caller(admit=admit, count=counted.append))
    *broken, whole = counted
    assert admitted == [0, 1] and [attempt.streamed for attempt in broken] == streamed and whole.completion


async def test_answers_that_keep_breaking_off_are_not_paid_for_without_end(wire, connect):
    wire.script(stream(delta(content="Ha")))
    models = connect()
    with pytest.raises(ModelError, match="10 times"):
        await models.complete(models.default, HELLO, on_outage=lambda outage: asyncio.sleep(0))
    assert len(wire.raw) == 10
