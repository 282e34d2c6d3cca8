"""How fast jobs start and are reported, and what quiet or flooding ones cost."""

import asyncio
import json
import os
import time
from dataclasses import replace
from statistics import median

from benchmarks.stage import cpu_seconds, proc_figure, scenario
from bot.features.tasks import Tasks
from bot.features.workspace.folder import Workspace
from bot.store import conversations, inbox

WINDOW_SECONDS = 0.5


class Caller:
    """Calls `exec` as a turn would, without the model's time."""

    def __init__(self, ctx):
        self._ctx, self._calls = ctx, 0
        self._tool = next(tool for tool in Tasks.of(ctx.host).tools if tool.name == "exec")

    async def run(self, command):
        self._calls += 1
        ctx = replace(self._ctx, id=f"benchmark-{self._calls}")
        return json.loads((await self._tool.run(ctx, self._tool.validate({"command": command}))).text)


async def echo_milliseconds(caller):
    began = time.perf_counter()
    assert (await caller.run("echo hi"))["output"] == "hi\n"
    return (time.perf_counter() - began) * 1000


async def exit_to_inbox_milliseconds(caller, arrivals, workspace):
    assert (await caller.run(f"sleep {WINDOW_SECONDS + 0.2}; date +%s.%N > ended"))["status"] == "running"
    return (await arrivals.get() - float((workspace / "ended").read_text())) * 1000


async def quiet_jobs(caller, data_dir, jobs, seconds):
    await asyncio.gather(*(caller.run(f"sleep 600 # {number}") for number in range(jobs)))
    await asyncio.sleep(8)  # checks are more frequent at first
    supervisors = [int(file.read_text()) for file in data_dir.glob("jobs/*/pid")]
    assert len(supervisors) == jobs
    pids = {os.getpid(), *supervisors, *(proc_figure(pid, "status", "PPid") for pid in supervisors)}
    before = sum(map(cpu_seconds, pids))
    await asyncio.sleep(seconds)
    share = (sum(map(cpu_seconds, pids)) - before) / seconds
    yield f"{jobs} quiet jobs, with the bot and tmux, % of a core", share * 100
    yield "memory of a supervisor, MB", median(proc_figure(pid, "smaps_rollup", "Pss") for pid in supervisors) / 1024


async def flood(caller, arrivals, person, megabytes):
    began, waits = time.perf_counter(), []
    await caller.run(f"sleep {WINDOW_SECONDS + 0.2}; yes | head -c {megabytes}000000")
    while not waits or arrivals.empty():
        asked = time.perf_counter()
        await person.say("/whoami")
        waits.append((time.perf_counter() - asked) * 1000)
        await asyncio.sleep(0.05)
    yield f"{megabytes} MB of output, s", time.perf_counter() - began
    yield "another chat's command meanwhile, p50, ms", median(waits)
    yield "another chat's command meanwhile, longest, ms", max(waits)


async def measure(sized):
    rounds, jobs = range(sized(20)), sized(50)
    async with scenario(tasks={"dense_duration": WINDOW_SECONDS, "max_jobs": jobs}) as bot:
        host, arrivals = bot.host, asyncio.Queue()
        await bot.ana.say("Hello")
        here = (await host.store.read(conversations.find, bot.ana.address)).id
        caller = Caller(await host.context(here, bot.ana.sender))
        host.store.subscribe(inbox.INPUTS, lambda number: number == here and arrivals.put_nowait(time.time()))
        yield "sandbox", Tasks.of(host).sandbox.problem or "bubblewrap"
        yield "echo hi, p50, ms", median([await echo_milliseconds(caller) for _ in rounds])
        workspace = Workspace(host.config, await host.store.read(conversations.get, here)).path
        delays = [await exit_to_inbox_milliseconds(caller, arrivals, workspace) for _ in rounds]
        yield "a job's exit to the inbox, p50, ms", median(delays)
        async for figure in flood(caller, arrivals, bot.bo, sized(1000)):
            yield figure
        async for figure in quiet_jobs(caller, host.config.data_dir, jobs, seconds=sized(20)):
            yield figure
