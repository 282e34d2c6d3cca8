"""A busy owner's day, under the default limits, meets none of them."""

import itertools
import re

from bot.testing import Reply, call, until
from tests.features.budget.test_budget import report_usage
from tests.features.tasks.conftest import sandbox_problem
from tests.features.tasks.shell import workspace

__all__ = ["sandbox_problem"]

FULL_CONTEXT = {"prompt_tokens": 26_000, "completion_tokens": 500}
ESSAY = "\f".join(f"Page {number} of the essay." for number in range(4))
JOBS, ATTEMPTS = 12, 5


def job(name, status=0):
    """It ends when the test says so."""
    return "exec", {
        "command": f"until [ -e {name} ]; do sleep 0.05; done; head -c 2000000 /dev/zero > {name}; exit {status}"
    }


def assistant():
    attempts = itertools.count(1)

    def respond(seen):
        if seen.results or not seen.tools:
            return "Done."
        if ("task_settled" in seen.last and '"failed"' in seen.last) or "Mend the build" in seen.last:
            number = next(attempts)
            return Reply(calls=[job(f"build{number}", status=int(number < ATTEMPTS))])
        if "Convert the photos" in seen.last:
            return Reply(calls=[job(f"photo{number}") for number in range(JOBS)])
        if "Send me them all" in seen.last:
            return Reply(calls=[("send_file", {"path": f"photo{number}"}) for number in range(JOBS)])
        if "Look for news" in seen.last:
            return call("workspace")
        return ESSAY if "Write an essay" in seen.last else "Noted."

    return respond


async def test_an_owners_day_meets_no_limit(start, sandbox_problem):
    bot = await start(
        adapters={"test": {"rate_limit": True}},
        gate=[{"tool": "exec", "level": "always"}] if sandbox_problem else [],
        agents={"main": {"meditation": {"enabled": True}}},
        tasks={"fake_dead_duration": "9d"},  # the clock runs far ahead of the jobs
    )
    owner = bot.owner
    report_usage(bot, FULL_CONTEXT)
    bot.clock.advance(12 * 3600)  # midnight
    await owner.use("remind", text="Look for news", when="every 1 hours", run_agent=True)
    bot.model.default = assistant()

    def turns(source):
        return bot.sql("SELECT count(*) FROM events WHERE json_extract(details, '$.source') = ?", source)[0][0]

    async def all_answered():
        await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM inbox UNION SELECT 1 FROM turns"), step=0.5)
        await bot.settled()

    async def finish(name):
        reported = turns("task")
        (workspace(bot, owner) / name).touch()
        await until(lambda: turns("task") > reported)
        await all_answered()

    async def ask(*texts):
        for text in texts:
            await owner.send(text)
        await all_answered()

    midnight = bot.clock.now_ms()
    for hour in range(1, 24):
        bot.clock.advance((midnight - bot.clock.now_ms()) / 1000 + hour * 3600)
        await until(lambda hour=hour: turns("reminder") == hour)
        await all_answered()
        for number in range(4 if 8 <= hour < 22 else 0):
            await ask(f"Question {number} at {hour} o'clock")
        if hour == 9:
            await ask(*(f"[Forwarded from Bo]\nRemark {number}" for number in range(60)), "Sum that up")
        elif hour == 11:
            await ask("Mend the build")
            for number in range(1, ATTEMPTS + 1):
                await finish(f"build{number}")
        elif hour == 14:
            await ask("Convert the photos")
            for number in range(JOBS):
                await finish(f"photo{number}")
            await ask("Send me them all")
        elif hour == 20:
            await ask("Write an essay")

    # With the clock so fast, a job's plain notice can come before the model has answered.
    assert {reply for reply in owner.replies[1:] if not reply.startswith("🔔")} == {
        "Noted.",
        "Done.",
        "",
        *ESSAY.split("\f"),
    }
    assert sum(message.file is not None for message in owner.sent) == JOBS
    assert bot.sql("SELECT count(*) FROM events WHERE content LIKE '[Forwarded%'") == [(60,)]
    assert not bot.sql("SELECT 1 FROM events WHERE json_extract(details, '$.unanswered') AND sender != ''")
    unattended = re.search(r"Unattended turns here today: ([\d,]+)", await owner.say("/usage"))
    assert int(unattended[1].replace(",", "")) > 1_500_000
