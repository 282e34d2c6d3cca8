import json
import random
from pathlib import Path

import pytest

from bot import ToolError
from bot.features.workspace import editing
from bot.kit import charsets
from tests.builtin.erasure.test_files import ask, forget
from tests.features.workspace.test_attachments import attach, path_in

INPUTS = Path(__file__).with_name("inputs")
TEA = {"品名": "绿茶", "数量": "12", "单价": "4.50"}
TEXTS = {
    "gbk": "品名,数量\r\n绿茶,12\r\n",
    "big5": "品名,數量\r\n綠茶,12\r\n",
    "cp932": "品名,数量\r\nりんご,12\r\n",
    "cp1252": "Article;Prix\r\nCafé crème;3,50 €\r\n",
    "utf-16-le": "\ufeff品名,数量\r\n绿茶,12\r\n",
    "utf-16-be": "\ufeff品名,数量\r\n绿茶,12\r\n",
}


@pytest.mark.parametrize("name", ["note-gbk.txt", "note-utf16.txt"])
async def test_a_note_is_shown_with_its_message(bot, name):
    note = await attach(bot.ana, name, (INPUTS / name).read_bytes())
    assert "1\t周五把钥匙交给房东" in note
    assert await bot.ana.use("read_tail", path=path_in(note)) == "周五把钥匙交给房东"


@pytest.mark.parametrize("encoding", TEXTS)
async def test_it_reads_as_utf8_does_and_an_append_keeps_it(bot, folder, encoding):
    text, results = TEXTS[encoding], []
    last = text.split("\r\n")[1]
    for each in "utf-8", encoding:
        (folder / "a.csv").write_bytes(text.encode(each))
        results.append([await bot.ana.use("read_file", path="a.csv"), await bot.ana.use("grep", pattern=last)])
    assert results[0] == results[1] and results[1][1] == f"a.csv:2:{last}"
    await bot.ana.use("write_file", path="a.csv", action="append", content=f"{last}\n")
    assert (folder / "a.csv").read_bytes() == f"{text}{last}\r\n".encode(encoding)


@pytest.mark.parametrize("encoding", TEXTS)
async def test_an_edit_is_whole_in_the_files_encoding_or_is_refused(workspace, folder, encoding):
    choose, text, outcomes = random.Random(1), TEXTS[encoding], set()
    (file := folder / "a.csv").write_bytes(text.encode(encoding))
    for _ in range(40):
        added = "".join(choose.choices(["tea ", "茶", "é", "€", "🍵", "12"], k=2))
        try:
            editing.apply(workspace, "a.csv", editing.Edit("append", f"{added}\n"), 1 << 20)
            text += f"{added}\r\n"
            outcomes.add("written")
        except ToolError as error:
            assert "Nothing was written" in str(error)
        assert file.read_bytes() == text.encode(encoding)
    assert "written" in outcomes


@pytest.mark.parametrize("encoding", ["gbk", "utf-16-le"])
async def test_forget_cuts_words_and_keeps_the_encoding(bot, folder, encoding):
    (file := folder / "a.csv").write_bytes(TEXTS[encoding].encode(encoding))
    words = "周五把钥匙交给房东"
    await ask(bot, f"记下：{words}", "write_file", path="a.csv", action="append", content=f"{words}\n")
    await forget(bot, f"记下：{words}")
    assert file.read_bytes() == f"{TEXTS[encoding]}[erased]\r\n".encode(encoding)


async def test_forget_finds_utf8_words_in_a_file_that_a_stray_byte_has_spoiled(bot, folder):
    await ask(bot, "记下：周五把钥匙交给房东", "write_file", path="a.txt", content="周五把钥匙交给房东\n")
    (file := folder / "a.txt").write_bytes(b"caf\xe9 cr\xe8me\n" + file.read_bytes())
    await forget(bot, "记下：周五把钥匙交给房东")
    assert file.read_bytes() == b"caf\xe9 cr\xe8me\n[erased]\n"


async def test_spreadsheets_exports_are_data_sources(start):
    bot = await start(data_sources={file.stem[6:]: {"file": str(file)} for file in INPUTS.glob("*.csv")})

    async def records(name):
        return json.loads(await bot.ana.use("data_query", action="get", type_name=name))["records"]

    assert await records("gbk") == await records("utf16") == [TEA, {"品名": "豆浆", "数量": "3", "单价": "2.00"}]
    assert await records("title") == [TEA]
    first, *rest = await records("cp1252")
    assert list(first.values()) == ["Café crème", "12", "3,50 €"] and len(rest) == 4


@pytest.mark.parametrize("plain", ["id,ok\n", "id,ok;"])
def test_a_long_plain_start_does_not_hide_the_encoding(plain):
    text = plain * 9000 + "周五把钥匙交给房东，别忘了带合同。\n"
    assert charsets.decode(text.encode("gbk")) == text


@pytest.mark.parametrize(
    ("line", "encoding"), [("绿茶,12\n", "utf-8"), ("Café crème,12\n", "utf-8"), ("周五把钥匙交给房东\n", "gbk")]
)
def test_a_stray_byte_further_on_spoils_only_itself(line, encoding):
    half = (line * 120).encode(encoding)
    assert charsets.decode(half + b"caf\xe9\n" + half) == f"{line * 120}caf\ufffd\n{line * 120}"


@pytest.mark.parametrize(("cities", "encoding"), [("北京 上海 深圳 广州", "gbk"), ("台北 高雄 新竹 花蓮", "big5")])
def test_a_table_whose_first_rows_repeat_one_word(cities, encoding):
    row = "2024-03-01 10:15:00,ORD20240301{0:03},{1},user{0}@example.com,12.50\r\n"
    text = "".join(row.format(number, city) for city in cities.split() for number in range(30))
    assert charsets.decode(text.encode(encoding)) == text


def test_utf_16_whose_long_words_look_like_ascii():
    text = "".join(f"{number},достопримечательности,Москва\r\n" for number in range(3))
    assert charsets.decode(text.encode("utf-16-be")) == text
