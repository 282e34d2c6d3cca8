import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from bot.kit.http import open_client, proxy_for


async def echo(request):
    return web.Response(text=request.raw_path)


async def test_a_client_goes_directly_or_through_the_proxy_that_it_is_given():
    async with RawTestServer(echo) as server:
        url, proxy = str(server.make_url("/tea")), str(server.make_url(""))
        async with open_client(url, None, 60) as client:
            assert (await client.get(url)).text == "/tea"
        async with open_client(url, proxy, 60) as client:
            assert (await client.get(url)).text == url  # a proxy is sent the whole address


@pytest.mark.parametrize(
    ("host", "proxy"),
    [
        ("site.test", "http://proxy.test:1"),
        ("near.test", None),
        ("localhost", None),
        ("127.0.0.1", None),
        ("[::1]", None),
    ],
)
def test_the_environments_proxy_is_not_for_this_machine(monkeypatch, host, proxy):
    monkeypatch.setenv("http_proxy", "proxy.test:1")
    monkeypatch.setenv("no_proxy", "near.test")
    assert proxy_for(f"http://{host}/") == proxy


def test_importing_it_loads_no_http_library():
    program = "import sys, bot.kit.http; print({'httpx', 'aiohttp'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
