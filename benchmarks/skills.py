"""What 200 installed skills cost: a turn, the index, the first scan and each later one."""

import statistics
import time
from pathlib import Path

from benchmarks.stage import milliseconds, scenario_turn, scratch
from bot.features.skills.library import Library
from bot.kit.tokens import estimate
from bot.testing import FakeClock, FakeModel, Scenario


def install(folder: Path, count: int) -> None:
    for number in range(count):
        (skill := folder / "data" / "skills" / f"skill-{number}").mkdir(parents=True)
        description = f"Does job {number}. " + "Use it when someone asks for that kind of work. " * 4
        (skill / "SKILL.md").write_text(f"---\ndescription: {description}\n---\n" + "Take a step.\n" * 500)


async def measure(sized):
    counts = 0, sized(200)
    with scratch() as root:
        async with FakeModel() as model:
            bots, times = {}, {count: [] for count in counts}
            for count in counts:
                install(folder := root / str(count), count)
                bots[count] = await Scenario(folder, model, FakeClock(), {}, ()).start()
            for _ in range(sized(300)):  # in alternation, so that the machine's load falls on both alike
                for count, bot in bots.items():
                    times[count].append(await milliseconds(scenario_turn(bot.ana, "Hello")))
            for count, bot in bots.items():
                await scenario_turn(bot.ana, "Hello")
                yield f"{count} skills: turn p50, ms", statistics.median(times[count])
                yield f"{count} skills: system prompt, tokens", estimate(model.last.messages[0]["content"])
                library = Library(bot.host.config)
                for name in "first scan", "each later scan":
                    started = time.process_time()
                    library.scan()
                    yield f"{count} skills: CPU of {name}, ms", (time.process_time() - started) * 1000
                await bot.stop()
