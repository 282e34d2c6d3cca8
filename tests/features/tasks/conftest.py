import os

import pytest
from aiohttp import web

from bot.core.config import Config
from bot.features.tasks.sandbox import Sandbox
from bot.testing import merge


@pytest.fixture
def sandbox_problem(tmp_path):
    problem = Sandbox(Config(), None, tmp_path).problem
    assert not (problem and os.environ.get("CI")), problem
    return problem


@pytest.fixture
def needs_sandbox(sandbox_problem):
    if sandbox_problem:
        pytest.skip(sandbox_problem)


@pytest.fixture
def start(start, sandbox_problem):
    """Where there is no sandbox, commands run on the host without asking."""
    base = {"gate": [{"tool": "exec", "level": "always"}]} if sandbox_problem else {}
    return lambda *features, **config: start(*features, **merge(base, config))


@pytest.fixture
async def serve(tmp_path):
    """Serves `tmp_path/site` at an address, and returns its URL and the requests that it gets."""
    runners = []
    (site := tmp_path / "site").mkdir()
    (site / "page").write_text("the page")

    async def serve(address, tls=None):
        requests = []

        async def handle(request):
            requests.append(request.raw_path)
            if request.method == "POST":
                return web.Response(text=str(len(await request.content.read())))
            file = site / request.path[1:]
            return web.FileResponse(file / "index.html" if request.path.endswith("/") else file)

        runners.append(runner := web.ServerRunner(web.Server(handle), shutdown_timeout=0.1))
        await runner.setup()
        await web.TCPSite(runner, address, 0, ssl_context=tls).start()
        return f"{'https' if tls else 'http'}://{address}:{runner.addresses[0][1]}", requests

    yield serve
    for runner in runners:
        await runner.cleanup()
