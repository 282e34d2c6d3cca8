from ipaddress import ip_address

import pytest
from aiohttp import web

from bot.kit import networks


class Site:
    """A loopback server. A page is a function of the request."""

    def __init__(self):
        self.pages, self.requests = {}, []

    def serve(self, path, body=b"", status=200, **headers):
        headers = {"Content-Type": "text/plain"} | {name.replace("_", "-"): value for name, value in headers.items()}

        async def page(request):
            return web.Response(body=body, status=status, headers=headers)

        self.pages[path] = page

    async def handle(self, request):
        self.requests.append(request)
        return await self.pages[request.path](request)


@pytest.fixture
async def open_site():
    runners = []

    async def open_site(address, port=0):
        site = Site()
        runners.append(runner := web.ServerRunner(web.Server(site.handle), shutdown_timeout=0.1))
        await runner.setup()
        await web.TCPSite(runner, address, port).start()
        site.port = runner.addresses[0][1]
        return site

    yield open_site
    for runner in runners:
        await runner.cleanup()


@pytest.fixture
async def site(open_site):
    """It stands for the public web, in a bot that allows its address."""
    site = await open_site("127.0.0.1")
    site.url = f"http://site.test:{site.port}"
    return site


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The only resolver that these tests have."""
    names = {"site.test": ["127.0.0.1"], "inside.test": ["127.0.0.2"]}

    async def look_up(name):
        if name not in names:
            raise OSError("unknown name")
        return [ip_address(found) for found in (names[name]() if callable(names[name]) else names[name])]

    monkeypatch.setattr(networks, "look_up", look_up)
    return names


@pytest.fixture
async def bot(start):
    """It fetches whatever it is told to, unasked."""
    return await start(web={"allow_networks": "127.0.0.1"}, gate=[{"tool": "web_fetch", "level": "always"}])
