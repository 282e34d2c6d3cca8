"""How fast jobs start and are reported, and what quiet or flooding ones cost. Linux only.

python -m benchmarks.tasks
"""

import asyncio
import json
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from bot.core.clock import Clock
from bot.features.tasks import Tasks
from bot.store import conversations, inbox
from tests.support.model import FakeModel
from tests.support.scenario import Scenario

ROUNDS, QUIET_JOBS, QUIET_SECONDS = 20, 50, 20
WINDOW_SECONDS = 0.5


class Caller:
    """Calls `exec` as a turn would, without the model's time."""

    def __init__(self, ctx):
        self._ctx, self._calls = ctx, 0
        self._tool = next(tool for tool in Tasks.of(ctx.host).tools if tool.name == "exec")

    async def run(self, command):
        self._calls += 1
        ctx = replace(self._ctx, id=f"benchmark-{self._calls}")
        return json.loads(await self._tool.run(ctx, self._tool.validate({"command": command})))


async def echo_milliseconds(caller):
    began = time.perf_counter()
    assert (await caller.run("echo hi"))["output"] == "hi\n"
    return (time.perf_counter() - began) * 1000


async def exit_to_inbox_milliseconds(caller, arrivals, workspace):
    assert (await caller.run(f"sleep {WINDOW_SECONDS + 0.2}; date +%s.%N > ended"))["status"] == "running"
    return (await arrivals.get() - float((workspace / "ended").read_text())) * 1000


def cpu_seconds(pids):
    nanoseconds = (
        file.read_text().split()[0] for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat")
    )
    return sum(map(int, nanoseconds)) / 1e9


def figure(pid, file, name):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


async def quiet_jobs(caller, data_dir):
    await asyncio.gather(*(caller.run(f"sleep 600 # {number}") for number in range(QUIET_JOBS)))
    await asyncio.sleep(8)  # checks are more frequent at first
    supervisors = [int(file.read_text()) for file in data_dir.glob("jobs/*/pid")]
    assert len(supervisors) == QUIET_JOBS
    pids = {os.getpid(), *supervisors, *(figure(pid, "status", "PPid") for pid in supervisors)}
    before = cpu_seconds(pids)
    await asyncio.sleep(QUIET_SECONDS)
    share = (cpu_seconds(pids) - before) / QUIET_SECONDS
    print(f"{QUIET_JOBS} quiet jobs, with the bot and tmux: {share:.2%} of a core")
    print(f"memory of a supervisor: {median(figure(pid, 'smaps_rollup', 'Pss') for pid in supervisors) / 1024:.1f} MB")


async def flood(caller, arrivals, person):
    began, waits = time.perf_counter(), []
    await caller.run("yes | head -c 1000000000")
    while arrivals.empty():
        asked = time.perf_counter()
        await person.say("/whoami")
        waits.append(time.perf_counter() - asked)
        await asyncio.sleep(0.05)
    print(f"a gigabyte of output: {time.perf_counter() - began:.0f} s")
    print(f"another chat's command meanwhile: median {median(waits) * 1000:.0f} ms, worst {max(waits) * 1000:.0f} ms")


async def measure(bot):
    host, arrivals = bot.host, asyncio.Queue()
    await bot.ana.say("Hello")
    here = (await host.store.read(conversations.find, bot.ana.address)).id
    caller = Caller(await host.context(here, bot.ana.sender))
    host.store.subscribe(inbox.INPUTS, lambda number: number == here and arrivals.put_nowait(time.time()))
    print(f"sandbox: {Tasks.of(host).sandbox.problem or 'bubblewrap'}")
    print(f"echo hi, median: {median([await echo_milliseconds(caller) for _ in range(ROUNDS)]):.0f} ms")
    workspace = host.config.data_dir / "workspaces" / str(here)
    delays = [await exit_to_inbox_milliseconds(caller, arrivals, workspace) for _ in range(ROUNDS)]
    print(f"a job's exit to the inbox, median: {median(delays):.0f} ms")
    await flood(caller, arrivals, bot.bo)
    await quiet_jobs(caller, host.config.data_dir)


async def main():
    config = {"tasks": {"dense_duration": WINDOW_SECONDS, "max_jobs": QUIET_JOBS}}
    with tempfile.TemporaryDirectory() as folder:
        async with FakeModel() as model:
            bot = await Scenario(Path(folder), model, Clock(), config, ()).start()
            try:
                await measure(bot)
            finally:
                await bot.stop()


if __name__ == "__main__":
    asyncio.run(main())
