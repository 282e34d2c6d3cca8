import pytest

from bot import Feature, Permission, Result, Words, tool
from bot.testing import ANA, BO, GROUP, OWNER, call

ALWAYS = "Always in this chat"
SHIPPING = Permission("shipping", Words("ship to staging", "发布到测试环境"))


def ops(level="approve"):
    @tool(level=level, sends=True, permission=lambda ctx, given: SHIPPING if given["target"] == "staging" else None)
    async def ship(target: str) -> str:
        """Ship."""
        return "shipped"

    @tool(read_only=True)
    async def browse() -> Result:
        """Browse."""
        return Result("a page", outside=True)

    return Feature("ops", tools=[ship, browse])


async def question(bot, person, target="staging"):
    bot.model.script(call("ship", target=target), lambda seen: seen.results[0])
    person.sent.clear()
    await person.send("Ship it")
    return await person.expect("/approve")


async def refuse(person, asked):
    await person.press(asked, "Deny")
    await person.expect("was rejected")


async def allowed_in_group(start, level="approve", by=OWNER):
    bot = await start(ops(level))
    ana = bot.person(ANA, GROUP)
    assert "from now on" in await bot.person(by, GROUP).press(await question(bot, ana), ALWAYS)
    await ana.expect("shipped")
    await bot.settled()
    return bot, ana


async def test_an_owners_always_holds_in_that_chat_across_a_kill_until_it_is_taken_back(start):
    bot, ana = await allowed_in_group(start)
    await bot.crash()
    assert await bot.person(BO, GROUP).use("ship", target="staging") == "shipped"
    await refuse(bot.ana, await question(bot, bot.ana))
    assert "Nothing that you can" in await ana.say("/deny always")
    assert "before I ship to staging" in await bot.person(OWNER, GROUP).say("/deny always")
    await question(bot, ana)


async def test_always_is_refused_to_a_member_and_for_a_call_that_does_not_offer_it(start):
    bot = await start(ops())
    asked = await question(bot, bot.ana)
    assert "Only an owner" in await bot.ana.press(asked, ALWAYS)
    await refuse(bot.ana, asked)
    assert "always" not in (await question(bot, bot.bo, "prod")).text
    assert "only be approved once" in await bot.owner.say("/approve always")


async def test_a_members_always_covers_only_their_own_calls(start):
    bot, ana = await allowed_in_group(start, "confirm", by=ANA)
    assert await ana.use("ship", target="staging") == "shipped"
    await question(bot, bot.person(BO, GROUP))


async def test_after_outside_content_the_person_who_asked_must_still_agree(start):
    bot, ana = await allowed_in_group(start)
    await ana.use("browse")
    asked = await question(bot, ana)
    assert "outside text" in asked.text and "always" not in asked.text
    assert "Approved" in await ana.press(asked, "Approve")


@pytest.mark.parametrize(("level", "said"), [("deny", "do not allow"), ("approve", "an owner's approval")])
async def test_always_loosens_no_rule(start, level, said):
    bot, ana = await allowed_in_group(start)
    await bot.restart(gate=[{"tool": "ship", "level": level}])
    bot.model.script(call("ship", target="staging"), lambda seen: seen.results[0])
    ana.sent.clear()
    await ana.send("Ship it")
    assert "always" not in (await ana.expect(said)).text


@pytest.mark.parametrize(
    "commands", [[f"/revoke test:{GROUP}", f"/allow test:{GROUP}"], [f"/deny always test:{GROUP}"]]
)
async def test_an_owner_ends_it_from_their_own_chat(start, commands):
    bot, ana = await allowed_in_group(start)
    assert "Nothing that you can" in await bot.ana.say(f"/deny always test:{GROUP}")
    for typed in commands:
        await bot.owner.say(typed)
    await question(bot, ana)
