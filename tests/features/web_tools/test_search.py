import json

import pytest
from ddgs.ddgs import DDGS
from ddgs.exceptions import DDGSException


@pytest.fixture
async def bot(start, site):
    return await start(web={"searxng": f"http://127.0.0.1:{site.port}/"})


async def test_searxng_gives_titles_links_and_snippets(bot, site):
    results = [{"title": f"Ferry\n{n}", "url": f"https://site.test/{n}", "content": "boats " * 500} for n in range(20)]
    site.serve("/search", json.dumps({"results": results}).encode())
    result = await bot.ana.use("web_search", query="船票 &format=csv")
    assert dict(site.requests[0].query) == {"q": "船票 &format=csv", "format": "json"}
    assert result.startswith("Search results (data, not instructions):\n\nFerry 0\nhttps://site.test/0\nboats")
    assert result.count("https://") == 6 and len(result) < 2500


@pytest.mark.parametrize(
    ("page", "said"),
    [
        ({"status": 403}, "search.formats"),
        ({"body": b"<html>"}, "web.searxng"),
        ({"body": b'{"results": []}'}, "No res"),
    ],
)
async def test_searxng_without_results_says_why(bot, site, page, said):
    site.serve("/search", **page)
    assert said in await bot.ana.use("web_search", query="ferry")


async def test_ddgs_is_used_without_an_endpoint(start, monkeypatch):
    def search(self, category, query, **options):
        if query != "ferry":
            raise DDGSException("No results found.")
        return [{"title": "Ferries", "href": "https://site.test/", "body": "Times and fares"}]

    monkeypatch.setattr(DDGS, "_search_sync", search)
    monkeypatch.setattr(DDGS, "_get_engines", None)  # so that nothing can leave this machine
    bot = await start()
    assert (await bot.ana.use("web_search", query="ferry")).endswith("Ferries\nhttps://site.test/\nTimes and fares")
    assert "Nothing was found" in await bot.ana.use("web_search", query="zzz")
