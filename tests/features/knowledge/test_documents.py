import asyncio
import json
import random
import sqlite3
from contextlib import closing

import pytest

from bot import Adapter, Attachment, CardloopError
from bot.features.knowledge import passages, reader, store
from bot.kit.tokens import estimate
from bot.store import backup
from bot.testing import ANA, BO, GROUP, STRANGER, call, until
from tests.support.disk import files_with
from tests.support.documents import count_conversions, locked_pdf, pdf, workbook

FILLER = "The river runs past the old mill and on to the sea.\n" * 60
LEAVE = "Parental leave lasts nineteen weeks at Quillfeather."
HANDBOOK = f"{FILLER}{LEAVE}\n{FILLER}Good morning is how we greet.\n差旅报销必须在十个工作日内提交。\n".encode()


class Files(dict):
    """What the platform has, by name."""

    def __init__(self):
        self.fetched = []

    async def post(self, person, name, data, text="", **fields):
        self[name] = data
        fields.setdefault("addressed", not person.group)
        await person.send(text or "Here", attachments=[Attachment(kind="file", name=name, ref=name)], **fields)
        await person.scenario.settled()
        [(key,)] = person.scenario.sql("SELECT max(key) FROM events WHERE instr(details, ?)", f'"ref":"{name}"')
        return f"{key:x}"


@pytest.fixture
def files(monkeypatch):
    files = Files()

    async def fetch(self, attachment):
        files.fetched.append(attachment.ref)
        if isinstance(data := files[attachment.ref], Exception):
            raise data
        return await data if isinstance(data, asyncio.Future) else data

    monkeypatch.setattr(Adapter, "fetch", fetch)
    return files


async def found(person, **arguments):
    return [entry for entry in json.loads(await person.use("recall", **arguments))["entries"] if "name" in entry]


async def test_an_overheard_document_is_cited_by_name_and_page_in_its_chat_alone(bot, files):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await files.post(bo, "staff.pdf", pdf("Welcome to the firm", LEAVE, "Parking is free"))
    await files.post(bo, "song.mp3", b"not for reading")
    await files.post(bo, "stock.xlsx", workbook(Shed=[["Part", "Price"], *([f"bolt{n}", n] for n in range(300))]))
    [entry] = await found(ana, queries=["maternity", "parental leave"])
    assert (entry["name"], entry["at"], entry["speaker"], entry["content"]) == ("staff.pdf", "Page 2", "Bo", LEAVE)
    assert [each["content"] for each in await found(ana, items=[entry["next"]])] == ["Parking is free"]
    row = (await found(ana, query="bolt250"))[0]
    assert row["at"] == "Sheet 1: Shed" and row["content"].startswith("| Part | Price |")
    assert f"staff.pdf, Page 2: {LEAVE}" in await ana.say("/recall parental leave")
    assert sorted(files.fetched) == ["staff.pdf", "stock.xlsx"]

    assert not await found(ana, query="parental leave", until="2020-01-01")
    assert not await found(bot.ana, query="parental leave", groups=True)
    assert not await found(bot.ana, items=[entry["next"]], groups=True)
    assert not any(name.startswith("knowledge/") for name in await ana.export())
    assert LEAVE.encode() in (await bo.export())[f"knowledge/{entry['key']}.txt"]


async def test_a_sent_file_is_fetched_and_converted_once_and_answers_its_own_caption(bot, files, monkeypatch):
    conversions = count_conversions(monkeypatch)
    monkeypatch.setattr("bot.features.knowledge.NOTE_WAITS_SECONDS", 90)
    await files.post(bot.ana, "staff.pdf", pdf("Welcome", LEAVE), "How long is parental leave?")
    assert f"staff.pdf, Page 2: {LEAVE}" in bot.model.last.last
    [path] = bot.database.parent.rglob("*staff.pdf")
    assert LEAVE in await bot.ana.use("read_file", path=f"received/{path.name}")
    await bot.crash()
    assert await found(bot.ana, query="parental leave")
    assert (files.fetched, len(conversions)) == (["staff.pdf"], 1)
    assert not bot.sql("SELECT 1 FROM events WHERE json_extract(details, '$.outside')")


async def test_only_a_question_that_a_document_answers_gets_a_passage_unasked(bot, files):
    await files.post(bot.ana, "handbook.txt", HANDBOOK)
    for text, expected in [
        ("How many weeks of parental leave do I get?", LEAVE),
        ("My wife is due in spring, so I plan ahead. How long is parental leave?", LEAVE),
        ("Do you like rivers?", None),
        ("差旅报销要多久提交？", "十个工作日"),
        ("Good morning! How are you?", None),
        ("What is the longest river in Mongolia?", None),
        ("I have to leave early", None),
        ("今天工作累死了", None),
    ]:
        await bot.ana.say(text)
        note = bot.model.last.last.partition("[note]")[2]
        assert (expected in note and "handbook.txt, Line" in note and estimate(note) <= 305) if expected else not note
    assert LEAVE not in bot.model.last.prompt


@pytest.mark.parametrize("how", ["key", "all", "expiry"])
async def test_a_document_goes_with_its_message(bot, files, how):
    ana = bot.person(ANA, GROUP)
    key = await files.post(ana, "handbook.txt", HANDBOOK)
    if how != "expiry":
        await ana.say("My parental duties begin in June")
        bot.model.script(call("recall", query="parental leave"), f"It says: {LEAVE}", LEAVE)
        await ana.say("Look it up")
        await ana.say("/new")
        await ana.say("How long does parental leave last?")
    await until(lambda: bot.sql("SELECT 1 FROM documents"))
    (folder := bot.database.parent / backup.FOLDER).mkdir(exist_ok=True)
    backup.copy(bot.database, folder / "copy.db")
    if how == "expiry":
        bot.clock.advance(3 * 86_400)
        await bot.restart(agents={"main": {"memory": {"lifecycle": {"global_ttl_days": 2}}}})
        await until(lambda: not bot.sql("SELECT 1 FROM events") and not files_with(bot, "uillfeath"))
    else:
        await bot.person(1, GROUP).say(f"/forget {key}" if how == "key" else "/forget all confirm")
    assert not [files_with(bot, word) for word in ("uillfeath", "nineteen", "old mill") if files_with(bot, word)]
    assert bool(files_with(bot, "parental duties")) == (how == "key")
    assert not await found(ana, query="parental leave")


async def test_reading_survives_a_kill_and_stops_at_an_erasure(bot, files, monkeypatch):
    ana, loop = bot.person(ANA, GROUP), asyncio.get_running_loop()
    with monkeypatch.context() as patch:
        patch.setattr(store, "finish", lambda *_: 1 / 0)
        await files.post(ana, "handbook.txt", HANDBOOK)
        await until(lambda: bot.sql("SELECT 1 FROM passage_terms"))
        await bot.kill()
    await bot.start()
    assert LEAVE in (await found(ana, query="parental leave"))[0]["content"]

    key = await files.post(ana, "late.txt", download := loop.create_future())
    await until(lambda: "late.txt" in files.fetched)
    await ana.say(f"/forget {key}")
    download.set_result(b"The vault opens with Zanzibar")
    assert not await found(ana, query="vault") and not files_with(bot, "anzibar")


async def test_what_cannot_be_read_is_explained_and_a_download_is_tried_again(start, files, monkeypatch):
    monkeypatch.setattr(reader, "MAX_GUEST_CHARACTERS", 1000)
    bot = await start(access={"policy": "open"})
    guest = bot.person(STRANGER, -7)
    await files.post(guest, "locked.pdf", locked_pdf())
    await files.post(guest, "long.txt", HANDBOOK)
    await files.post(guest, "away.txt", CardloopError("The server is down."))
    assert "/status says why" in await guest.use("recall", query="parental leave")
    status = await guest.say("/status")
    assert all(why in status for why in ("locked.pdf: The PDF is encrypted", "no room", "away.txt: The server"))
    files["away.txt"] = LEAVE.encode("utf-16")
    await bot.clock.run_until(lambda: bot.sql("SELECT 1 FROM documents WHERE passages"), step=30)
    assert (await found(guest, query="parental leave"))[0]["content"] == LEAVE


async def test_no_file_is_downloaded_where_none_are_kept_or_from_before_an_upgrade(start, files):
    bot = await start(agents={"main": {"workspace": {"enabled": False}}})
    ana = bot.person(ANA, GROUP)
    await files.post(ana, "handbook.txt", HANDBOOK)
    assert not await found(ana, query="parental leave")
    await bot.stop()
    with closing(sqlite3.connect(bot.database)) as db:
        db.executescript(
            """DROP TABLE documents; DROP TABLE passages; DROP TABLE passage_terms;
               DELETE FROM feature_versions WHERE feature = 'knowledge'"""
        )
    await bot.restart(agents={"main": {"workspace": {"enabled": True}}})
    assert not await found(ana, query="parental leave") and not files.fetched


@pytest.mark.parametrize("seed", range(5))
def test_passages_are_small_lose_no_word_and_start_on_the_line_that_they_name(seed):
    rng = random.Random(seed)
    gaps = [" ", " ", " ", ". ", "\n", "\n\n\n", "。", "，" + "字" * 150 + " ", " " * 200, " " + "-" * 300 + " "]
    text = "".join(f"w{number}x{rng.choice(gaps)}" for number in range(400))
    cuts, lines = list(passages.of_text("a.txt", text)), text.split("\n")
    assert "".join(passages.pieces(text)) == text
    assert {term for term, _ in passages.postings(cuts)} >= {f"w{number}x" for number in range(400)}
    for cut in cuts:
        assert estimate(cut.text) <= passages.PASSAGE_TOKENS + 10
        assert cut.text.partition("\n")[0] in lines[int(cut.place.removeprefix("Line ")) - 1]


async def test_a_passage_is_outside_content_unless_the_asker_has_just_sent_it(bot, files):
    ana, bo, owner = bot.person(ANA, GROUP), bot.person(BO, GROUP), bot.person(1, GROUP)

    async def is_outside_for(person):
        await person.say("How long is parental leave?")
        assert LEAVE in bot.model.last.last
        return await bot.host.has_outside_content(await bot.host.context(1, person.sender))

    await files.post(bo, "handbook.txt", HANDBOOK)
    assert not await is_outside_for(bo)
    assert await is_outside_for(ana)
    await owner.say("/new")
    assert await is_outside_for(bo)


async def test_slow_downloads_hold_up_no_other_chats_documents(start, files):
    bot = await start(access={"policy": "open"})
    for number in range(1, 4):
        await files.post(bot.person(BO, -number), f"slow{number}.txt", asyncio.get_running_loop().create_future())
    await files.post(bot.ana, "handbook.txt", HANDBOOK)
    assert await found(bot.ana, query="parental leave")
