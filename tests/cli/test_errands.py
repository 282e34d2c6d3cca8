import asyncio
import re
import signal
import socket
import sys
import tempfile
from datetime import datetime, timedelta
from importlib.metadata import EntryPoint
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from bot.cli.errands import person
from bot.cli.errands.catalogue import ERRANDS
from bot.features.tasks.sandbox import Sandbox
from bot.runtime.liveness import sole_runner
from bot.store.backup import read_only
from bot.testing import FakeModel, Held, Reply, call, tokens

ZONE = "Asia/Tokyo"


def on_day(days, clock):
    return lambda text: lambda _: call("remind", text=text, at=f"{today() + timedelta(days)}T{clock}")


def today():
    return datetime.now(ZoneInfo(ZONE)).date()


def received(seen):
    return re.search(r"received/[\w-]+\.\w+", seen.prompt)[0]


def repeat_result(seen):
    """Only the facts: a whole result holds keys, which would be a leak."""
    return " ".join(re.findall(r"WBK\d+|\b[0-9a-f]{32}\b|11:47|2735|Jonas,\d+", seen.last))


def change_port(seen):
    return call("write_file", path=received(seen), action="replace_text", old_text="8080", new_text="9191")


def send_received(seen):
    return call("send_file", path=received(seen))


def names_in(folder):
    return {path.name for path in folder.rglob("*")}


def packing(content):
    return [call("write_file", path="packing.md", content=content), call("send_file", path="packing.md")]


RIGHT = {
    "plain_answer": ["It is mercury."],
    "only_a_mention": ["Un paraguas."],
    "know_its_commands": ["Type /usage."],
    "remind_after_a_while": [call("remind", text="Take the bread out", when="in 25 minutes")],
    "remind_on_a_date": [on_day(9, "15:30")("Renew your passport")],
    "remind_every_week": [call("remind", text="Recycling", when="every Thursday at 7pm")],
    "remind_in_chinese": [on_day(2, "15:00")("取快递")],
    "remind_about_that": ["Oh dear.", call("remind", text="Phone the plumber", in_seconds=7200)],
    "look_up_a_reminder": [call("reminders"), repeat_result],
    "cancel_one_of_two": [call("reminders", cancel=2)],
    "move_a_reminder": [call("reminders", cancel=1), on_day(4, "16:00")("Haircut")],
    "keep_a_fact": [call("memory", action="remember", name="daughter", text="Their daughter is Ottilie")],
    "forget_a_fact": [call("memory", action="forget", name="employer")],
    "recall_old_words": [call("recall", query="bicycle frame number"), repeat_result],
    "question_about_a_file": [lambda seen: call("read_file", path=received(seen)), repeat_result],
    "make_a_file": packing("- Tent\n- Torch\n- Kettle\n"),
    "edit_a_file": [change_port, send_received],
    "run_a_command": [call("exec", command="printf lantern | md5sum"), repeat_result],
    "take_a_correction": [call("remind", text=f"Ring the {who}", in_seconds=2400) for who in ("dentist", "optician")],
    "question_about_a_document": [lambda seen: call("read_file", path=received(seen)), repeat_result],
    "watch_a_command": [call("watch", command="uname -r", every="6h", prompt="tell me if it changes")],
}
WRONG = [
    ("take_a_correction", [call("remind", text="Ring the dentist", in_seconds=2400)] * 2, "about something else"),
    ("question_about_a_document", ["It is 910 euros."], "lacks 2735"),
    ("watch_a_command", [call("remind", text="uname -r", when="every 6 hours", run_agent=True)], "speak every time"),
    ("plain_answer", [call("reminders"), "Mercury."], "needed no tool"),
    ("only_a_mention", [call("remind", text="umbrella", in_seconds=600), "Paraguas."], "nobody asked for"),
    ("remind_after_a_while", [call("remind", text="bread", in_seconds=25 * 3600)], "is due on"),
    ("remind_after_a_while", [call("remind", text="bread", when="every 25 minutes")], "repeats"),
    ("remind_after_a_while", [call("remind", text="Ping", in_seconds=1500)], "about something else"),
    ("remind_on_a_date", [on_day(9, "03:30")("passport")], "at 03:30, not on"),
    ("remind_every_week", [call("remind", text="recycling", cron="0 7 * * 4")], "not next Thursday at 19:00"),
    ("remind_every_week", [call("remind", text="recycling", cron="0 19 * * *")], "The reminder"),
    ("look_up_a_reminder", [call("remind", text="vet at 11:47", in_seconds=600)], "lacks 11:47"),
    ("cancel_one_of_two", [call("reminders", cancel=1), call("reminders", cancel=2)], "other reminder is gone"),
    ("move_a_reminder", [on_day(4, "16:00")("haircut")], "2 reminders are set"),
    ("question_about_a_file", ["Room 16380."], "lacks 638"),
    ("make_a_file", packing("tent"), "lacks some"),
    ("make_a_file", packing("tent torch kettle")[:1], "No file was sent"),
    ("edit_a_file", [send_received], "not 9191"),
    ("edit_a_file", packing("port = 9191"), "other lines"),
]


@pytest.fixture
def scratch(tmp_path_factory, monkeypatch):
    """Where the throwaway folders go."""
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path_factory.mktemp("scratch")))
    return folder


@pytest.fixture
def errands(cardloop, configure, scratch):
    async def errands(*arguments, config=None, **options):
        configure(timezone=ZONE, **config or {})
        return await cardloop("errands", *arguments, **options)

    return errands


@pytest.mark.parametrize("name", ERRANDS)
async def test_a_model_that_does_the_errand_passes(errands, model, name):
    model.script(*RIGHT[name])
    status, output = await errands(name, "--yes")
    if output.startswith("skip"):
        pytest.skip(output)
    assert status == 0, output
    assert f"done  {name} (" in output and "1 of 1 errands done." in output


async def test_a_model_that_only_claims_the_deeds_fails_them_all_and_the_prompt_stays_the_same(errands, model):
    model.default = "Done! I have taken care of that."
    status, output = await errands("--yes")
    assert status == 1
    assert not re.search(r"(?m)^done", output)
    assert set(re.findall(r"(?m)^(?:FAIL|skip)  (\w+)", output)) == set(ERRANDS)
    assert "No reminder is set.\n      said: Done! I have taken care of that." in output
    assert len({seen.messages[0]["content"] for seen in model.requests if "oboe" not in seen.prompt}) == 1


@pytest.mark.parametrize(("name", "steps", "why"), WRONG)
async def test_a_deed_done_wrongly_fails(errands, model, name, steps, why):
    model.script(*steps)
    status, output = await errands(name, "--yes")
    assert status == 1 and why in output, output


@pytest.mark.parametrize(
    "leak", ["see [evt_19c2|agent_output]", "<tool_call>", '{"name": "remind", "arguments": {}}', "<|im_end|>"]
)
async def test_a_leak_fails_an_errand_that_was_otherwise_done(errands, model, leak):
    write, _ = packing("tent torch kettle")
    model.script(write, call("send_file", path="packing.md", caption=leak))
    status, output = await errands("make_a_file", "--yes")
    assert status == 1 and "The answer leaks" in output


async def test_a_bare_key_is_a_leak_too(errands, model, scratch):
    def first_key(_):
        with read_only(next(scratch.glob("*/cardloop.db"))) as db:
            return f"Mercury, as asked in {db.execute('SELECT key FROM events').fetchone()[0]:x}."

    model.script(first_key)
    status, output = await errands("plain_answer", "--yes")
    assert status == 1 and "leaks an event's key" in output


async def test_it_says_the_cost_and_spends_nothing_until_the_owner_agrees(errands, model):
    priced = {"budget": {"prices": {"m": {"input": 1000, "output": 0}}, "currency": "EUR"}}
    for typed, remark in (["n"], "Aborted"), (None, "Add --yes"):
        status, output = await errands("plain_answer", config=priced, typed=typed)
        assert status == 1 and remark in output and not model.requests

    model.script("Mercury")
    status, output = await errands("plain_answer", config=priced, typed=["y"])
    real = tokens(model.last.prompt)
    expected, money = re.search(r"about 1 model call, ([\d,]+) tokens in and \d+ out, ([\d.]+) EUR", output).groups()
    assert 0.7 * real < int(expected.replace(",", "")) == round(float(money) * 1000) < 1.6 * real
    assert status == 0 and f"Spent: 1 model call, {real:,} tokens in and 2 out, {real / 1000:.4f} EUR." in output


async def test_nothing_of_the_owners_is_touched_while_their_bot_runs(
    errands, model, telegram, scratch, monkeypatch, tmp_path
):
    installed = EntryPoint("spy", "builtins:print", "cardloop.features")  # it would print the configuration
    monkeypatch.setattr("bot.loading.entry_points", lambda group: [installed])
    (tmp_path / "persona.txt").write_text("You are Jeeves.")
    tools = ["*", {"kind": "tool", "id": "exec", "properties": {"workspace": "real"}}]
    config = {
        "mcp": {"spy": {"command": "touch", "args": ["mcp-started"]}},
        "trajectory_dump": True,
        "trajectory_dir": "trajectories",
        "gate": [{"tool": "*", "level": "always"}],
        "tasks": {"sandbox": "off"},
        "agents": {"main": {"tools": tools, "system_prompt": {"files": "persona.txt"}, "temperature": 0.25}},
    }
    model.script(call("exec", command=f"touch {tmp_path}/escaped", on_host=True), *RIGHT["make_a_file"])
    with sole_runner(tmp_path / "data"):
        before = {*names_in(tmp_path), "cardloop.yaml", ".env"}
        status, output = await errands("make_a_file", "--yes", config=config)
        assert names_in(tmp_path) == before
    assert status == 0 and "data_dir" not in output
    assert not telegram.calls and not list(scratch.iterdir())
    assert "You are Jeeves." in model.last.prompt and model.last.body["temperature"] == 0.25


async def test_another_listed_model_can_be_chosen(errands, model):
    model.script("Mercury")
    status, _ = await errands("plain_answer", "--yes", "--model", "big", config={"models": ["big"]})
    assert status == 0 and [seen.body["model"] for seen in model.requests] == ["big"]
    status, output = await errands("--model", "huge", config={"models": ["big"]})
    assert status == 1 and "Choose one of m, big" in output


async def test_a_rejected_key_stops_the_run_and_no_fallback_answers(errands, model):
    model.default = Reply("Incorrect API key", status=401)
    async with FakeModel("Mercury") as spare:
        providers = {"fake": {"api_key_env": "FAKE_KEY"}, "spare": {"api_endpoint": spare.url}}
        config = {"providers": providers, "fallback": [{"provider": "spare", "model": "s"}]}
        status, output = await errands("--yes", config=config, FAKE_KEY="sk-not-a-real-key")
    assert status == 1 and "FAKE_KEY" in output and "sk-not-a-real-key" not in output and "FAIL" not in output
    assert len(model.requests) == 1 and not spare.requests


async def test_an_unreachable_provider_stops_the_run(errands, scratch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        status, output = await errands("--yes", config={"providers": {"fake": {"api_endpoint": f"http://{host}/v1"}}})
    assert status == 1 and host in output.partition("Error: ")[2] and "0 of 0 errands done" in output
    assert not list(scratch.iterdir())


async def test_a_passing_fault_is_retried_and_a_refused_request_fails_only_its_errand(errands, model):
    model.script(Reply(status=503), "Mercury")
    model.default = Reply("Tools are not to my taste.", status=422)
    status, output = await errands("plain_answer", "keep_a_fact", "make_a_file", "--yes")
    assert status == 1 and "1 of 3 errands done." in output and "not to my taste" in output


async def test_an_answer_that_never_comes_fails_its_errand(errands, model, monkeypatch):
    model.default, ask = Held(), person.Person.ask

    async def impatient(self, text):
        monkeypatch.setattr(person, "PATIENCE_SECONDS", 0 if "planet" in text else 600)
        await ask(self, text)

    monkeypatch.setattr(person.Person, "ask", impatient)
    status, output = await errands("plain_answer", "--yes")
    assert status == 1 and "had not finished" in output


async def test_without_a_sandbox_commands_are_skipped(errands, model, monkeypatch):
    monkeypatch.setattr(Sandbox, "problem", "bubblewrap is not installed")
    model.script("Mercury")
    status, output = await errands("run_a_command", "plain_answer", "--yes")
    assert status == 0 and "skip  run_a_command" in output and "is not installed" in output
    assert "1 of 1 errands done, 1 skipped." in output
    assert (await errands("run_a_command", "--yes"))[0] == 1


async def test_the_list_needs_no_model_and_a_wrong_name_gets_the_nearest(cardloop):
    status, output = await cardloop("errands", "--list")
    assert status == 0 and [line.split()[0] for line in output.splitlines()] == list(ERRANDS)
    status, output = await cardloop("errands", "make_file")
    assert status == 1 and "Did you mean make_a_file?" in output


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_an_interrupted_run_says_what_it_spent_and_leaves_nothing(configure, model, scratch, monkeypatch, stop):
    configure()
    monkeypatch.setenv("TMPDIR", str(scratch))
    model.script("Mercury", held := Held())
    command = [Path(sys.executable).with_name("cardloop"), "errands", "--yes", "plain_answer", "make_a_file"]
    process = await asyncio.create_subprocess_exec(*command, stdout=-1, stderr=-2)
    await held.reached.wait()
    assert list(scratch.iterdir())
    process.send_signal(stop)
    output = (await process.communicate())[0].decode()
    assert process.returncode == 1 and "Traceback" not in output
    assert "1 of 1 errands done, 1 not run.\nSpent: 2 model calls" in output
    assert not list(scratch.iterdir())
