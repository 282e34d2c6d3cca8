import asyncio
import os
import signal
from pathlib import Path

import pytest

from bot.kit.processes import Output, run, run_blocking

every_way = pytest.mark.parametrize("kill", ["group", "tree", "program"])
with_children = pytest.mark.parametrize("kill", ["group", "tree"])


def sh(script):
    return ["sh", "-c", script]


def is_running(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@every_way
async def test_a_program_gets_its_input_folder_environment_and_descriptors(kill, tmp_path):
    (tmp_path / "passed").write_text("passed ")
    with (tmp_path / "passed").open() as file:
        script = sh(f"cat /dev/fd/{file.fileno()} -; echo $WHO $PWD >&2; exit 3")
        env = {"WHO": "Ana", "PATH": os.defpath}
        done = await run(script, seconds=60, stdin=b"in", cwd=tmp_path, env=env, pass_fds=[file.fileno()], kill=kill)
    assert (done.stdout, done.stderr.decode()) == (b"passed in", f"Ana {tmp_path}\n")
    assert (done.code, done.failure, done.timed_out) == (3, "failed with exit code 3", False)


@every_way
async def test_a_program_need_not_read_its_input(kill):
    done = await run(["true"], seconds=60, stdin=b"x" * 1_000_000, kill=kill)
    assert (done.code, done.failure) == (0, None)


@every_way
async def test_a_program_is_stopped_at_its_time_limit(kill):
    done = await run(["sleep", "600"], seconds=0.05, kill=kill)
    assert (done.code, done.failure, done.timed_out) == (None, "was stopped at its time limit of 0.05 s", True)


@every_way
async def test_a_program_is_stopped_at_its_output_limit(kill):
    done = await run(["yes"], seconds=None, output=Output(5000), kill=kill)
    assert (done.code, done.failure) == (None, "was stopped for printing more than 5,000 bytes")
    assert done.stdout == b"y\n" * 1000


async def test_keeping_the_tail_lets_it_go_on():
    done = await run(["seq", "100000"], seconds=None, output=Output(13, keep_tail=True))
    assert (done.code, done.stdout) == (0, b"99999\n100000\n")


@with_children
async def test_children_end_with_the_program(kill):
    done = await run(sh("sleep 600 & echo $!"), seconds=None, kill=kill)
    assert done.code == 0
    await until(lambda: not is_running(done.stdout))


@with_children
async def test_cancelling_ends_the_program_and_its_children(kill):
    output = Output()
    call = asyncio.create_task(run(sh("sleep 600 & echo $$ $!; wait"), seconds=None, output=output, kill=kill))
    await until(lambda: output.stdout)
    call.cancel()
    await asyncio.wait([call])
    assert call.cancelled()
    await until(lambda: not any(map(is_running, output.stdout.split())))


@pytest.mark.parametrize(("kill", "lives_on"), [("group", True), ("tree", False)])
async def test_a_daemon_ends_only_with_the_whole_tree(kill, lives_on):
    done = await run(sh("echo $(setsid sh -c 'echo $$; exec sleep 600 >&- 2>&-' &)"), seconds=None, kill=kill)
    is_alive = is_running(done.stdout)
    if is_alive:
        os.kill(int(done.stdout), signal.SIGKILL)
    assert is_alive == lives_on


async def test_a_signal_is_told_from_an_exit_code():
    assert (await run(sh("kill -TERM $$"), seconds=None)).code == -signal.SIGTERM
    assert (await run(sh("kill -TERM $$"), seconds=None, kill="tree")).code == 128 + signal.SIGTERM


async def test_a_program_that_cannot_start(tmp_path):
    with pytest.raises(FileNotFoundError):
        await run([str(tmp_path / "missing")], seconds=None)
    done = await run([str(tmp_path / "missing")], seconds=None, kill="tree")
    assert done.code == 127
    assert b"Cannot start missing" in done.stderr


async def test_the_blocking_form_works_on_a_thread_and_under_a_running_loop():
    assert run_blocking(["cat"], seconds=60, stdin=b"loop").stdout == b"loop"
    assert (await asyncio.to_thread(run_blocking, ["cat"], seconds=60, stdin=b"thread")).stdout == b"thread"
