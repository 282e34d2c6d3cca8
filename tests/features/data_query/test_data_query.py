import itertools
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot import DataSource, Role

STOCK = [{"item": "Tea", "price": "1,50"}, {"item": "茶", "price": ""}]


async def get(person, name, action="get", **more):
    return json.loads(await person.use("data_query", action=action, type_name=name, **more))


async def test_it_is_offered_only_to_those_with_a_source(start):
    bot = await start(data_sources={"pay": {"file": "pay.csv", "role": "owner"}})
    await bot.ana.say("Hello")
    assert "data_query" not in bot.model.last.tools
    assert "pay.csv: No such file" in await bot.owner.use("data_query", action="get", type_name="pay")


async def test_a_python_source_is_cached(start):
    ticks = itertools.count()

    async def fetch():
        return next(ticks)

    bot = await start(DataSource("Ticks", fetch, ttl=60), DataSource("hidden", fetch, role=Role.OWNER))
    assert [await get(bot.ana, "ticks", action) for action in ("get", "get", "refresh")] == [0, 0, 1]
    bot.clock.advance(60)
    assert await get(bot.ana, "", "status") == {"ticks": {"cached_seconds_ago": 60, "last_error": None}}
    assert await get(bot.ana, "ticks") == 2
    assert await get(bot.ana, "", "categories") == {"general": ["ticks"]}
    assert "one of: ticks." in await bot.ana.use("data_query", action="get", type_name="hidden")


@pytest.mark.parametrize(
    "text", ['item,price\nTea,"1,50"\n茶,\n', "\ufeff\r\nitem;price;\r\nTea;1,50;\r\n;;\r\n茶\r\n"]
)
async def test_csv_as_spreadsheets_save_it(start, tmp_path, text):
    (tmp_path / "stock.CSV").write_bytes(text.encode())
    bot = await start(data_sources={"stock": {"file": "stock.CSV"}})
    assert (await get(bot.ana, "stock"))["records"] == STOCK
    assert await get(bot.ana, "stock", "count", contains="TEA") == {"count": 1}


async def test_a_json_object_is_counted_and_narrowed_by_its_entries(start, tmp_path):
    (tmp_path / "rates.json").write_text('{"EUR": 1, "JPY": 150}')
    bot = await start(data_sources={"rates": {"file": "rates.json"}})
    assert await get(bot.ana, "rates", "count") == {"count": 2}
    assert (await get(bot.ana, "rates", contains="jpy"))["records"] == [["JPY", 150]]


@pytest.mark.parametrize("title", ["Stock\n", "Stock, March;\n;\n", "Stock\nMarch\n\n"])
async def test_a_title_above_the_columns_is_skipped(start, tmp_path, title):
    (tmp_path / "stock.csv").write_text(f"{title}item;price\nTea;1,50\n茶;\n")
    bot = await start(data_sources={"stock": {"file": "stock.csv"}})
    assert (await get(bot.ana, "stock"))["records"] == STOCK


async def test_a_stray_separator_is_named(start, tmp_path):
    (tmp_path / "stock.csv").write_text("item,price\nTea,1,50\nCake,2\n")
    bot = await start(data_sources={"stock": {"file": "stock.csv"}})
    assert "Line 2 has more cells" in await bot.ana.use("data_query", action="get", type_name="stock")


async def test_a_url_with_a_token_in_pages(start, monkeypatch):
    async def numbers(request):
        return web.json_response(list(range(60)), status=200 if request.headers["Authorization"] == "Bearer a" else 401)

    (app := web.Application()).router.add_get("/", numbers)
    monkeypatch.setenv("SHOP_TOKEN", "a")
    async with TestServer(app) as server:
        bot = await start(data_sources={"n": {"url": str(server.make_url("/")), "token_env": "SHOP_TOKEN"}})
        assert await get(bot.ana, "n", offset=58) == {"count": 60, "offset": 58, "records": [58, 59]}
        monkeypatch.setenv("SHOP_TOKEN", "b")
        assert "HTTP 401" in await bot.ana.use("data_query", action="refresh", type_name="n")


@pytest.mark.parametrize("place", ["file", "url"])
@pytest.mark.parametrize(("body", "said"), [("[1,2]", '"count":2'), ("[1,23]", "It is larger than")])
async def test_a_source_past_the_size_limit_is_refused(start, tmp_path, monkeypatch, place, body, said):
    monkeypatch.setattr("bot.features.data_query.declared.MAX_BYTES", 5)
    (file := tmp_path / "n.json").write_text(body)
    (app := web.Application()).router.add_static("/", tmp_path)
    async with TestServer(app) as server:
        bot = await start(data_sources={"n": {place: str(file if place == "file" else server.make_url("/n.json"))}})
        assert said in await bot.ana.use("data_query", action="get", type_name="n")
