import asyncio

import pytest

from bot.features.workspace import Workspaces
from bot.kit import documents
from tests.builtin.erasure.test_forget import key_of
from tests.features.workspace.test_attachments import attach, path_in
from tests.support.documents import count_conversions, locked_pdf, pdf, scan, word, workbook


async def test_a_long_pdf_is_converted_once_and_every_page_is_reached(bot, workspace, folder, monkeypatch):
    converted, shelf = count_conversions(monkeypatch), bot.host.feature(Workspaces).documents
    (folder / "a.pdf").write_bytes(pdf(*(f"Clause {n} {'and so on ' * 9}" for n in range(1, 301))))
    one, two = await asyncio.gather(shelf.get(workspace, "a.pdf"), shelf.get(workspace, "./a.pdf"))
    assert one is two and len(one.pages) == 300
    assert "[More follows" in await bot.ana.use("read_file", path="a.pdf")
    assert "\n573\t[Page 287]\n574\tClause 287" in await bot.ana.use("read_file", path="a.pdf", page=287)
    assert "starts in Page 287" in await bot.ana.use("read_file", path="a.pdf", offset=574)
    assert "300 pages" in await bot.ana.use("read_file", path="a.pdf", page=301)
    assert (await bot.ana.use("grep", pattern="clause 287")).startswith("a.pdf:574:[Page 287] Clause 287")
    assert (await bot.ana.use("read_tail", path="a.pdf", lines=1)).startswith("Clause 300")
    assert len(converted) == 1


async def test_the_bot_answers_during_a_conversion(bot, workspace, folder, monkeypatch):
    started, go, convert = asyncio.Event(), asyncio.Event(), documents.convert

    async def slow(data):
        started.set()
        await go.wait()
        return await convert(data)

    monkeypatch.setattr(documents, "convert", slow)
    (folder / "a.pdf").write_bytes(pdf("One"))
    reading = asyncio.create_task(bot.host.feature(Workspaces).documents.get(workspace, "a.pdf"))
    await started.wait()
    assert "Written" in await bot.ana.use("write_file", path="b.txt", content="Two")
    go.set()
    assert (await reading).pages[0].text == "One"


async def test_grep_names_the_documents_that_it_could_not_search(bot, folder):
    files = {"no-suffix": workbook(May=[["tea", 2]]), "b.pdf": locked_pdf(), "c.pdf": scan(), "d.txt": b"tea"}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    plain, sheet, locked, scanned = (await bot.ana.use("grep", pattern="tea")).split("\n")
    assert (plain, sheet) == ("d.txt:1:tea", "no-suffix:2:[Sheet 1: May] | tea | 2 |")
    assert "b.pdf" in locked and "password" in locked and "c.pdf" in scanned and "vision" in scanned
    assert "It is a scan. To read a scan, use the vision" in await bot.ana.use("read_file", path="c.pdf")


async def test_the_text_goes_with_the_file(bot, folder):
    for text in "One", "Two":
        (folder / "a.pdf").write_bytes(pdf(text))
        assert text in await bot.ana.use("read_file", path="a.pdf")
    await bot.crash()
    assert "Two" in await bot.ana.use("read_file", path="a.pdf")
    (folder / "a.pdf").unlink()
    assert "does not exist" in await bot.ana.use("read_file", path="a.pdf")
    await bot.ana.say("Thanks")
    assert not bot.host.feature(Workspaces).documents.any_kept()


async def test_forgetting_the_message_takes_what_was_read(bot):
    path = path_in(await attach(bot.ana, "a.docx", word("The code is zq88231x")))
    assert "zq88231x" in await bot.ana.use("read_file", path=path)
    await bot.ana.say(f"/forget {key_of(bot, 'Read this')}")
    assert not bot.host.feature(Workspaces).documents.any_kept()
    assert "zq88231x" not in str(bot.sql("SELECT * FROM events"))


@pytest.mark.parametrize("action", ["write", "append"])
async def test_text_is_not_written_into_a_document(bot, folder, action):
    (folder / "report").write_bytes(data := pdf("One"))
    for path in "report", "new.docx":
        assert "would corrupt" in await bot.ana.use("write_file", path=path, action=action, content="Two")
    assert [file.read_bytes() for file in folder.iterdir()] == [data]
