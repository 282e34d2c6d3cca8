from bot.core.chat import Input
from bot.testing import call

DRAFT = {"name": "Trips", "description": "Plan: trips", "body": "Take the train."}


async def test_the_creator_drafts_and_only_an_owner_installs(bot):
    bot.model.script(call("run_skill", name="skill-creator"), call("draft_skill", **DRAFT), "Have a look.")
    await bot.owner.say("Make a skill for trips")
    review = await bot.owner.expect("Take the train.")
    assert "Only an owner" in await bot.ana.press(review, "Accept")
    assert "no tool named" in await bot.ana.use("draft_skill", **DRAFT)
    assert not (bot.folder / "data/skills").exists()
    await bot.crash()
    assert await bot.owner.press(review, "Accept") == "Installed trips."
    assert await bot.ana.use("run_skill", name="trips") == "Take the train."


async def test_a_rewrite_shows_what_is_lost_and_never_overwrites_a_later_edit(start, install):
    file = install("trips") / "SKILL.md"
    bot = await start()
    await bot.owner.use("draft_skill", **DRAFT)
    review = await bot.owner.expect("-Body of trips.")
    install("trips", body="Edited by hand.")
    assert "has changed" in await bot.owner.press(review, "Accept")
    assert "Edited by hand." in file.read_text()
    assert "-Edited by hand." in await bot.owner.say("/skills drafts")
    await bot.owner.press(bot.owner.sent[-1], "Accept")
    assert "Take the train." in file.read_text()


async def test_an_invalid_draft_is_not_kept(bot, install):
    install("soup", root="data/skills/food")
    for change, why in [
        ({"description": " "}, "no description"),
        ({"name": "../"}, "no letters"),
        ({"name": "translate"}, "another name"),
        ({"name": "food"}, "folder of other skills"),
        ({"body": "a\u202eb"}, "invisible"),
    ]:
        assert why in await bot.owner.use("draft_skill", **DRAFT | change)
    assert "No draft" in await bot.owner.say("/skills drafts")


async def test_a_meditations_draft_waits_silently_and_is_erased_with_its_chat(bot):
    await bot.ana.say("Hi")
    [(chat,)] = bot.sql("SELECT id FROM conversations WHERE address = ?", bot.ana.address)
    bot.model.script(call("draft_skill", **DRAFT))
    reflect = Input(
        text="Reflect",
        time=bot.clock.now_ms(),
        source="meditation",
        answer="keep",
        idle_only=True,
        sender=bot.ana.sender,
    )
    await bot.host.wake(chat, reflect)
    await bot.settled()
    assert len(bot.ana.sent) == 1 and not (bot.folder / "data/skills").exists()
    assert "drafts waiting: 1" in await bot.owner.say("/status")
    assert "No draft" in await bot.person(1, -100).say("/skills drafts")
    await bot.ana.say("/forget all confirm")
    assert "No draft" in await bot.owner.say("/skills drafts")
