"""What 200 installed skills cost: a turn, the index, the first scan and each later one."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from bot.context.tokens import estimate
from bot.features.skills.library import Library
from tests.support.clock import FakeClock
from tests.support.model import FakeModel
from tests.support.scenario import Scenario

COUNTS = (0, 200)
TURNS = 300


def install(folder: Path, count: int) -> None:
    for number in range(count):
        (skill := folder / "data" / "skills" / f"skill-{number}").mkdir(parents=True)
        description = f"Does job {number}. " + "Use it when someone asks for that kind of work. " * 4
        (skill / "SKILL.md").write_text(f"---\ndescription: {description}\n---\n" + "Take a step.\n" * 500)


async def turn(bot: Scenario) -> float:
    sent = asyncio.Event()

    async def on_send(*_: object) -> None:
        sent.set()

    bot.platform.on_send = on_send
    started = time.perf_counter()
    await bot.ana.send("Hello")
    await sent.wait()
    return (time.perf_counter() - started) * 1000


async def main(scratch: Path) -> None:
    async with FakeModel() as model:
        bots, times = {}, {count: [] for count in COUNTS}
        for count in COUNTS:
            install(folder := scratch / str(count), count)
            bots[count] = await Scenario(folder, model, FakeClock(), {}, ()).start()
        for _ in range(TURNS):  # in alternation, so that the machine's load falls on both alike
            for count, bot in bots.items():
                times[count].append(await turn(bot))
        for count, bot in bots.items():
            await turn(bot)
            print(f"turn_ms_with_{count}: {statistics.median(times[count]):.2f}")
            print(f"system_prompt_tokens_with_{count}: {estimate(model.last.messages[0]['content'])}")
            library = Library(bot.host.config)
            for name in "first_scan", "rescan":
                started = time.process_time()
                library.scan()
                print(f"{name}_cpu_ms_with_{count}: {(time.process_time() - started) * 1000:.1f}")
            await bot.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
