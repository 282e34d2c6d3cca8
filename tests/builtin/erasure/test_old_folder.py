"""What was stored before provenance was recorded is erased as exactly as what is stored now.

`write_old_folder.py` shows what is in the folder.
"""

import tarfile

import pytest

from bot.core.adapter import RetryLater
from bot.store import projection
from bot.testing import ANA, BO, GROUP, OWNER, Scenario
from tests.builtin.erasure.test_forget import contents, files_with, key_of
from tests.builtin.erasure.write_old_folder import ARCHIVE, CONFIG


@pytest.fixture
async def bot(tmp_path, start, monkeypatch):
    async def refuse(address, part):
        if address == f"test:{OWNER}":
            raise RetryLater("down")

    async def start_with_the_owner_away(scenario):
        scenario.platform.on_send = refuse
        return await usual(scenario)

    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    usual = Scenario.start
    monkeypatch.setattr(Scenario, "start", start_with_the_owner_away)
    bot = await start(**CONFIG)
    bot.ids = iter(range(1000, 2000))  # the lower ones would be dropped as delivered before
    return bot


async def forget(person, text, gone):
    bot = person.scenario
    assert files_with(bot, gone)
    assert "Erased" in await person.say(f"/forget {key_of(bot, text)}")
    assert not files_with(bot, gone)


async def test_a_message_is_cut_out_of_anothers_recall_and_quote(bot):
    await forget(bot.person(ANA, GROUP), "The dentist is", gone="Okafor")
    [(recalled,)] = bot.sql("SELECT content FROM events WHERE speaker = 'recall'")
    assert "closes at five" in recalled and {"It is set.", "Where is that?"} <= set(contents(bot))
    assert "Pills" in await bot.person(BO, GROUP).say("/reminders")


@pytest.mark.parametrize(
    ("text", "gone"),
    [
        ("My PIN", "pin7731"),
        ("pollen", "hayfever"),
        ("Keep this", "scan4410"),
        ("job9902", "job9902"),
        ("present", "gift5120"),
    ],
    ids=["card", "memory search", "file", "job", "reminder"],
)
async def test_each_message_takes_its_own_copies_and_no_others(bot, text, gone):
    await forget(bot.ana, text, gone)
    assert all(files_with(bot, kept) for kept in {"pin7731", "hayfever", "scan4410", "job9902", "gift5120"} - {gone})


async def test_a_request_for_approval_that_was_on_its_way(bot):
    await bot.bo.expect("approval")
    await forget(bot.bo, "my plan", gone="plan8843")


async def test_old_results_from_outside_are_marked(bot):
    assert bot.sql("SELECT speaker FROM events WHERE json_extract(details, '$.outside')") == [("web_search",)]
    [(here,)] = bot.sql("SELECT id FROM conversations WHERE address = ?", bot.ana.address)
    assert any(entry.outside for entry in await bot.host.store.read(projection.load, here))
