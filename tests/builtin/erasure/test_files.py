"""/forget takes out of files what the message's turns wrote or copied there, and leaves the rest as it was."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from bot.core.chat import Attachment
from bot.features.workspace import changes, lines
from bot.store import schema
from bot.testing import call, until
from tests.builtin.erasure.test_forget import contents, files_with, key_of
from tests.features.tasks.shell import run, workspace

CONTACTS = "Dentist Okafor 555 0101 paid 1200\nPlumber Reyes 555 0199\nRent 1200\n"
LETTER = "Account zq88231x\n" + "".join(f"filler text {number}\n" for number in range(400))


@pytest.fixture
async def bot(start):
    return await start(gate=[{"tool": "exec", "level": "always"}])


@pytest.fixture
async def folder(bot):
    (folder := workspace(bot)).mkdir(parents=True)
    return folder


async def forget(bot, text):
    reply = await bot.ana.say(f"/forget {key_of(bot, text)}")
    assert "Erased" in reply
    return reply


async def ask(bot, message, tool, answer="Done", **arguments):
    bot.model.script(call(tool, **arguments), answer)
    await bot.ana.say(message)


async def attach(bot, data=LETTER):
    async def fetch(attachment):
        return data.encode()

    bot.host.adapters["test"].fetch = fetch
    await bot.ana.say("Keep this one", attachments=[Attachment(kind="file", name="letter.txt", ref="ref")])
    return re.findall(r"received/\S+txt", bot.model.last.last)[-1]


@pytest.mark.parametrize(
    ("edit", "rest"),
    [
        ({"content": f"{CONTACTS}Okafor 1200\n"}, f"{CONTACTS}[erased]\n"),
        ({"action": "append", "content": "Rent 1200\n"}, f"{CONTACTS}Rent [erased]\n"),
        ({"action": "insert", "start_line": 1, "content": "Okafor 1200"}, f"[erased]\n{CONTACTS}"),
        (
            {"action": "replace_text", "old_text": "paid 1200", "new_text": "paid 1200, due 1200"},
            CONTACTS.replace("paid 1200", "paid 1200, due [erased]"),
        ),
        ({"content": CONTACTS.replace(" ", " | ")}, CONTACTS.replace(" ", " | ")),
    ],
    ids=["rewritten", "same line again", "inserted", "within a line", "reformatted"],
)
async def test_what_a_file_held_before_stays(bot, folder, edit, rest):
    (folder / "contacts.txt").write_text(CONTACTS)
    await ask(bot, "Add that I owe Okafor 1200", "write_file", path="./contacts.txt", **edit)
    await forget(bot, "Add that")
    assert (folder / "contacts.txt").read_text() == rest


async def test_each_turn_loses_its_own_part_after_a_restart_and_an_edit_by_hand(bot, folder):
    for word in "lupus", "gout":
        await ask(bot, f"Note {word}", "write_file", path="a.txt", action="append", content=f"  Has {word}\r\n")
        await bot.ana.say("/new")
    (file := folder / "a.txt").write_bytes(b"caf\xe9 gout\r\n" + file.read_bytes())
    await bot.restart()
    await forget(bot, "Note gout")
    assert file.read_bytes() == b"caf\xe9 gout\r\n  Has lupus\r\n  Has [erased]\r\n"
    await forget(bot, "Note lupus")
    assert file.read_bytes() == b"caf\xe9 gout\r\n  Has [erased]\r\n  Has [erased]\r\n"


@pytest.mark.parametrize("other", ["old/notes.txt", "old/new-notes.txt", "notes.txt"])
async def test_a_file_with_a_like_name_is_not_touched(bot, folder, other):
    (folder / "old").mkdir()
    (folder / other).write_text("Owe Okafor 1200\n")
    await ask(bot, "Note that I owe Okafor 1200", "write_file", path="new-notes.txt", content="Owe Okafor 1200\n")
    assert "⚠️" not in await forget(bot, "Note that")
    assert (folder / other).read_text() == "Owe Okafor 1200\n"
    assert "Okafor" not in (folder / "new-notes.txt").read_text()


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read_file", {"path": "/workspace/health.txt"}),
        ("read_head", {"path": "health.txt"}),
        ("read_tail", {"path": "health.txt"}),
        ("workspace", {"action": "read", "path": "health.txt"}),
        ("grep", {"pattern": "Ana"}),
        ("exec", {"command": "cat h*"}),
    ],
)
@pytest.mark.parametrize("own_turn", [True, False])
async def test_a_later_read_of_a_written_file_goes(bot, tool, arguments, own_turn):
    if not own_turn:
        await bot.ana.say("I have lupus in both kidneys")
    message = "Note down that I have lupus in both kidneys" if own_turn else "Note it down"
    await ask(bot, message, "write_file", path="health.txt", content="Ana has lupus in both kidneys\n")
    await bot.ana.say("/new")
    await ask(bot, "What is in the file?", tool, "The file says you have lupus.", **arguments)
    await forget(bot, "I have lupus")
    assert not files_with(bot, "lupus")


async def test_a_read_of_other_lines_stays(bot, folder):
    (folder / "contacts.txt").write_text(CONTACTS)
    await ask(bot, "Add lupus", "write_file", path="contacts.txt", action="append", content="lupus\n")
    results = [await bot.ana.use("grep", pattern="Reyes"), await bot.ana.use("read_head", path="contacts.txt", lines=3)]
    await forget(bot, "Add lupus")
    assert set(results) <= set(contents(bot))


async def test_a_search_cites_the_files_that_it_shows_and_not_those_that_its_lines_name(bot, folder):
    path = await attach(bot)
    (folder / "index.txt").write_text(f"See {path}\n")
    await bot.ana.use("grep", pattern="See")
    assert "filler text 7" in await bot.ana.use("grep", pattern="text 7$")
    cited = bot.sql("SELECT json_array_length(details, '$.sources') FROM events WHERE speaker = 'grep' ORDER BY key")
    assert cited == [(None,), (1,)]
    await forget(bot, "Keep this")
    assert not files_with(bot, "filler text")


@pytest.mark.parametrize("data", [LETTER, f"\0{LETTER}"], ids=["text", "binary"])
@pytest.mark.parametrize(
    "command", ["cp received/* copy", "mkdir a; mv received/* a/b", "cp received/* a; cp a b; rm a", "ln received/* a"]
)
async def test_copies_of_an_attachment_go_with_it(bot, folder, command, data):
    await attach(bot, data)
    await run(bot.ana, command)
    assert "Copies of those files: 1" in await forget(bot, "Keep this")
    assert not files_with(bot, "zq88231x") and not [file for file in folder.rglob("*") if file.is_file()]


async def test_a_file_that_was_there_before_an_identical_attachment_stays(bot, folder):
    (folder / "report.txt").write_text(LETTER)
    await attach(bot)
    await run(bot.ana, "touch report.txt")
    await forget(bot, "Keep this")
    assert (folder / "report.txt").read_text() == LETTER


async def test_lines_that_a_job_copied_from_an_attachment_go(bot, folder):
    await attach(bot)
    await run(bot.ana, "echo Mine > part.txt; head -2 received/* >> part.txt")
    await forget(bot, "Keep this")
    assert (folder / "part.txt").read_text() == "Mine\n[erased]\n"


@pytest.mark.parametrize("command", ["cd received; cat *letter.txt | head -1", "cd received; cat *"])
async def test_a_later_jobs_output_of_an_attachment_goes(bot, command):
    await attach(bot)
    await run(bot.ana, command)
    await forget(bot, "Keep this")
    assert not files_with(bot, "zq88231x") + files_with(bot, "filler text")


async def test_a_file_made_from_an_attachment_in_another_form_is_named(bot, folder):
    await run(bot.ana, f"gzip < {await attach(bot)} > packed.gz")
    assert "(1): packed.gz" in await forget(bot, "Keep this") and (folder / "packed.gz").exists()


@pytest.mark.parametrize("then", ["true", "mv a.txt b.txt", "cp a.txt b.txt", "sort a.txt > b.txt; echo more >> a.txt"])
async def test_what_a_command_wrote_is_followed(bot, then):
    await ask(bot, "Save pw99812x", "exec", command="echo pw99812x > a.txt")
    await bot.ana.say("/new")
    await run(bot.ana, then)
    assert "⚠️" not in await forget(bot, "Save pw")
    assert not files_with(bot, "pw99812x")


async def test_a_job_that_the_erasure_ends_has_its_files_cut(bot, folder):
    bot.model.script(call("exec", command="echo pw99812x > a.txt; sleep 60"))
    await bot.ana.send("Save pw99812x")
    await until(lambda: (folder / "a.txt").exists() and (folder / "a.txt").read_text())
    assert "ended: 1" in await forget(bot, "Save pw")
    assert not files_with(bot, "pw99812x")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"printf '%s' '{CONTACTS}Okafor 1200\n' > contacts.txt", "contacts.txt"),
        ("sort contacts.txt > sorted.txt; rm contacts.txt", "sorted.txt"),
    ],
)
async def test_a_file_whose_parts_cannot_be_told_apart_is_named_and_kept(bot, folder, command, name):
    (folder / "contacts.txt").write_text(CONTACTS)
    await ask(bot, "I owe Okafor 1200", "exec", command=command)
    before = (folder / name).read_text()
    assert f"(1): {name}" in await forget(bot, "I owe")
    assert (folder / name).read_text() == before


async def test_a_job_opens_only_the_files_that_it_changed(bot, folder, monkeypatch):
    for number in range(50):
        (folder / f"{number}.txt").write_text("Some text\n")
    opened, read = [], lines.read
    monkeypatch.setattr(lines, "read", lambda workspace, path: opened.append(path) or read(workspace, path))
    await run(bot.ana, "echo new > new.txt")
    assert opened == ["new.txt"]
    monkeypatch.setattr(changes, "MAX_OPENED", 3)
    await ask(bot, "Save pw99812x", "exec", command="for f in ?.txt; do echo pw99812x > copy-$f; done")
    assert len(opened) == 4
    assert "(7): copy-" in await forget(bot, "Save pw")


@pytest.mark.parametrize(
    ("name", "content", "is_sent"), [("a.txt", "lupus", False), ("cardloop-export-1", "Tea", True)]
)
async def test_an_unsent_file_goes_by_what_it_holds_and_not_by_its_name(bot, folder, name, content, is_sent):
    await ask(bot, "I have lupus", "write_file", path="a.txt", content="lupus")
    (folder / name).write_text(content)
    await bot.ana.use("send_file", path=name)
    [message] = [sent for sent in bot.ana.sent if sent.file]
    bot.sql(
        "INSERT INTO outbox (conversation_id, time, status, message, file_name, file) VALUES (1, ?, 'failed', ?, ?, ?)",
        *(bot.clock.now_ms(), message.model_dump_json(exclude={"file"}), name, content.encode()),
    )
    await forget(bot, "I have lupus")
    assert bool(bot.sql("SELECT 1 FROM outbox WHERE file_name = ?", name)) == is_sent


async def test_forgetting_everything_leaves_no_record_of_files(bot):
    await ask(bot, "Note it", "write_file", path="a.txt", content="Some text\n")
    assert bot.sql("SELECT 1 FROM file_lines")
    await bot.ana.say("/forget all confirm")
    assert not bot.sql("SELECT 1 FROM files UNION SELECT 1 FROM file_lines")


async def test_a_file_from_before_files_had_records_is_named_and_its_reads_go(bot, folder):
    await ask(bot, "I have lupus", "write_file", path="./health.txt", content="Ana has lupus\n")
    await bot.ana.say("/new")
    with closing(sqlite3.connect(bot.database, isolation_level=None)) as db:
        db.executescript(
            "DROP TABLE files; DROP TABLE file_lines; DELETE FROM feature_versions WHERE feature = 'workspace'"
        )
        query = "INSERT INTO outbox (conversation_id, time, status, message, file_name) VALUES (1, ?, 'failed', ?, ?)"
        db.execute(query, (bot.clock.now_ms(), json.dumps({"text": ""}), "cardloop-export-1.zip"))
        db.executescript(schema.migrations()[13])
    await bot.restart()
    await bot.ana.use("read_file", path="health.txt")
    assert "(1): health.txt" in await forget(bot, "I have lupus")
    assert files_with(bot, "lupus") == ["health.txt"] and not bot.sql("SELECT 1 FROM outbox WHERE status = 'failed'")


async def test_what_a_killed_write_left_goes_too(bot, folder):
    await bot.ana.say("My account is zq88231x")
    (folder / "notes").mkdir()
    (folder / "notes" / f".{'a0' * 16}.part").write_text("My account is zq88")
    (kept := folder / "film.part").write_text("Mine")
    await forget(bot, "My account is zq88231x")
    assert not list((folder / "notes").iterdir()) and kept.exists()
