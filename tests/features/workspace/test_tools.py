import random
import re

import pytest

from bot import Feature, Hook
from bot.features.workspace import editing, patterns, reading
from bot.kit.secrets import protect
from bot.testing import STRANGER, call


@pytest.mark.parametrize("saved", [b"one\ntwo\n", b"\xef\xbb\xbfone\r\ntwo\r\n", b"one\ntwo"])
async def test_a_file_reads_the_same_however_it_was_saved(bot, folder, saved):
    (folder / "a.txt").write_bytes(saved)
    assert await bot.ana.use("read_file", path="a.txt") == "1\tone\n2\ttwo"
    assert await bot.ana.use("read_head", path="a.txt", lines=1) == "1\tone\n[More follows: read_file with offset=2.]"
    assert await bot.ana.use("read_tail", path="a.txt", lines=1) == "two"
    assert await bot.ana.use("grep", pattern="^ONE$", context=1) == "a.txt:1:one\na.txt-2-two"
    assert await bot.ana.use("workspace") == f"a.txt\tfile, {len(saved)} bytes"
    assert f"{len(saved)} bytes, modified 20" in await bot.ana.use("file_info", path="a.txt")


async def test_following_the_hints_reads_every_character(workspace):
    chance = random.Random(1)
    lines = ["".join(chance.choices("ab 茶", k=chance.choice([0, 5, 90, 100, 350]))) for _ in range(200)]
    workspace.write("a", "\n".join([*lines, ""]).encode())
    seen, where = [""] * len(lines), ("1", "")
    while where:
        page = reading.page(workspace, "a", int(where[0]), 7, int(where[1] or 1), 100).text
        assert len(page) < 200
        for number, text in re.findall(r"^(\d+)\t(.*)", page, re.MULTILINE):
            seen[int(number) - 1] += text
        where = next(iter(re.findall(r"offset=(\d+)(?:, column=(\d+))?", page)), None)
    assert seen == lines


async def test_a_gigabyte_or_a_binary_gets_a_bounded_result(bot, folder):
    with (folder / "huge.log").open("wb") as file:
        file.write(b"start\n" * 10_000)
        file.seek(1 << 30)
        file.write(b"\nthe end\n")
    (folder / "binary").write_bytes(b"\0\1\0\0" * 2500)
    (folder / "latin").write_bytes(b"caf\xe9")
    assert await bot.ana.use("read_file", path="latin") == "1\tcafé"
    assert await bot.ana.use("read_tail", path="huge.log", lines=1) == "the end"
    assert "up to 5 MB" in await bot.ana.use("write_file", path="huge.log", action="append", content="x")
    assert "20 MB" in await bot.ana.use("send_file", path="huge.log")
    assert "Skipped 2" in await bot.ana.use("grep", pattern="start")
    assert (await bot.ana.use("read_file", path="binary")).count("0001") == 64
    page = await bot.ana.use("read_file", path="huge.log")
    assert len(page) < 16_000 and re.search(r"offset=\d+\.\]$", page)


async def test_a_runaway_pattern_is_stopped(bot, folder, monkeypatch):
    (folder / "a").write_text("a" * 60 + "!")
    monkeypatch.setattr(patterns, "SECONDS", 0.3)
    for tool, arguments in [
        ("grep", {"pattern": "(a+)+$"}),
        ("write_file", {"action": "replace_text", "old_text": "(a+)+$", "new_text": "", "regex": True}),
    ]:
        assert "stopped after 0.3 s" in await bot.ana.use(tool, path="a", **arguments)


async def test_grep_filters_stops_and_explains(bot, workspace):
    workspace.write("src/a.py", b"Hit\nhit\nhit\n")
    workspace.write("src/b.md", b"x" * 9000 + b"hit")
    found = await bot.ana.use("grep", pattern="hit", file_filter="*.PY", case_sensitive=True, max_matches=1)
    assert found == "src/a.py:2:hit\n[Stopped after 1 matches. Narrow the pattern or the path.]"
    assert await bot.ana.use("grep", pattern="hit", path="src/b.md") == f"src/b.md:1:[from column 8901] {'x' * 100}hit…"
    assert "not valid" in await bot.ana.use("grep", pattern="(")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_line_edits_do_what_they_do_to_a_list(workspace, end):
    chance, lines = random.Random(2), ["first"]
    workspace.write("a", f"\ufefffirst{end}".encode())
    for step in range(60):
        first = chance.randint(1, len(lines))
        last, new = min(len(lines), first + chance.randint(0, 1)), [f"行{step}", "", "x"]
        action = chance.choice(["insert", "replace_lines", "delete_lines"][: 3 if len(lines) > 2 else 2])
        editing.apply(workspace, "a", editing.Edit(action, "\n".join(new), first, last), 1 << 20)
        lines[first - 1 : first - 1 if action == "insert" else last] = [] if action == "delete_lines" else new
        assert (workspace.path / "a").read_bytes().decode() == "\ufeff" + end.join([*lines, ""])


async def test_replacing_keeps_the_rest_of_the_file_and_its_mode(bot, folder):
    (script := folder / "a.sh").write_bytes(b"caf\xe9 1\r\nb 2\r\n")
    script.chmod(0o755)
    edit = {"path": "a.sh", "action": "replace_text"}
    await bot.ana.use("write_file", **edit, old_text=r"(\d)$", new_text=r"<\1>", regex=True)
    await bot.ana.use("write_file", **edit, old_text=">\nb", new_text=">\nc")
    await bot.ana.use("write_file", path="a.sh", action="append", content="end\n")
    assert "not in the file" in await bot.ana.use("write_file", **edit, old_text="absent", new_text="")
    assert "needs content" in await bot.ana.use("write_file", path="a.sh")
    assert "only 3 lines" in await bot.ana.use("write_file", path="a.sh", action="delete_lines", start_line=4)
    assert (script.read_bytes(), script.stat().st_mode & 0o777) == (b"caf\xe9 <1>\r\nc <2>\r\nend\r\n", 0o755)


async def test_a_full_workspace_can_only_shrink(bot, workspace):
    await bot.restart(agents={"main": {"workspace": {"quota_mb": 1}}})
    workspace.write("deep/big", b"x" * (2 << 20))
    assert "quota of 1 MB" in await bot.ana.use("write_file", path="a", content="x")
    await bot.ana.use("write_file", path="deep/big", content="")
    assert "Written" in await bot.ana.use("write_file", path="a", content="x")


async def test_a_file_is_sent_as_it_was(bot, workspace):
    workspace.write("out/report.bin", b"\0\1")
    await bot.ana.use("send_file", path="out/report.bin", caption="Here")
    file = (await bot.ana.expect("Here")).file
    assert (file.name, file.data) == ("report.bin", b"\0\1")


async def test_guests_only_read(start):
    bot = await start(access={"policy": "open"})
    assert await bot.person(STRANGER).use("workspace") == "The folder is empty."
    assert "no tool named" in await bot.person(STRANGER).use("write_file", path="a", content="x")


async def test_a_masked_key_is_never_written_back_or_sent(bot, folder):
    protect("sk-Kept-on-disk-1")
    (file := folder / "app.env").write_text(saved := "KEY=sk-Kept-on-disk-1\nDEBUG=0\n")
    assert "KEY=[secret]" in await bot.ana.use("read_file", path="app.env")
    for edit in (
        {"content": "KEY=[secret]\nDEBUG=1\n"},
        {"action": "replace_lines", "start_line": 1, "content": "API_KEY=[secret]"},
        {"action": "append", "content": "KEY=[secret]"},
        {"action": "replace_text", "regex": True, "old_text": "KEY=.*", "new_text": "K=[secret]"},
    ):
        assert "Nothing was written" in await bot.ana.use("write_file", path="app.env", **edit)
    assert "stands for a key" in await bot.ana.use("exec", command="echo 'KEY=[secret]' > app.env")
    assert "is not sent" in await bot.ana.use("send_file", path="app.env")
    assert file.read_text() == saved
    await bot.ana.use("write_file", path="app.env", action="replace_text", old_text="DEBUG=0", new_text="DEBUG=1")
    assert file.read_text() == saved.replace("=0", "=1")
    assert "Written" in await bot.ana.use("write_file", path="notes.md", content="Keys are shown as [secret].")


async def test_a_file_is_written_and_sent_in_one_step(bot):
    bot.model.script(call("write_file", path="list.txt", content="tent", send=True), "I've sent you the file.")
    await bot.ana.say("A list, please")
    assert [sent.file.data for sent in bot.ana.sent if sent.file] == [b"tent"] and len(bot.model.requests) == 2


@pytest.mark.parametrize("level", ["confirm", "deny"])
async def test_sending_with_a_write_evades_no_rule(start, level):
    bot = await start(gate=[{"tool": "send_file", "level": level}])
    assert "send_file did not succeed" in await bot.ana.use("write_file", path="list.txt", content="tent", send=True)
    assert not any(sent.file for sent in bot.ana.sent)


async def test_sending_with_a_write_evades_no_hook(start):
    async def refuse(ctx, use):
        return "No files today."

    bot = await start(Feature("guard", hooks=[Hook("pre_tool_use", refuse, "send_file")]))
    assert "No files today" in await bot.ana.use("write_file", path="list.txt", content="tent", send=True)
    assert "tent" in await bot.ana.use("read_file", path="list.txt") and not any(sent.file for sent in bot.ana.sent)
