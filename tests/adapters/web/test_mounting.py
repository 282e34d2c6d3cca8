"""Features' routes: how they are mounted, opened and refused."""

import pytest
from fastapi import APIRouter, Response

from bot import ConfigError, Feature
from bot.kit.web import OPEN, TheApi

NO_TOKEN = {"Authorization": ""}


class Habits(Feature):
    def __init__(self, routes, name="habits"):
        super().__init__(name)
        self.routes = routes


def serving(path, name="habits"):
    (router := APIRouter()).get(path)(lambda: "Hello")
    return Habits(lambda: router, name)


async def test_a_features_route_needs_the_token_unless_it_is_an_open_read(start_web):
    router, inner = APIRouter(prefix="/habits"), APIRouter(prefix="/inner")

    @router.get("/private")
    @router.get("/open/private")
    async def private(api: TheApi) -> str:
        return api.address("main")

    @router.api_route("/open/{name}", methods=["GET", "POST"], openapi_extra=OPEN, include_in_schema=False)
    @inner.get("/{name}", openapi_extra=OPEN)
    async def echo(name: str) -> str:
        return name

    router.add_route("/habits/plain", lambda request: Response())
    router.include_router(inner)
    web = await start_web(Habits(lambda: router))
    assert await web.get("/habits/private") == "web:main"
    for path in "/habits/open/tea", "/habits/inner/tea":
        assert (await web.http.get(path, headers=NO_TOKEN)).json() == "tea"
    for path in "/habits/private", "/habits/open/private", "/habits/plain", "/habits/none", "/openapi.json":
        assert (await web.http.get(path, headers=NO_TOKEN)).status_code == 401, path
    assert (await web.http.post("/habits/open/tea", headers=NO_TOKEN)).status_code == 401


@pytest.mark.parametrize("path", ["/", "/console", "/console/"])
async def test_the_console_opens_without_the_token(web, path):
    response = await web.http.get(path, headers=NO_TOKEN, follow_redirects=True)
    assert response.status_code == 200 and response.url.path == "/console/"


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([Habits(lambda: 1 / 0)], "habits cannot be served over HTTP. ZeroDivisionError"),
        ([Habits(list)], "habits cannot be served over HTTP. TypeError: .* must return an APIRouter, not list"),
        ([serving("/health")], "habits claims GET /health, but the feature operations has /health"),
        ([serving("/openapi.json")], "habits claims GET /openapi.json, but the web adapter has"),
        ([serving("/console/habits")], "habits claims GET /console/habits, but the web adapter has /console/{name}"),
        ([serving("/h/{a:int}", "first"), serving("/h/{b:int}")], "habits claims GET .*, but the feature first has"),
    ],
)
async def test_routes_that_cannot_be_served_stop_the_bot_and_name_their_feature(web, features, cause):
    await web.stop()
    web.features = features
    await web.launch()
    with pytest.raises(ConfigError, match=cause):
        await web.bot.serve_forever()
