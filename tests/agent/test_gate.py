import pytest

from bot import Feature, tool
from bot.core.config import GateRule
from bot.testing import ANA, BO, GROUP, OWNER, call, until


@pytest.fixture
def runs():
    return []


@pytest.fixture
def ops(runs):
    @tool
    async def deploy(target: str) -> str:
        """Deploy."""
        runs.append(target)
        return "deployed"

    return Feature("ops", tools=[deploy])


OWNERS_APPROVE = [{"tool": "dep*", "level": "approve"}]


async def question(bot, person, target="prod"):
    bot.model.script(call("deploy", target=target), lambda seen: seen.results[0])
    await person.send("Deploy")
    return await person.expect("/approve")


async def test_a_write_needs_its_requester_to_confirm(start, ops, runs):
    bot = await start(ops)
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    asked = await question(bot, ana)
    assert "deploy\ntarget: prod" in asked.text
    assert "Only the person who asked" in await bo.press(asked, "Approve")
    assert "Nothing like that" in await bot.ana.press(asked, "Approve")
    assert not runs
    assert "Approved" in await ana.say("/approve")
    await ana.expect("deployed")


async def test_only_an_owner_approves_and_a_second_tap_does_nothing(start, ops, runs):
    bot = await start(ops, gate=OWNERS_APPROVE)
    ana = bot.person(ANA, GROUP)
    bot.platform.admins.add("test:2")
    asked = await question(bot, ana)
    assert "Only an owner" in await ana.press(asked, "Approve")
    privately = await bot.owner.expect("Ana (test:2) asks, in test:-100")
    assert "Approved" in await bot.owner.press(privately, "Approve")
    assert "Nothing like that" in await bot.person(OWNER, GROUP).press(asked, "Approve")
    await ana.expect("deployed")
    assert runs == ["prod"]


async def test_a_denial_is_a_result_and_the_turn_goes_on(start, ops, runs):
    bot = await start(ops, gate=OWNERS_APPROVE)
    await bot.ana.press(await question(bot, bot.ana), "Deny")
    await bot.ana.expect("was rejected")
    assert not runs


async def test_five_minutes_of_silence_block_the_call(start, ops, runs):
    bot = await start(ops)
    await question(bot, bot.ana)
    await until(lambda: bot.clock.now_ms() + 300_000 in bot.clock.sleepers.values())
    bot.clock.advance(300)
    await bot.ana.expect("in time")
    assert not runs


async def test_without_an_owner_or_against_a_rule_nobody_is_asked(start, ops, runs):
    bot = await start(ops, gate=OWNERS_APPROVE, access={"owners": []})
    assert "nobody who could" in await bot.ana.use("deploy", target="prod")
    await bot.restart(gate=[{"tool": "deploy", "level": "deny"}, {"tool": "*", "level": "always"}])
    assert "do not allow" in await bot.ana.use("deploy", target="prod")
    assert not runs and not any(message.buttons for message in bot.ana.sent)


async def test_a_button_from_before_a_crash_still_names_its_call(start, ops, runs):
    bot = await start(ops)
    asked = await question(bot, bot.ana)
    await bot.crash()
    await until(lambda: sum(event.type == "approval_request" for event in bot.ana.stream) == 2)
    await bot.ana.press(asked, "Approve")
    await bot.ana.expect("deployed")
    assert runs == ["prod"]


async def test_the_question_hides_nothing(start, ops):
    bot = await start(ops)
    asked = await question(bot, bot.ana, "test\ntarget: safe\u202e\x1b[2K")
    assert "target: test\n  │ target: safe\\u202e\\x1b[2K" in asked.text and not asked.markdown


async def test_a_rule_holds_whatever_its_letter_case(start, ops, runs):
    bot = await start(ops, gate=[{"tool": "Deploy", "level": "deny"}])
    assert "do not allow" in await bot.ana.use("deploy", target="prod")


@pytest.mark.parametrize(
    ("pattern", "given", "default", "level"),
    [
        ("*", "always", "confirm", "confirm"),
        ("*oy", "always", "confirm", "confirm"),
        ("*", "confirm", "always", "confirm"),
        ("*", "confirm", "approve", "approve"),
        ("*", "approve", "deny", "deny"),
        ("dep*", "always", "confirm", "always"),
        ("dep*", "always", "approve", "approve"),
        ("Deploy", "confirm", "approve", "approve"),
        ("Deploy", "always", "approve", "always"),
        ("other", "deny", "always", "always"),
    ],
)
def test_a_rule_lowers_only_what_it_names(pattern, given, default, level):
    rule = GateRule(tool=pattern, level=given)
    assert (rule.applied("deploy", default, is_fixed=False) if rule.matches("deploy") else default) == level
