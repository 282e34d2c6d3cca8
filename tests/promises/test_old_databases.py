"""What each release stored opens whole. `write_folder.py` shows what is in the files."""

import gzip
import re
import sqlite3
import tarfile
from contextlib import closing

import pytest

from bot.store import backup
from bot.testing import ANA, STRANGER
from tests.promises.write_folder import CONFIG, ELSEWHERE, FOLDER

EVENTS = "SELECT key, conversation_id, type, time, sender, content FROM events"
DAY = 86_400
DATA_FOLDERS = sorted({"2026-12.data.tar.gz", *(file.name for file in FOLDER.glob("*.data.tar.gz"))})


@pytest.fixture(params=["0.1.0.db.gz", *DATA_FOLDERS])
def stored_events(request, tmp_path):
    (database := tmp_path / "data" / "cardloop.db").parent.mkdir()
    if request.param in DATA_FOLDERS:
        with tarfile.open(FOLDER / request.param) as packed:
            packed.extractall(tmp_path, filter="data")
    else:
        database.write_bytes(gzip.decompress((FOLDER / request.param).read_bytes()))
    with closing(sqlite3.connect(database)) as db:
        return set(db.execute(EVENTS))


@pytest.fixture
async def bot(stored_events, start):
    bot = await start(access=CONFIG["access"])
    bot.ids = iter(range(1000, 2000))  # the lower ones would be dropped as delivered before
    await bot.settled()
    return bot


async def test_history_context_and_search(bot, stored_events):
    assert stored_events and stored_events <= set(bot.sql(EVENTS)) and not backup.damage(bot.database)
    await bot.ana.say("Where were we?")
    seen = bot.model.last
    assert [text for text in ("<archive>", "ferry to Naxos", "Kalliste") if text not in seen.prompt] == []
    assert "07:25" in await bot.ana.say("/recall ferry") and "蓝色抽屉" in await bot.ana.say("/recall 护照")
    await bot.person(ANA, -200).say("When do we meet?")
    assert "We meet on Friday" in bot.model.last.prompt and "Naxos" not in bot.model.last.prompt


@pytest.mark.parametrize("stored_events", ["0.1.0.db.gz"], indirect=True)
async def test_old_turns_of_the_model_lose_their_labels_and_old_inputs_get_headings(bot):
    await bot.ana.say("Where were we?")
    own = [message["content"] or "" for message in bot.model.last.messages if message["role"] in ("assistant", "tool")]
    assert own and not any(text.startswith("[evt_") for text in own)
    inputs = bot.sql("SELECT heading, text, content FROM projection JOIN events USING (key) WHERE role = 'user'")
    assert all(re.fullmatch(r"\[evt_\w+\|[^|]{27}\|from .+\]", heading) for heading, *_ in inputs)
    assert len(inputs) > 3 and all(text.endswith(content) and "evt_" not in text for _, text, content in inputs)


async def test_people_and_their_choices(bot):
    await bot.ana.say("Hello")
    prompt = bot.model.last.prompt
    assert "Eats no meat" in prompt and "no preamble" in prompt
    assert "Europe/Berlin" in await bot.ana.say("/timezone")
    skills = await bot.ana.say("/skills")
    assert "⬜ translate" in skills and "📌 deploy-watch" in skills
    await bot.owner.say("/skills drafts")
    await bot.owner.expect("Roll the shirts")
    assert "角色" in await bot.bo.say("/whoami") and "member" in await bot.person(STRANGER).say("/whoami")
    assert "Eats no meat" in await bot.bot.conversation(ELSEWHERE).ask("/memory")
    assert bot.sql("SELECT sum(calls) >= 10 FROM usage") == [(1,)]


async def test_reminders_and_tasks(bot):
    assert "echo build-ok" in await bot.ana.use("list_tasks")
    assert "BUILD-OK" in await bot.ana.use("recall", query="build ok")
    bot.clock.advance(3 * DAY + 60)
    await bot.ana.expect("renew the passport")
    await bot.ana.expect("water the plants")
    assert "water the plants" in await bot.ana.say("/reminders")


async def test_unfinished_work_goes_on(bot):
    assert bot.person(4).replies == ["Second half"] and len(bot.person(5).replies) == 2
    assert "Cut off in the middle" in bot.model.requests[0].last and "Waiting in the inbox" in bot.model.last.last
    assert "too large" in await bot.owner.say("/status")
    await bot.bo.say("I am back")
    await bot.bo.expect("Held for Bo")


@pytest.mark.parametrize("stored_events", DATA_FOLDERS, indirect=True)
async def test_receipts_documents_search_keys_instructions_and_watches(bot):
    owner = bot.owner
    assert 'read_file(path="forecast.txt") → done' in await owner.say("/why")
    assert "lease.pdf, Page 2: The notice period" in await owner.say("/recall notice period")
    assert "Bubbles" in await owner.say("/recall goldfish")
    assert "Calm" in await owner.use("read_file", path="forecast.txt") and "with a wave" in bot.model.last.prompt
    assert "cat forecast.txt" in await owner.say("/reminders")
