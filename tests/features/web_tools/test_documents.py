from bot.kit import documents
from tests.support.documents import count_conversions, locked_pdf, pdf, scan, workbook


async def test_a_long_pdf_is_downloaded_and_converted_once(bot, site, monkeypatch):
    converted = count_conversions(monkeypatch)
    data = pdf(*(f"Clause {n} {'and so on ' * 9}" for n in range(1, 301)), more=(f"({'x' * (4 << 20)})",))
    site.serve("/", data, Content_Type="application/octet-stream")
    first = await bot.ana.use("web_fetch", url=site.url)
    assert "300 pages" in first and "[Page 1]\nClause 1 " in first
    assert "Clause" in await bot.ana.use("web_fetch", url=site.url, offset=int(first.split()[-1].rstrip("]")))
    assert "]\n[Page 287]\nClause 287" in await bot.ana.use("web_fetch", url=site.url, page=287)
    assert len(site.requests) == 1
    await bot.ana.use("web_fetch", url=site.url)
    assert (len(site.requests), len(converted)) == (2, 1)
    site.serve("/", workbook(May=[["tea"]]))
    assert "[Sheet 1: May]\n| tea |" in await bot.ana.use("web_fetch", url=site.url)


async def test_what_cannot_be_read_says_why(bot, site, monkeypatch):
    for data, told in (locked_pdf(), "password"), (scan(), "It is a scan"):
        site.serve("/", data, Content_Type="application/pdf")
        assert told in await bot.ana.use("web_fetch", url=site.url)
    monkeypatch.setattr(documents, "MAX_BYTES", 100)
    assert "larger than" in await bot.ana.use("web_fetch", url=site.url)


async def test_text_without_a_stated_encoding_is_read(bot, site):
    site.serve("/", "品名,数量\n绿茶,12".encode("gbk"), Content_Type="application/octet-stream")
    assert "绿茶,12" in await bot.ana.use("web_fetch", url=site.url)
