import asyncio
from datetime import date, datetime, time, timedelta
from io import BytesIO

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from bot import ToolError
from bot.kit import documents
from bot.kit.document_readers import OLE, excel
from bot.kit.documents import Cache, Document, Page, convert
from tests.support.documents import locked_pdf, pdf, saved, scan, word, workbook, zip_bomb


async def test_a_word_file_keeps_its_order_numbers_and_pages():
    made = docx.Document()
    made.sections[0].header.paragraphs[0].text = "Lease"
    made.add_heading("Terms", 2)
    for text in "Pay", "Leave":
        made.add_paragraph(text, "List Number")
    changed = made.add_paragraph("Rent is ")
    changed._p.append(parse_xml(f"<w:del {nsdecls('w')}><w:r><w:delText>800</w:delText></w:r></w:del>"))
    changed._p.append(parse_xml(f"<w:ins {nsdecls('w')}><w:r><w:t>900</w:t></w:r></w:ins>"))
    made.add_comment(changed.runs[0], "Too high")
    made.add_page_break()
    made.add_paragraph().add_run("钥匙")._r.insert(0, parse_xml(f"<w:lastRenderedPageBreak {nsdecls('w')}/>"))
    table = made.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "Both"
    table.cell(0, 2).text, table.cell(1, 1).text = "Last", "a|b"
    assert (await convert(saved(made))).text() == (
        "[Page 1]\n## Terms\n1. Pay\n2. Leave\nRent is [comment 0]900\n[header] Lease\n[comment 0] Too high\n"
        "[Page 2]\n钥匙\n| Both |  | Last |\n|  | a\\|b |  |\n"
    )


async def test_a_workbook_has_named_sheets_and_keeps_its_columns():
    data = workbook(库存=[["Tea", None, 12], [], [date(2026, 3, 1), 0.1 + 0.2, "=C1*2", True]], Empty=[])
    document = await convert(data)
    rows = "| Tea |  | 12 |\n| 2026-03-01 | 0.3 | =C1*2 | TRUE |\n"
    assert document.text() == f"[Sheet 1: 库存]\n{rows}[Sheet 2: Empty]\n"
    assert document.text_before("empty") == document.text_before(2) == f"[Sheet 1: 库存]\n{rows}"
    with pytest.raises(ToolError, match=r"2 sheets \(库存, Empty\)"):
        document.text_before(3)


async def test_a_cell_in_the_far_corner_is_reached():
    book = openpyxl.load_workbook(BytesIO(workbook(One=[["near"]])))
    book.active["C1048576"] = "far"
    assert (await convert(saved(book))).pages[0].text == "| near |\n|  |  | far |"


@pytest.mark.parametrize(
    ("value", "form", "text"),
    [
        (4.5, "0.00", "4.50"),
        (2.675, "0.00", "2.68"),
        (0.125, "0.0%", "12.5%"),
        (501, "00000", "00501"),
        (1234.5, '"¥"#,##0.00', "¥1,234.50"),
        (-1234.5, "#,##0.00\\ [$€-407]", "-1,234.50 €"),
        (-1234, "#,##0_);[Red]\\(#,##0\\)", "(1,234)"),
        (-5, "0;[Red]0", "-5"),
        (1500000, '0.0,," M"', "1.5 M"),
        (12345.678, "0.00E+00", "12345.678"),
        (13800138000, "General", "13800138000"),
        (datetime.fromisoformat("2026-03-01T09:30"), "m/d/yy h:mm", "2026-03-01 09:30"),
        (datetime.fromisoformat("2026-03-01"), 'yyyy"年"m"月"d"日"', "2026-03-01"),
        (time(9, 30), "h:mm", "09:30"),
        (timedelta(hours=26, minutes=5), "[h]:mm:ss", "26:05:00"),
    ],
)
def test_a_cell_reads_as_it_is_shown(value, form, text):
    assert excel.shown(value, form) == text


async def test_slides_give_groups_tables_charts_and_notes():
    deck = Presentation()
    (first := deck.slides.add_slide(deck.slide_layouts[0])).shapes.title.text = "季度 plan"
    first.notes_slide.notes_text_frame.text = "Smile"
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Inside"
    shapes.add_table(1, 2, 0, 0, 9, 9).table.cell(0, 1).text = "Cell"
    (data := CategoryChartData()).categories = ["May"]
    data.add_series("Tea", [3])
    shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data)
    assert (await convert(saved(deck))).text() == (
        "[Slide 1]\n季度 plan\n[notes] Smile\n[Slide 2]\nInside\n|  | Cell |\n[chart]\n|  | May |\n| Tea | 3 |\n"
    )


async def test_a_blank_page_is_no_scan():
    assert (await convert(pdf("One", ""))).pages == (Page("Page", 1, "One"), Page("Page", 2, ""))
    assert (await convert(scan())).scans == [1]


async def test_what_was_typed_into_a_form_is_read():
    field = "<</Type/Annot/Subtype/Widget/FT/Tx/T(name)/V(Okafor)/F 4/Rect[90 600 300 620]/DA(/F 9 Tf)>>"
    form = "/AcroForm<</Fields[4 0 R]/DR<</Font<</F 3 0 R>>>>>>"
    text = (await convert(pdf("Name:", more=(field,), catalog=form, on_page="/Annots[4 0 R]"))).text()
    assert "Name:" in text and "Okafor" in text


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pdf("One")[:60], "damaged"),
        (lambda: word("One")[:900], "damaged"),
        (lambda: b"", "empty"),
        (locked_pdf, "password"),
        (lambda: OLE + "EncryptedPackage".encode("utf-16-le"), "password"),
        (lambda: OLE + bytes(600), "old Office format"),
        (zip_bomb, "unpacks to over 200 MB"),
    ],
)
async def test_the_cause_is_named(make, cause):
    with pytest.raises(ToolError, match=cause):
        await convert(make())


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("MAX_SECONDS", 0.001, "not read within"), ("MAX_MEMORY", 1 << 20, "memory"), ("MAX_BYTES", 9, "larger than")],
)
async def test_a_limit_ends_the_conversion(monkeypatch, limit, value, cause):
    monkeypatch.setattr(documents, limit, value)
    with pytest.raises(ToolError, match=cause):
        await convert(word("One") + bytes(5 << 20))


async def test_too_much_text_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr(documents, "MAX_CHARACTERS", 5)
    text = (await convert(pdf("One", "Three", "Five"))).text()
    assert text.startswith("[Page 1]\nOne\n[Page 2]\nTh\n[The document goes on")


async def test_the_cache_is_bounded_and_keeps_nothing_that_was_dropped_meanwhile(monkeypatch):
    async def quick(data):
        return Document((Page("Page", 1, "x" * 1000),))

    async def load():
        started.set()
        await go.wait()
        return b""

    monkeypatch.setattr(documents, "convert", quick)
    monkeypatch.setattr(documents, "MAX_CACHED_CHARACTERS", 5000)
    cache, started, go = Cache(), asyncio.Event(), asyncio.Event()
    waiting = asyncio.create_task(cache.get("gone", 1, load))
    await started.wait()
    await cache.drop(lambda key: True)
    go.set()
    with pytest.raises(ToolError, match="removed"):
        await waiting
    assert not cache.versions()
    for key in "abc":
        await cache.get(key, 1, load)
    assert cache.versions() == {"b": 1, "c": 1}
