"""/revoke ends a person's work everywhere, and nobody else's."""

import pytest

from bot import Feature
from bot.testing import ANA, BO, GROUP, call, until
from tests.features.tasks.shell import STUBBORN, background, is_locked, statuses, workspace


def reminders(bot):
    return sorted(text for (text,) in bot.sql("SELECT text FROM reminders"))


@pytest.mark.parametrize(("whom", "survivor"), [(ANA, "Bo in the group"), (GROUP, "Ana in private")])
async def test_jobs_and_scheduled_prompts_end(bot, whom, survivor):
    people = {
        "Ana in private": bot.ana,
        "Ana in a topic": bot.person(ANA, f"{GROUP}/7"),
        "Bo in the group": bot.person(BO, GROUP),
    }
    for name, person in people.items():
        await background(person, STUBBORN)
        await until((workspace(bot, person) / "locked").exists)
        await person.use("remind", text=name, in_seconds=9000, run_agent=True)
    await bot.ana.say("/remind 3h tea")
    asked = len(bot.model.requests)

    reply = await bot.owner.say(f"/revoke test:{whom}")
    assert reply.splitlines()[1:] == ["Scheduled prompts cancelled: 2", "Jobs and sub-agents ended: 2"]
    assert [name for name, person in people.items() if is_locked(workspace(bot, person) / "lock")] == [survivor]
    await bot.settled()
    assert reminders(bot) == [survivor, "tea"] and sorted(statuses(bot)) == ["cancelled", "cancelled", "running"]
    assert len(bot.model.requests) == asked


async def test_their_turn_approval_and_queue_end_and_anothers_message_is_answered(start):
    bot = await start(gate=[{"tool": "write_file", "level": "approve"}])
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    bot.model.script(call("write_file", path="x", content="y"))
    await ana.send("Write it")
    request = await bot.owner.expect("write_file")
    await bot.ana.send("And another thing", more_coming=True)
    await bo.send("My turn")

    reply = await bot.owner.say(f"/revoke test:{ANA}")
    assert reply.splitlines()[1:] == [
        "Answers stopped: 1",
        "Of those, waiting for approval: 1",
        "Waiting messages that will get no answer: 1",
    ]
    assert "Nothing like that" in await bot.owner.press(request, "Approve")
    bot.clock.advance(3)
    await bot.settled()
    assert bo.replies.count("Noted.") == 1 and "My turn" in bot.model.last.last


async def test_a_third_partys_work_ends_even_if_another_feature_fails(start):
    class Broken(Feature):
        async def revoke(self, ctx, revoked):
            raise KeyError

    class Watches(Feature):
        async def revoke(self, ctx, revoked):
            return [f"Watches ended for {person}" for person in revoked.addresses]

    bot = await start(Broken("broken"), Watches("watches"))
    reply = await bot.owner.say(f"/revoke test:{ANA}")
    assert "broken failed" in reply and "Watches ended for test:2" in reply
