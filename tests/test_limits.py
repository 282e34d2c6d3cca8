"""docs/limits.md gives the code's numbers, and what goes past one is refused in words.

Limits that need a platform, a model's steps or a running job to reach are tried in those features' tests.
"""

import asyncio
import io
import json
import re
import subprocess
import sys
import tracemalloc
from datetime import UTC
from importlib import import_module
from pathlib import Path

import pytest
from PIL import Image

from adapters.telegram import rendering
from bot.builtin.transfer.reading import BadFile, HistoryFile
from bot.builtin.transfer.records import Times
from bot.features.data_query import DataSource
from bot.features.plugins import pdf_pages
from bot.kit.bounded_yaml import MAX_DEPTH, MAX_VALUES, PastLimit, load_as_text
from bot.loading import config_model
from bot.testing import until, workspace_in
from tests.adapters.web.support import start_web, web
from tests.reference import code_in
from tests.test_docs import rows

__all__ = ["start_web", "web"]

CARDLOOP = Path(sys.executable).with_name("cardloop")
UNITS = {"KiB": 2**10, "MiB": 2**20, "MB": 10**6, "": 1}
TABLE = {what: cells for _, (what, *cells) in rows("docs/limits.md", "What") if not what.startswith("**")}
# A row's numbers in order, as a module and its constants. A row with keys gives their defaults.
CONSTANTS = {
    "A message": "bot.runtime.intake MAX_MESSAGE_CHARACTERS",
    "A flood": "bot.runtime.intake FLOOD_MESSAGES",
    "An answer": "bot.runtime.delivery MAX_PARTS",
    "Input piped to `cardloop chat`": "adapters.terminal.launch MAX_INPUT_BYTES",
    "A reply to `/why`": ".why.wording MAX_CALLS MAX_SHOWN",
    "A ping": "bot.builtin.notify.pings MAX_CHARACTERS",
    "Wrong `/link` codes": "bot.builtin.link MAX_GUESSES",
    "Markdown in a Telegram answer": "adapters.telegram.rendering MAX_MARKS MAX_FORMULAS",
    "A request's body": "adapters.web.guard MAX_BODY_BYTES",
    "A file attached in the console": "bot.kit.web MAX_UPLOAD_BYTES, bot.builtin.sessions.chat_routes MAX_FILES",
    "A web chat's [posts](console.md#the-timeline)": "bot.builtin.sessions.posts MAX_POSTS",
    "Files that web chats keep for download": "bot.builtin.sessions.posts MAX_FILE_BYTES",
    "Open connections": "adapters.web.adapter MAX_CONNECTIONS",
    "`cardloop.yaml`": "bot.core.config_file MAX_BYTES",
    "YAML nesting": "bot.kit.bounded_yaml MAX_DEPTH",
    "YAML values": "bot.kit.bounded_yaml MAX_VALUES",
    "`SKILL.md`": ".skills.skill MAX_BYTES MAX_FRONTMATTER",
    "A skill to install": ".skills.installing MAX_SKILL_MB MAX_FILES",
    "A plugin's manifest": ".plugins.discovery MAX_MANIFEST_BYTES",
    "An imported message": "bot.builtin.transfer.reading MAX_LINE",
    "An imported message's search keys": "bot.builtin.search.keys MAX_CHARACTERS",
    "Nesting in an imported document": "bot.builtin.transfer.reading MAX_PATH",
    "A memory file": ".profile.markdown MAX_FILE_BYTES",
    "A data source": ".data_query.declared MAX_BYTES MAX_CELLS, .data_query FETCH_SECONDS",
    "A search query": ".recall.query MAX_QUERY",
    "A profile": ".profile.entries MAX_ENTRIES MAX_TEXT_LENGTH",
    "A chat's instructions, and those for every chat": ".instructions.changing MAX_CHARACTERS",
    "Waiting reminders": ".reminders.actions MAX_WAITING MAX_RUNNING_AGENT",
    "The shortest repeat": ".reminders.actions MIN_REPEAT_MINUTES MIN_AGENT_REPEAT_MINUTES",
    "A reminder": ".reminders.actions MAX_CHARACTERS MAX_YEARS",
    "Watches": ".watches.tools MAX_EACH MAX_IN_ALL",
    "The time between a watch's checks": ".watches.intervals MIN_MINUTES MAX_DAYS",
    "A watch's prompt, command or address": ".watches.tools MAX_CHARACTERS",
    "A watch's check": ".watches.sources MAX_SECONDS",
    "Checks that run at once": ".watches.checking MAX_AT_ONCE",
    "What a watch remembers": ".watches.changes MAX_KEPT MAX_ENTRIES",
    "A change that the model is shown": ".watches.changes MAX_SHOWN",
    "A command": ".tasks.tools MAX_COMMAND_BYTES",
    "A line typed into a job": ".tasks.shell MAX_INPUT_BYTES",
    "A request to a sub-agent": ".subagents.tools MAX_REQUEST",
    "One call of a sub-agent": "bot.agent.child MAX_DEPTH MAX_CHILDREN MAX_SECONDS MAX_TOKENS",
    "A file to edit or search": ".workspace.matcher MAX_FILE_BYTES",
    "A text file that is not UTF-8": ".workspace.reading MAX_RECODED_BYTES",
    "A document": "bot.kit.documents MAX_BYTES MAX_UNPACKED_BYTES, bot.kit.document_readers.__main__ MAX_PAGES",
    "Converting a document": "bot.kit.documents MAX_SECONDS MAX_MEMORY",
    "A document's text": "bot.kit.documents MAX_CHARACTERS",
    "Converted text in memory": "bot.kit.documents MAX_CACHED_CHARACTERS CACHED_SECONDS",
    "Documents in one search": ".workspace.documents SEARCH_SECONDS MAX_SEARCHED_CHARACTERS",
    "A chat's searchable documents": ".knowledge.reader MAX_DOCUMENTS MAX_CHARACTERS MAX_GUEST_CHARACTERS",
    "A search of groups": ".recall.groups MAX_GROUPS MAX_CHATS MAX_CONSIDERED SEARCH_SECONDS, "
    "bot.runtime.host MEMBER_CHECK_SECONDS",
    "A file to send": ".workspace.tools MAX_SENT_BYTES",
    "A path": ".workspace.folder MAX_PATH MAX_DEPTH",
    "One read": "bot.core.host MAX_RESULT_SHOWN, .workspace.tools MAX_LINES",
    "A listing": ".workspace.reading MAX_LISTED",
    "A regular expression": ".workspace.patterns MAX_PATTERN SECONDS, .workspace.matcher MAX_MEMORY",
    "An image": ".media.photos MAX_RECEIVED_BYTES MAX_BYTES",
    "Images in a turn": ".media.photos MAX_IMAGES MAX_TOTAL_BYTES",
    "A voice note": ".media.voice MAX_BYTES, .media.whisper MAX_MINUTES",
    "A plugin's output": "bot.kit.processes MAX_OUTPUT",
    "A plugin's input": ".plugins.calling MAX_ARGV_BYTES MAX_FILE_BYTES",
    "`pdf_split`": ".plugins.pdf_pages MAX_PAGES MAX_SIDE_PIXELS, .plugins.calling SPLIT_SECONDS",
    "An MCP server's tools": ".mcp.connection MAX_TOOLS",
    "A web page": ".web_tools.fetch MAX_BYTES",
    "Fetching a page": ".web_tools.fetch MAX_SECONDS MAX_REDIRECTS",
}


def in_the_code(what, keys):
    if what in CONSTANTS:
        for module, *names in map(str.split, CONSTANTS[what].split(",")):
            yield from ((name, getattr(import_module(module, "bot.features"), name)) for name in names)
        return
    for key in code_in(keys):
        value = config_model()(agents={"main": {}})
        for name in key.replace("agent.", "entry_agent.").split("."):
            value = getattr(value, name)
        yield key, value


@pytest.mark.parametrize("what", TABLE | CONSTANTS)
def test_the_table_gives_the_codes_numbers(what):
    limit, _, keys = TABLE[what]
    written = re.findall(r"(\d[\d,]*(?:\.\d+)?) ?(KiB|MiB|MB|)", limit)
    expected = [value << 20 if name.lower().endswith("_mb") else value for name, value in in_the_code(what, keys)]
    assert [float(number.replace(",", "")) * UNITS[unit] for number, unit in written] == expected != []


# Files

HUGE = object()
"""Stands for 2 GiB, which take no room on the disk and cannot be read whole under the cap."""
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))
BRACKETS = "a: " + "[" * 15_000
CONFIG, SKILL = "skills list --config", "skills check"
IMPORT, MERGE = "import --conversation test:1", "memory merge --conversation test:1"


def capped(folder, *arguments, stdin=subprocess.DEVNULL):
    command = ["sh", "-c", f'ulimit -d {256 << 10}; exec "$@"', "sh", CARDLOOP, *arguments]
    done = subprocess.run(command, cwd=folder, stdin=stdin, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w") as stream:
        stream.truncate(2**31) if content is HUGE else stream.write(content() if callable(content) else content)
    return file


def front(header):
    return f"---\ndescription: Cooks\n{header}\n---\nCook."


FILES = {
    "a huge configuration": (CONFIG, "a.yaml", HUGE, "larger than 1 MB"),
    "a deep configuration": (CONFIG, "a.yaml", "a: " + "[" * 1_000_000, "line 1: it is nested more than 32 deep"),
    "aliases in a configuration": (CONFIG, "a.yaml", LAUGHS, "more than 50,000 values"),
    "merges in a configuration": (CONFIG, "a.yaml", MERGES, "more than 50,000 values"),
    "a huge skill": (SKILL, "SKILL.md", HUGE, "larger than 1 MB"),
    "long frontmatter": (SKILL, "SKILL.md", front("a: " + "b" * 32_000), "more than 32000 characters"),
    "a deep skill": (SKILL, "SKILL.md", front(BRACKETS), "nested more than 32 deep"),
    "aliases in a skill": (SKILL, "SKILL.md", front(LAUGHS), "more than 50,000 values"),
    "a huge memory": (MERGE, "a.md", HUGE, "more than 16,000 bytes"),
    "aliases in a memory": (MERGE, "a.md", front(LAUGHS), "more than 50,000 values"),
    "a huge line": (IMPORT, "a.jsonl", HUGE, "Line 1: it has more than 16,000,000 characters"),
    "a long message": (IMPORT, "a.json", lambda: '[{"text": "' + "a" * 17_000_000, "more than 16,000,000 bytes"),
    "a deep document": (IMPORT, "a.json", "[" * 1_000_000, "nested too deeply"),
    "a deep line": (IMPORT, "a.jsonl", '{"a":' * 200_000, "nested too deeply"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_file_is_refused_under_a_memory_cap(tmp_path, case):
    command, name, content, why = FILES[case]
    assert why in capped(tmp_path, *command.split(), write(tmp_path / name, content))


@pytest.mark.parametrize(("command", "why"), [("chat -m -", "than 1 MB"), ("notify --to telegram:1 -", "16,000")])
def test_piped_input_is_refused_under_a_memory_cap(tmp_path, command, why):
    write(tmp_path / "cardloop.yaml", "{adapters: {telegram: {}}, access: {owners: 'telegram:1'}}")
    with write(tmp_path / "input", HUGE).open() as stdin:
        assert why in capped(tmp_path, *command.split(), stdin=stdin)


def test_a_huge_skill_is_not_installed(tmp_path):
    write(tmp_path / "cook" / "SKILL.md", front(""))
    write(tmp_path / "cook" / "film", HUGE)
    assert "more than 20 MB" in capped(tmp_path, "skills", "add", "cook")


def test_a_run_of_brackets_is_refused_before_it_takes_memory():
    """Under a cap this would pass unseen, since ijson goes on after running out."""
    tracemalloc.start()
    try:
        with pytest.raises(BadFile, match="nested too deeply"):
            list(HistoryFile(io.BytesIO(b"[" * 5000), Times(UTC), "", "telegram").events())
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_a_long_pdf_is_cut_and_a_large_page_scaled_down(tmp_path, capsys):
    small = [Image.new("L", (9, 9)) for _ in range(50)]
    Image.new("L", (9000, 9)).save(tmp_path / "a.pdf", save_all=True, append_images=small)
    pdf_pages.main(str(tmp_path / "a.pdf"), str(tmp_path))
    assert "first 50 of the PDF's 51 pages" in capsys.readouterr().out and len(list(tmp_path.glob("*.png"))) == 50
    with Image.open(tmp_path / "page_001.png") as page:
        assert page.width == 4000


def test_a_history_may_be_longer_than_any_one_message(tmp_path):
    said = [{"id": number, "time": "2024-05-31", "text": "", "unread": "a" * 1_000_000} for number in range(20)]
    file = write(tmp_path / "a.json", json.dumps([*said, {"time": "never", "text": "Tea"}]))
    assert "Message 21: 'never' is not a time" in capped(tmp_path, *IMPORT.split(), file)


@pytest.mark.parametrize(
    "nested",
    [lambda depth: "[" * (depth - 1) + "x" + "]" * (depth - 1), lambda depth: "- " * (depth - 1) + "x"],
    ids=["brackets", "dashes"],
)
def test_yaml_nests_to_the_limit_and_no_further(nested):
    assert "x" in str(load_as_text(nested(MAX_DEPTH)))
    with pytest.raises(PastLimit, match="nested"):
        load_as_text(nested(MAX_DEPTH + 1))


@pytest.mark.parametrize(
    "text", ["&a [*a]", f"[&a {'x' * 10_000}{', *a' * (MAX_VALUES // 100)}]"], ids=["itself", "long text"]
)
def test_an_alias_counts_for_what_it_repeats(text):
    assert load_as_text("[&a {b: 1}, *a]") == [{"b": "1"}] * 2
    with pytest.raises(PastLimit, match="values"):
        load_as_text(text)


# Markdown


def shown(source):
    parts = rendering.render(source, markdown=True)
    return "".join(part.text for part in parts), {entity.type for part in parts for entity in part.entities}


def test_markdown_with_too_many_marks_is_sent_as_written():
    within = "*a* " * (rendering.MAX_MARKS // 2 - 1) + "end"
    assert shown(within) == (within.replace("*", ""), {"italic"})
    assert shown(past := f"*a* {within}") == (past, set())


def test_marks_in_a_block_of_code_do_not_count():
    assert shown("**Code**\n```\n" + "a_b * c\n" * rendering.MAX_MARKS + "```")[1] == {"bold", "pre"}


def test_too_many_formulas_are_left_unconverted():
    assert shown(r"\(\alpha\) " * rendering.MAX_FORMULAS)[0].count("α") == rendering.MAX_FORMULAS
    assert shown(r"\(\alpha\) " * (rendering.MAX_FORMULAS + 1))[0].count("alpha") == rendering.MAX_FORMULAS + 1


# A running bot

TYPED = {
    "more than 1,000,000 characters": "a" * 1_000_001,
    "2,?000 characters": "/recall " + "a" * 2001,
    "up to 2,000 characters": "/remind 10m " + "x" * 2001,
    "10 years": "/remind in 11 years tea",
    "once in 1 min": "/remind every 59 seconds tea",
}


async def test_what_is_typed_is_refused_without_the_model(bot):
    for why, text in TYPED.items():
        assert re.search(why, await bot.ana.say(text))
    assert not bot.model.requests and not bot.sql("SELECT 1 FROM events")


@pytest.mark.parametrize(
    ("text", "most", "why"),
    [("/remind 1h tea", 100, "You have 100 such reminders"), ("/link 0000-0000-0000", 5, "Too many wrong codes")],
)
async def test_one_too_many_is_refused(bot, text, most, why):
    assert [why in await bot.ana.say(text) for _ in range(most + 1)] == [False] * most + [True]


CALLS = {
    "once in 15 min": ("remind", {"text": "Tea", "when": "every 14 minutes", "run_agent": True}),
    "120,000 bytes": ("exec", {"command": "#" * 120_001}),
    "1024 characters": ("read_file", {"path": "a" * 1025}),
    "32 folders": ("read_file", {"path": "a/" * 33 + "b"}),
    "pattern may have 2,000": ("grep", {"pattern": "a" * 2001}),
    "more than 2,000 characters": ("memory", {"action": "remember", "name": "tea", "text": "a" * 2001}),
    "20,000 characters": ("aide", {"request": "a" * 20_001}),
    "up to 5 MB": ("write_file", {"path": "film", "action": "append", "content": "a"}),
    "may have 20 MB": ("send_file", {"path": "film"}),
    "quota of 1000 MB": ("write_file", {"path": "new", "content": "a"}),
    "arguments may have 120,000 bytes": ("cook", {"dish": "a" * 120_001}),
    "files of up to 50 MB": ("cook", {"file_path": "film"}),
    "larger than 5 MB": ("data_query", {"action": "count", "type_name": "huge"}),
    "1,000,000 cells": ("data_query", {"action": "count", "type_name": "wide"}),
}


@pytest.mark.parametrize("why", CALLS)
async def test_the_model_is_told_which_limit_its_call_met(start, tmp_path, why):
    film = write(workspace_in(tmp_path) / "film", HUGE)
    wide = write(tmp_path / "wide.csv", ",".join(map(str, range(20_000))) + "\na" * 20_000)
    schema = {"type": "object", "properties": {"dish": {}, "file_path": {}}}
    manifest = {"name": "cook", "description": "Cooks", "argMode": "args", "schema": schema}
    script = write(tmp_path / "data" / "plugins" / "cook" / "agent" / "cook.py", "print('Done')")
    write(script.with_name("manifest.json"), json.dumps(manifest))
    bot = await start(
        agents={"main": {"tools": ["*", {"agent": "aide", "description": "Helps"}]}, "aide": {}},
        data_sources={"huge": {"file": film}, "wide": {"file": wide}},
        gate=[{"tool": "cook", "level": "always"}],
    )
    tool, arguments = CALLS[why]
    assert why in await bot.ana.use(tool, **arguments)


async def test_a_slow_data_source_is_given_up(start, monkeypatch):
    monkeypatch.setattr("bot.features.data_query.FETCH_SECONDS", 0.01)
    bot = await start(DataSource("slow", asyncio.Event().wait))
    assert "did not answer within" in await bot.ana.use("data_query", action="get", type_name="slow")


async def test_a_full_profile_takes_no_more(bot, monkeypatch):
    monkeypatch.setattr("bot.features.profile.entries.MAX_ENTRIES", 1)
    assert "full" not in await bot.ana.use("memory", action="remember", name="tea", text="Likes tea")
    assert "memory is full" in await bot.ana.use("memory", action="remember", name="cat", text="Has a cat")


async def test_a_long_listing_says_that_it_is_cut(bot, tmp_path, monkeypatch):
    monkeypatch.setattr("bot.features.workspace.reading.MAX_LISTED", 2)
    for name in "abc":
        write(workspace_in(tmp_path) / name, "")
    assert "Only 2 of this folder's entries" in await bot.ana.use("workspace")


async def test_status_names_an_mcp_server_with_too_many_tools(start, monkeypatch):
    monkeypatch.setattr("bot.features.mcp.connection.MAX_TOOLS", 1)
    bot = await start(mcp={"time": {"command": sys.executable, "args": ["-m", "mcp_server_time"]}})

    async def is_told():
        return "It has 2 tools" in await bot.owner.say("/status")

    await until(is_told)


async def test_a_connection_too_many_gets_503(start_web, monkeypatch):
    monkeypatch.setattr("adapters.web.adapter.MAX_CONNECTIONS", 2)
    web = await start_web()
    _, idle = await asyncio.open_connection("127.0.0.1", web.port)
    assert (await web.http.get("/healthz")).status_code == 503
    idle.close()


async def test_status_names_a_manifest_that_is_too_large(start, tmp_path):
    write(tmp_path / "data" / "plugins" / "cook" / "agent" / "manifest.json", HUGE)
    assert "larger than 64 kB" in await (await start()).owner.say("/status")


@pytest.mark.parametrize("announced", [True, False])
async def test_a_large_body_gets_413(web, announced):
    async def chunks():
        yield bytes(4 * 2**20 + 1)

    response = await web.http.post("/agent/chat", content=await anext(chunks()) if announced else chunks())
    assert (response.status_code, response.json()["message"]) == (413, "A body may have 4 MiB. Send it in parts.")
