import contextlib
import io
import json
import random
import sqlite3
from datetime import UTC
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from bot.builtin.transfer import importing
from bot.builtin.transfer.reading import HistoryFile
from bot.builtin.transfer.records import Times
from bot.cli import main
from bot.core.errors import StoreError
from bot.testing import ANA

ROW = {"id": "m1", "time": "2024-05-31T18:30:00+08:00", "speaker": "Ana", "text": "Ferry at nine 渡轮"}
CHAT = {
    "name": "Trip",
    "id": 77,
    "messages": [
        {"id": 1, "type": "service", "date_unixtime": "1717151400", "action": "create_group", "text": ""},
        {
            "id": 2,
            "type": "message",
            "date": "2024-05-31T03:30:00",
            "date_unixtime": "1717151400",
            "from": "Ana",
            "from_id": "user2",
            "text": ["Book ", {"type": "text_link", "text": "this", "href": "https://example.com"}, "!"],
        },
        {"id": 3, "type": "message", "date": "2024-05-31T18:31:00", "from": None, "photo": "p.jpg", "text": ""},
    ],
}


def lines(*rows):
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


class Cli:
    def __init__(self, folder):
        self.folder = folder
        (folder / "cardloop.yaml").write_text("timezone: Asia/Shanghai\nagents: {main: {memory: {path: home}}}")

    def run(self, name, *arguments, to="telegram:2"):
        options = ["--config", str(self.folder / "cardloop.yaml"), "--conversation", to]
        return CliRunner().invoke(main, [name, *options, *arguments], catch_exceptions=False)

    def load(self, content, *options, **where):
        (file := self.folder / "history").write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.run("import", str(file), *options, **where)

    def export(self, **where):
        return [json.loads(line) for line in self.run("export", **where).stdout_bytes.splitlines()]

    def count(self, table):
        with contextlib.closing(sqlite3.connect(self.folder / "data" / "cardloop.db")) as db:
            return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        lines(ROW),
        "\ufeff\r\n" + lines(ROW).replace("\n", "\r\n \r\n"),
        lines(ROW).encode("utf-16"),
        lines({f"{name.title()} ": value for name, value in ROW.items()}),
        json.dumps([ROW], indent=2).encode("utf-16"),
        lines(ROW, ROW),
        *(
            lines(ROW | {"time": time})
            for time in (
                "2024-05-31 18:30",
                "2024-05-31T10:30:00Z",
                "2024/5/31 18:30",
                "31.05.2024 18:30",
                "5/31/2024 6:30 PM",
                "Fri, 31 May 2024 10:30:00 GMT",
                "May 31, 2024 12:30 GMT+2",
                "2024年5月31日 下午6:30",
                1717151400,
                "1717151400000",
            )
        ),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(cli, content):
    assert cli.load(content).exit_code == 0
    [event] = cli.export()
    assert event.items() >= (ROW | {"time": "2024-05-31T18:30:00.000+08:00", "namespace": "home"}).items()
    assert cli.count("projection") == 0


@pytest.mark.parametrize(
    ("bad", "why"),
    [
        (b"{oops", "not JSON"),
        (b"7", "not an object"),
        (b'{"time": "2024-05-31"}', '"text" is missing'),
        (b'{"time": "2024-05-31", "text": "caf\xe9"}', "not UTF-8"),
        (b'{"time": "01/02/2024", "text": "x"}', "--date-order"),
        (b'{"time": "May 2024", "text": "x"}', "lacks"),
        (b'{"time": "2024-05-31 10:00 CST", "text": "x"}', "offset"),
        (b'{"time": "2024-02-30", "text": "x"}', "not a time"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(cli, bad, why):
    result = cli.load(lines(*(ROW | {"id": n} for n in range(600))).encode() + bad)
    assert result.exit_code == 1 and "Line 601" in result.stderr and why in result.stderr
    assert cli.count("events") == cli.count("conversations") == 0


@pytest.mark.parametrize(("order", "day"), [("dmy", "2024-02-01"), ("mdy", "2024-01-02")])
def test_the_date_order_can_be_given(cli, order, day):
    cli.load(lines(ROW | {"time": "01/02/2024"}, ROW | {"time": "2025/03/04"}), "--date-order", order)
    assert [event["time"][:10] for event in cli.export()] == [day, "2025-03-04"]


def test_repeating_adds_nothing_and_the_same_id_loses_nothing(cli):
    twice = {"time": ROW["time"], "speaker": "Bo", "text": "ok"}
    for _ in range(2):
        cli.load(lines(ROW, twice, twice))
        cli.load(lines(ROW | {"text": "From another file"}))
    assert [event["text"] for event in cli.export()] == [ROW["text"], "ok", "ok", "From another file"]


@pytest.mark.parametrize("seed", range(3))
def test_an_interrupted_import_is_completed_by_repeating_it(cli, seed):
    chance = random.Random(seed)
    ours = {"type": "agent_output", "sender": "telegram:2", "namespace": "", "details": {}}
    turns = sorted(chance.randrange(1, 5) for _ in range(40))
    rows = [ROW | ours | {"id": None, "key": "f", "turn": str(n), "text": chance.choice("ab")} for n in turns]
    append_all, batches_left = importing.append_all, [None] * chance.randrange(1, 5)

    def until_the_disk_is_full(*arguments):
        if not batches_left:
            raise StoreError("The disk is full.")
        batches_left.pop()
        return append_all(*arguments)

    with patch.object(importing, "PAGE", 7):
        with patch.object(importing, "append_all", until_the_disk_is_full):
            assert cli.load(lines(*rows)).exit_code == 1
        assert cli.load(lines(*rows)).exit_code == 0
        stored = cli.export()
    assert [event["text"] for event in stored] == [row["text"] for row in rows]
    assert [event["turn"] for event in stored] == [stored[turns.index(turn)]["key"] for turn in turns]


def test_a_telegram_chat(cli):
    assert "Skipped 1" in cli.load(json.dumps(CHAT, indent=1).encode("utf-8-sig")).stdout
    link, photo = cli.export()
    assert (link["id"], link["sender"], link["text"]) == ("2", "telegram:2", "Book this (https://example.com)!")
    assert link["time"].startswith("2024-05-31T18:30")
    assert photo["details"] == {"attachments": [{"kind": "photo"}]}


def test_telegrams_checklists_buttons_titles_and_replies(cli):
    sample = Path(__file__).with_name("telegram-result.json").read_bytes()
    assert "Imported 5" in cli.load(sample).stdout
    _, reply, checklist, song, buttons = cli.export()
    assert reply["details"]["quote"] == "Who has the shed key?"
    assert checklist["text"] == "[checklist] Saturday\n- Buy compost\n- Mend the gate"
    assert song["text"] == "[audio] The Diggers - Rain Song"
    assert buttons["text"] == "[buttons] Seed order (https://example.com/seeds)"
    assert "Imported 0" in cli.load(sample).stdout


def chat_of(*messages):
    return json.dumps({"messages": [{"id": n, "date_unixtime": "1717151400"} | m for n, m in enumerate(messages, 1)]})


BOLD = ["Buy ", {"type": "bold", "text": "tea"}]


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"todo_list": {"title": BOLD, "answers": [{"text": BOLD}]}}, "[checklist] Buy tea\n- Buy tea"),
        ({"poll": {"question": BOLD, "answers": [{"text": BOLD}]}, "text": "Vote"}, "Vote\n[poll] Buy tea: Buy tea"),
        (
            {"text": BOLD, "inline_bot_buttons": [[{"text": "Yes", "dataBase64": "eQ", "data": ""}]]},
            "Buy tea\n[buttons] Yes",
        ),
        ({"rich_message": {"blocks": [{"items": [{"text": {"text": BOLD}}, {"text": "Go"}]}]}}, "Buy tea\nGo"),
        ({"invoice_information": '{"title": "Tea"}'}, "[invoice] Tea"),
        ({"text": "Odd", "todo_list": 1, "inline_bot_buttons": [3], "reply_to_message_id": {}}, "Odd"),
    ],
)
def test_the_words_of_other_telegram_messages(cli, fields, text):
    cli.load(chat_of(fields))
    assert [event["text"] for event in cli.export()] == [text]


def test_a_reply_quotes_only_a_message_of_its_own_chat_and_file(cli):
    reply = {"text": "Nice", "reply_to_message_id": 1}
    others = reply | {"reply_to_peer_id": "channel5"}, reply | {"reply_to_message_id": 99}
    cli.load(chat_of({"photo": "p.jpg", "text": "Shed"}, reply, *others))
    assert [event["details"].get("quote") for event in cli.export()] == [None, "[photo] Shed", None, None]


@pytest.mark.parametrize("author", [{"from_id": "user7"}, {"from": "Ana"}])
def test_a_message_that_was_stored_without_its_buttons_is_not_added_again(cli, author):
    cli.load(chat_of(author | {"text": "Order"}))
    again = cli.load(chat_of(author | {"text": "Order", "inline_bot_buttons": [[{"text": "Pay"}]]}))
    assert "Imported 0" in again.stdout


def test_a_telegram_export_that_is_cut_short(cli):
    assert "After message 2" in cli.load(json.dumps(CHAT)[:-30]).stderr
    assert cli.count("events") == 0


@pytest.mark.parametrize("choice", ["77", "trip"])
def test_a_whole_account_needs_a_chat_chosen(cli, choice):
    other = {"name": "Work", "id": 78, "messages": [CHAT["messages"][1] | {"text": "Private"}]}
    account = json.dumps({"about": "…", "chats": {"list": [other, CHAT, other]}})
    refusal = cli.load(account)
    assert refusal.exit_code == 1 and "--chat" in refusal.stderr and "77  Trip" in refusal.stderr
    cli.load(account, "--chat", choice)
    assert [event["id"] for event in cli.export()] == ["2", "3"]


def test_an_empty_file_and_an_unknown_conversation_are_errors(cli):
    assert "no messages" in cli.load("\n").stderr
    assert "no conversation" in cli.run("export").stderr


@pytest.mark.parametrize(
    "details", [{"calls": [{}]}, {"calls": [{"id": "c", "name": []}]}, {"source": 1}, {"metadata": 1}]
)
def test_details_that_recall_or_erasure_could_not_read_are_refused(cli, details):
    exported = ROW | {"key": "1a", "type": "thinking_plan", "turn": None, "sender": "", "namespace": "home"}
    refused = cli.load(lines(ROW, exported | {"details": details}))
    assert refused.exit_code and "Line 2" in refused.output and not cli.count("events")


async def test_forgetting_an_imported_message_takes_it_out_of_the_replies_that_quote_it(bot):
    pin = "The shed's code is 48151623"
    file = io.BytesIO(chat_of({"text": pin}, {"text": "Thanks", "reply_to_message_id": 1}).encode())
    history = HistoryFile(file, Times(UTC), bot.host.config.entry_agent.memory.path, "telegram")
    await importing.import_history(bot.host.store, f"test:{ANA}", "en", history.events(), lambda tally: None)
    [(key,)] = bot.sql("SELECT key FROM events WHERE content = ?", pin)
    assert bot.sql("SELECT content FROM events WHERE instr(details, '48151623')") == [("Thanks",)]
    await bot.ana.say(f"/forget {key:x}")
    assert not bot.sql("SELECT 1 FROM events WHERE instr(content || details, '48151623')")
