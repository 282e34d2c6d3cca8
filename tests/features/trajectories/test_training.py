import asyncio
import json
from itertools import pairwise

import pytest

from bot.core.chat import NOBODY
from bot.core.errors import Refused
from bot.core.model import Image, Message, Request
from bot.kit.secrets import redact
from bot.testing import FakeModel, Held, Reply, call, until

PAID_KEY = "sk-paid-0123456789"


class Trainer(FakeModel):
    def __init__(self):
        super().__init__("Trained.")
        self.keys = []

    async def _handle(self, request):
        self.keys.append(request.headers.get("Authorization"))
        return await super()._handle(request)


@pytest.fixture
async def trainer():
    async with Trainer() as model:
        yield model


@pytest.fixture
async def web(start_web, monkeypatch):
    monkeypatch.setenv("PAID_KEY", PAID_KEY)
    return await start_web(trajectory_dump=True, providers={"fake": {"api_key_env": "PAID_KEY"}}, fallback="spare")


async def task(web, text="Solve it", session_id="one", **fields):
    await web.post("/task", messages=[{"role": "user", "content": text}], session_id=session_id, **fields)


def folder(web):
    return web.folder / "data" / "trajectories"


def lines(web, name="one"):
    return [json.loads(line) for line in (folder(web) / f"{name}.jsonl").read_bytes().splitlines()]


async def test_an_episode_runs_on_the_trainer_and_is_recorded(web, trainer):
    trainer.script(call("recall", query="anything"))
    messages = [{"role": role, "content": "Some words"} for role in ("user", "assistant", "user")]
    await web.post("/task", messages=messages, session_id="one", user_id=7, llm_base_url=trainer.url)
    await web.settled()
    await web.chat("An ordinary session")
    assert (len(web.model.requests), trainer.keys) == (1, [None, None])
    assert (await web.get("/agent/sessions/rl:one/messages"))["messages"][-1]["content"] == "Trained."
    await web.settled()
    assert not web.sql("SELECT 1 FROM outbox")
    await web.stop()
    step, answer = lines(web)
    assert (step["session_id"], step["user_id"], step["batch_index"], answer["batch_index"]) == ("one", "7", 0, 1)
    assert step["llm_call"]["request"]["messages"] == trainer.requests[0].messages
    assert [message["role"] for message in trainer.requests[0].messages] == ["system", "user", "assistant", "user"]
    assert step["llm_call"]["request"]["tools"] == trainer.requests[0].body["tools"]
    assert step["llm_call"]["response"]["finish_reason"] == "tool_calls"
    assert answer["llm_call"]["response"]["choices"][0]["message"]["content"] == "Trained."
    assert answer["metadata"]["model_endpoint"] == trainer.url
    assert lines(web, "web:main")[0]["metadata"]["model_endpoint"] == web.model.url


async def test_the_task_and_the_swap_survive_a_crash(web, trainer):
    trainer.script(held := Held())
    await task(web, llm_base_url=trainer.url, llm_api_key="sk-sess-0123456789")
    await held.reached.wait()
    await web.crash()
    await web.settled()
    await task(web, session_id="two")
    await web.settled()
    assert trainer.keys == ["Bearer sk-sess-0123456789"] * 2 + [None] and not web.model.requests


async def test_a_running_call_finishes_on_the_old_server_whose_key_stays_there(web, trainer):
    trainer.script(held := Held(call("recall", query="anything")))
    await task(web, llm_base_url=trainer.url, llm_api_key="sk-sess-0123456789")
    await held.reached.wait()
    async with Trainer() as newer:
        await task(web, session_id="two", llm_base_url=newer.url)
        held.release()
        await web.settled()
    await web.stop()
    assert [line["metadata"]["model_endpoint"] for line in lines(web)] == [trainer.url, newer.url]
    assert newer.keys == [None, None]


async def test_an_outage_is_waited_out_without_a_fallback_and_follows_a_swap(web, trainer):
    trainer.default = Reply(status=503)
    await task(web, llm_base_url=trainer.url)
    await web.clock.run_until(lambda: len(trainer.requests) > 6)
    assert {seen.body["model"] for seen in trainer.requests} == {"stand-in"}
    async with Trainer() as newer:
        await task(web, session_id="two", llm_base_url=newer.url)
        await web.clock.run_until(lambda: len(newer.requests) == 2)
    assert not web.model.requests


async def test_a_failure_is_a_line_and_the_index_goes_on_after_a_torn_one(web, trainer):
    trainer.script(Reply("The model `stand-in` does not exist", status=404))
    await task(web, f"Say {PAID_KEY}", llm_base_url=trainer.url)
    await web.settled()
    await web.stop()
    with (folder(web) / "one.jsonl").open("a") as file:
        file.write('{"batch_index": 1, "llm_')
    await web.start()
    await task(web)
    await web.settled()
    await web.stop()
    failure, answer = lines(web)
    assert "unsupported_model" in failure["llm_call"]["response"]["error"] and not web.model.requests
    assert (answer["batch_index"], answer["llm_call"]["response"]["error"]) == (1, None)
    assert PAID_KEY not in str(lines(web))


async def test_an_episode_makes_no_background_calls(web, trainer):
    await task(web, llm_base_url=trainer.url)
    await web.settled()
    with pytest.raises(Refused):
        await web.host.complete(await web.host.context(1, NOBODY), Request("", [Message("user", "Summarise")]))


async def test_bad_tasks_store_nothing(web):
    good = {"messages": [{"role": "user", "content": "Hi"}]}
    bad = [{"session_id": name} for name in ("../out", "/abs", "a/b", "..", "", "x" * 101, "a\n")]
    for fields in [*bad, {"llm_base_url": "file:///x"}, {"llm_base_url": "nowhere"}, {"llm_api_key": "a\nb"}]:
        assert (await web.http.post("/task", json=good | fields)).json()["error"] == "invalid_request"
    assert (await web.http.post("/task", json={})).json()["error"] == "no_messages"
    assert (await web.http.post("/task", content="{")).json()["error"] == "invalid_json"
    web.host.adapters["web"]._api.active = False
    response = await web.http.post("/task", json=good)
    assert (response.status_code, response.json()["error"]) == (503, "loop_not_active")
    assert not web.sql("SELECT 1 FROM conversations")


async def test_any_address_gets_its_own_file_inside_the_folder(web):
    addresses = ["app:../../out", "app:rl:../out", "app:rl:app:a", "app:a", "app:" + "长" * 199, "app:" + "长" * 200]
    for address in addresses:
        await web.bot.conversation(address).ask("Hello")
    await web.stop()
    files = list(web.folder.rglob("*.jsonl"))
    assert len(files) == len(addresses) and {file.parent for file in files} == {folder(web)}
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


async def test_a_call_that_outlasts_an_erasure_does_not_bring_the_file_back(web):
    await web.ana.say("My word is zanzibar")
    await until(lambda: list(folder(web).glob("*")))
    web.model.script(held := Held())
    ctx = await web.host.context(1, NOBODY)
    summary = asyncio.create_task(web.host.complete(ctx, Request("", [Message("user", "zanzibar")])))
    await held.reached.wait()
    await web.ana.say("/forget all confirm")
    held.release()
    await summary
    await web.stop()
    assert not list(folder(web).glob("*"))


async def test_a_folder_that_cannot_be_written_shows_in_status_and_stops_no_turn(web):
    folder(web).write_text("A file is in the way")
    assert await web.owner.say("Hello") == "Noted."

    async def is_shown():
        return "trajectory_dir" in await web.owner.say("/status")

    await until(is_shown)


async def test_nothing_is_recorded_by_default(bot):
    await bot.ana.say("Hello")
    await bot.stop()
    assert not folder(bot).exists()


async def test_a_session_key_is_masked_in_errors_without_slowing_every_chat(web, trainer):
    key = "sk-sess-9876543210"
    trainer.script(Reply(f"No session has {key}", status=400), Reply(f"Incorrect key {key}", status=401))
    for name in "one", "two":
        await task(web, session_id=name, llm_base_url=trainer.url, llm_api_key=key)
        await web.settled()
    health = await web.get("/health")
    assert "llm_api_key" in str(health) and "api_key_env" not in str(health)
    await web.stop()
    assert "No session has [secret]" in str(lines(web)) and key not in str([health, lines(web), lines(web, "two")])
    assert redact(key) == key  # a run brings a key for each episode, and every masking would search for them all


async def test_a_failed_episode_cannot_be_taken_for_an_answer(web, trainer):
    trainer.script("Fine.", Reply("No.", status=400))
    for _ in range(2):
        await task(web, llm_base_url=trainer.url)
        await web.settled()
    messages = (await web.get("/agent/sessions/rl:one/messages"))["messages"]
    assert [message["failed"] for message in messages if message["role"] == "assistant"] == [False, True]


async def test_images_are_not_recorded(web):
    await web.ana.say("Hello")
    looking = Message("user", "What is this?", images=(Image("image/png", "UElYRUxT"),))
    await web.host.complete(await web.host.context(1, NOBODY), Request("", [looking]))
    await web.stop()
    assert "UElYRUxT" in str(web.model.last.body)
    assert "What is this?" in (recorded := str(lines(web, web.ana.address))) and "UElYRUxT" not in recorded


async def test_each_call_extends_the_one_before_exactly_and_has_an_output_limit(web, trainer):
    """AReaL joins calls into one sequence only if its own messages come back equal, and by default stops at 512."""
    written = ["<think>\nHm.\n</think>\n\nLet me look. ", "", "<think></think>Found it.\n"]
    looks = [("recall", {"query": "anything"})]
    trainer.script(Reply(written[0], looks), Reply(written[1], looks), written[2])
    for text in ("Solve it", "And again"):
        await task(web, text, llm_base_url=trainer.url)
        await web.settled()
    for text, (earlier, later) in zip(written, pairwise(trainer.requests), strict=True):
        *beginning, answer = later.messages[: len(earlier.messages) + 1]
        assert beginning == earlier.messages
        assert {name: answer[name] for name in answer.keys() - {"tool_calls"}} == {"role": "assistant", "content": text}
    assert all(seen.body["max_tokens"] > 512 for seen in trainer.requests)
