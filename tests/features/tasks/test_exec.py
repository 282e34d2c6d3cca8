import asyncio
import json
import random
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.features.tasks import Tasks, store
from bot.features.tasks.job import Job
from bot.features.tasks.supervisor import Recorder
from bot.kit.text import readable
from bot.testing import GROUP, Reply, until
from tests.features.tasks.shell import (
    REPL,
    STUBBORN,
    WAITS,
    as_time_passes,
    background,
    is_locked,
    job_folders,
    let_pass,
    reports,
    run,
    statuses,
    workspace,
)

needs_linux = pytest.mark.skipif(not shutil.which("setsid"), reason="following a whole tree needs Linux")


async def test_an_idle_bot_starts_no_tmux(bot):
    await bot.ana.say("Hello")
    assert "No tasks" in await bot.ana.say("/tasks")
    assert not (bot.folder / "data" / "jobs").exists()


@pytest.mark.parametrize(
    ("command", "status", "code", "output"),
    [
        ("echo hi", "completed", 0, "hi\n"),
        ("echo a; echo b > /dev/stderr; exit 3", "failed", 3, "a\nb\n"),
        ("kill -9 $$", "failed", 137, ""),
        ("yes | head -1", "completed", 0, "y\n"),
        ("echo '#{pid} 你好' \\;", "completed", 0, "#{pid} 你好 ;\n"),
        (r"printf '\033]0;title\007\033[31mred\033[0m\n1%%\r100%%\r\n'", "completed", 0, "red\n100%\n"),
        (r"printf 'a\0\377\376b'", "completed", 0, "a�b"),
        pytest.param(f": {'x' * 100_000}; echo long", "completed", 0, "long\n", id="100 kB"),
    ],
)
async def test_a_quick_command_answers_inline(bot, command, status, code, output):
    result = await run(bot.ana, command)
    assert (result["status"], result["exit_code"], result["output"]) == (status, code, output)
    await let_pass(bot, 12)
    assert bot.ana.replies == ["Done."] and not job_folders(bot)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"command": " "}, "empty"),
        ({"command": "x" * 130_000}, "120,000 bytes"),
        ({"command": "echo \0"}, "NUL"),
        ({"command": "true", "env": {"-i": "x"}}, "name in env"),
        ({"command": "true", "timeout_seconds": -1}, "must be positive"),
        ({"command": "true", "work_dir": "nowhere"}, "nowhere: No such file"),
    ],
)
async def test_a_bad_call_names_its_cause(bot, arguments, cause):
    assert cause in await bot.ana.use("exec", **arguments)


async def test_work_dir_and_env_last_for_one_command(bot):
    await run(bot.ana, "mkdir 'a b'")
    result = await run(bot.ana, 'echo "${PWD##*/} $NOTE"', work_dir="a b", env={"NOTE": "$(x); 'y'"})
    assert result["output"] == "a b $(x); 'y'\n"
    assert (await run(bot.ana, 'echo "[$NOTE]" a*'))["output"] == "[] a b\n"


async def test_a_long_data_folder_works(start):
    bot = await start(data_dir="d" * 150 + "/#{x} 数据;")
    assert (await run(bot.ana, "echo hi"))["output"] == "hi\n"


async def test_parallel_calls_run_together(bot):
    commands = [f"touch {mine}; until [ -e {other} ]; do sleep 0.02; done" for mine, other in ("ab", "ba")]
    bot.model.script(Reply(calls=[("exec", {"command": command}) for command in commands]))
    await bot.ana.say("Both")
    assert [json.loads(result)["status"] for result in bot.model.last.results] == ["completed"] * 2


async def test_long_output_spills_to_the_workspace(bot):
    result = await run(bot.ana, "seq 100000")
    whole = "".join(f"{number}\n" for number in range(1, 100_001))
    assert result["output"] == whole[-2000:]
    assert (workspace(bot) / result["output_file"]).read_text() == whole


async def test_spilled_output_counts_against_the_quota(start):
    bot = await start(agents={"main": {"workspace": {"quota_mb": 1}}})
    fits, too_much = await run(bot.ana, "seq 100000"), await run(bot.ana, "seq 100001")
    assert too_much["output"].endswith("100001\n") and "quota of 1 MB" in too_much["error"]
    assert too_much["status"] == "completed" and "output_file" not in too_much
    assert list(workspace(bot).glob("tool-output/*")) == [workspace(bot) / fits["output_file"]]


async def test_a_flood_keeps_its_beginning_and_end(start):
    bot = await start(tasks={"max_output_mb": 1})
    result = await run(bot.ana, "echo first; yes | head -c 20000000; echo last")
    kept = (workspace(bot) / result["output_file"]).read_text()
    assert kept.startswith("first\n") and kept.endswith("last\n") and "bytes were dropped" in kept
    assert len(kept) < 1.1 * 2**20


async def test_a_link_in_place_of_the_spill_folder_is_not_followed(bot):
    (outside := bot.folder / "outside").mkdir()
    result = await run(bot.ana, f"ln -s {outside} tool-output; seq 5000")
    assert result["output"].endswith("5000\n") and "Only the end" in result["error"]
    assert not list(outside.iterdir())


@needs_linux
@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_cancelling_and_timing_out_end_the_whole_tree(start, sandbox):
    bot = await start(tasks={"sandbox": sandbox}, gate=[{"tool": "exec", "level": "always"}])
    task = await background(bot.ana, STUBBORN)
    await until((workspace(bot) / "locked").exists)
    assert is_locked(workspace(bot) / "lock")
    assert "cancelled" in await bot.ana.use("cancel_task", task_id=task["task_id"][:5].upper())
    assert not is_locked(workspace(bot) / "lock")
    result = await run(bot.ana, STUBBORN, timeout_seconds=0.5)
    assert result["status"] == "failed" and "Timed out after 0.5 s" in result["error"]
    assert not is_locked(workspace(bot) / "lock")


@needs_linux
async def test_memory_and_processes_are_limited(start):
    bot = await start(tasks={"max_processes": 20, "max_memory_mb": 64})
    assert "max_processes" in (await run(bot.ana, "for i in $(seq 25); do sleep 30 & done; wait"))["error"]
    hold = "dd if=/dev/zero bs=30M count=1 | sleep 30"
    assert "max_memory_mb" in (await run(bot.ana, f"for i in 1 2 3; do {hold} & done; wait"))["error"]
    assert "memory" in (await run(bot.ana, "dd if=/dev/zero of=/dev/null bs=100M count=1"))["output"]


async def test_duplicates_and_the_limit_on_jobs(start):
    bot = await start(tasks={"max_jobs": 1})
    task = await background(bot.ana)
    assert (await run(bot.ana, WAITS))["task_id"] == task["task_id"]
    assert "max_jobs" in await bot.ana.use("exec", command="true")
    assert (await run(bot.bo, "true"))["status"] == "completed"


async def test_the_first_of_a_steps_commands_gets_the_last_place_although_its_read_is_slow(start, monkeypatch):
    bot, delays = await start(tasks={"max_jobs": 1}), [0.1]

    def slow_at_first(*arguments, get=store.get):
        time.sleep(delays.pop() if delays else 0)
        return get(*arguments)

    monkeypatch.setattr(store, "get", slow_at_first)
    bot.model.script(Reply(calls=[("exec", {"command": f"{WAITS} # {n}"}) for n in "12"]))
    await as_time_passes(bot, bot.ana.say("Both"))
    first, second = bot.model.last.results
    assert '"running"' in first and "max_jobs" in second


async def test_only_its_creator_or_an_owner_controls_a_task(bot):
    ana, bo, owner = (bot.person(user, GROUP) for user in (2, 3, 1))
    task_id = (await background(ana))["task_id"]
    assert task_id in await bo.say("/tasks")
    assert "Only the person" in await bo.say(f"/tasks cancel {task_id}")
    assert "Only the person" in await bo.use("resume_task", task_id=task_id, input="y")
    assert "No current task" in await bot.ana.use("cancel_task", task_id=task_id)
    assert "cancelled" in await owner.say(f"/tasks Cancel {task_id}")


async def test_a_quiet_program_is_reported_once_and_takes_input(bot):
    task_id = (await background(bot.ana, REPL))["task_id"]
    await bot.clock.run_until(lambda: reports(bot, "alive_detached"))
    await let_pass(bot, 100)
    assert reports(bot, "banner\\n") == ["external_input"]
    assert "4000 bytes" in await bot.ana.use("resume_task", task_id=task_id, input="x" * 5000)
    result = await as_time_passes(bot, bot.ana.use("resume_task", task_id=task_id, input="C-c; 你好"))
    assert json.loads(result) == {"task_id": task_id, "status": "stable", "output": "got C-c; 你好\n"}


async def test_a_quiet_program_is_reported_after_the_clock_is_set_back(bot):
    await background(bot.ana, REPL)
    bot.clock.set_back(30 * 86_400)
    assert await bot.clock.run_until(lambda: reports(bot, "alive_detached"))


async def test_of_two_resumes_one_wins(bot):
    task_id = (await background(bot.ana, "echo banner; read n; echo got $n"))["task_id"]
    await bot.clock.run_until(lambda: reports(bot, "alive_detached"))
    await bot.settled()
    bot.model.script(Reply(calls=[("resume_task", {"task_id": task_id, "input": n}) for n in "12"]))
    await bot.ana.say("Both")
    first, second = bot.model.last.results
    assert "got 1" in first and "not waiting" in second


async def test_a_silent_job_is_suspect_but_left_alone(bot):
    task_id = (await background(bot.ana))["task_id"]
    await bot.clock.run_until(lambda: reports(bot, "suspect"), step=10)
    await bot.settled()
    assert "cancel_task" in await bot.ana.use("resume_task", task_id=task_id, input="y")
    (workspace(bot) / "go").touch()
    await until(lambda: reports(bot, "DISK FULL"))


async def test_a_full_screen_program_shows_its_screen(bot):
    command = r"printf 'old\033[H\033[2Knew screen'; until [ -e go ]; do sleep 0.02; done"
    await background(bot.ana, command, is_tui=True)

    async def screen_is_listed():
        return json.loads(await bot.ana.use("list_tasks"))[0]["latest_output"] == "new screen"

    await until(screen_is_listed)
    (workspace(bot) / "go").touch()
    await until(lambda: reports(bot, '"exit_code": 0, "output": "new screen"'))


async def test_relaunch_replaces_a_job_and_finished_tasks_age_out(bot):
    task_id = (await background(bot.ana))["task_id"]
    await until((workspace(bot) / "runs").exists)
    again = asyncio.ensure_future(bot.ana.use("relaunch_task", task_id=task_id))
    await until(lambda: (workspace(bot) / "runs").read_text() == "run\nrun\n")
    (workspace(bot) / "go").touch()
    assert json.loads(await again)["task_id"] != task_id
    assert sorted(statuses(bot)) == ["cancelled", "failed"]
    assert task_id in await bot.ana.say("/tasks")
    await bot.clock.run_until(lambda: not _listed(bot), step=10)


def _listed(bot):
    [(here,)] = bot.sql("SELECT id FROM conversations WHERE address = ?", bot.ana.address)
    return Tasks.of(bot.host).manager.current(here)


async def test_python_runner(bot):
    assert json.loads(await bot.ana.use("python_runner", code="print('a\\'b', 6 * 7)"))["output"] == "a'b 42\n"
    assert "python3" in await bot.ana.use("python_runner", action="sys")


@given(st.binary() | st.text("\x1b[];0m\r\n\x07a").map(str.encode))
def test_any_output_becomes_plain_text(raw):
    text = readable(raw)
    assert len(text) <= len(raw)
    assert not any((c < " " and c not in "\t\n") or "\x7f" <= c <= "\x9f" for c in text)


def test_long_output_is_never_cut_inside_an_escape_or_a_character():
    assert readable("1%\r\x1b[31m你好\x1b[0m\r\n".encode() * 20_000) == "你好\n" * 20_000


@pytest.mark.parametrize("seed", range(20))
def test_recorded_output_is_bounded_and_read_back_exactly(tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    chance, recorder, job = random.Random(seed), Recorder(limit=90), Job(tmp_path)
    whole = b""
    for _ in range(chance.randrange(1, 12)):
        recorder.write(piece := chance.randbytes(chance.randrange(1, 50)))
        whole += piece
    assert job.size() == len(whole)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 90
    start = max(len(whole) - chance.randrange(31), 0)
    assert job.output(start, len(whole)) == whole[start:]
    assert job.output(0, len(whole)).startswith(whole[:30])
