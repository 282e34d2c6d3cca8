import asyncio
import logging
import signal
import socket
import subprocess
import sys

import pytest

from adapters.web.guard import MAX_BODY_BYTES
from bot.core.errors import ConfigError
from tests.adapters.web.support import TOKEN

JSON = {"Content-Type": "application/json"}


async def status_line(web, headers):
    """Of a request whose body is never sent."""
    reader, writer = await asyncio.open_connection("127.0.0.1", web.port)
    writer.write(f"POST /agent/chat HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n".encode())
    line = await reader.readline()
    writer.close()
    return line.decode()


async def test_every_described_route_needs_the_token(web):
    paths = (await web.get("/openapi.json"))["paths"]
    assert len(paths) > 20
    del web.http.headers["Authorization"]
    for path, methods in paths.items():
        for method, operation in methods.items():
            for headers in {}, {"Authorization": "Bearer wröng".encode()}, {"Authorization": TOKEN}:
                response = await web.http.request(method, path, headers=headers)
                assert (response.status_code == 401) is (operation["security"] == [{"HTTPBearer": []}]), path
    assert (await web.http.get("/health")).json()["error"] == "unauthorized"
    assert await web.get("/healthz") == {"status": "ok", "loop_active": True}
    assert (await web.http.head("/healthz")).status_code == 200


async def test_refusals_come_before_the_body(web):
    assert "401" in await status_line(web, "Content-Length: 100")
    assert "413" in await status_line(web, f"Authorization: Bearer {TOKEN}\r\nContent-Length: {MAX_BODY_BYTES + 1}")


async def test_a_chunked_body_is_limited_too(web):
    async def chunks():
        for _ in range(5):
            yield bytes(2**20)

    assert (await web.http.post("/agent/chat", content=chunks())).json()["error"] == "too_large"


@pytest.mark.parametrize(
    ("body", "error", "cause"),
    [
        (b"{", "invalid_json", "JSON object"),
        (b"[]", "invalid_json", "JSON object"),
        (b"\xff\xfe\xfa", "invalid_json", "JSON object"),
        pytest.param(b"[" * 100_000, "invalid_json", "JSON object", id="deep"),
        (b'{"input": " "}', "invalid_request", "blank"),
        (b'{"input": "\\ud800"}', "invalid_request", "input"),
        (b'{"input": "Hi", "sesion": "a"}', "invalid_request", "sesion"),
        (b'{"input": "Hi", "style": "loud"}', "invalid_request", "socratic"),
    ],
)
async def test_a_bad_body_is_told_why(web, body, error, cause):
    response = await web.http.post("/agent/chat", content=body, headers=JSON)
    assert (response.status_code, response.json()["error"]) == (400, error)
    assert cause in response.json()["message"] and not web.model.requests


async def test_no_cors_and_no_page_from_a_cdn(web):
    response = await web.http.get("/health", headers={"Origin": "https://example.com"})
    assert "access-control-allow-origin" not in response.headers
    assert (await web.http.get("/docs")).json()["error"] == "not_found"


async def test_a_token_is_generated_once_and_kept_private(start_web, monkeypatch, caplog):
    monkeypatch.delenv("CARDLOOP_TOKEN")
    caplog.set_level(logging.DEBUG, "adapters")
    web = await start_web()
    file = web.folder / "data" / "web-token"
    token = file.read_text()
    assert len(token) > 40 and file.stat().st_mode & 0o777 == 0o600
    await web.restart()
    assert (await web.http.get("/health")).status_code == 401
    assert (await web.http.get("/health", headers={"Authorization": f"Bearer {token}"})).status_code == 200
    assert str(file) in caplog.text and token not in caplog.text


async def test_a_port_in_use_stops_the_bot_with_the_remedy(web):
    await web.stop()
    assert not (web.folder / "data" / ".agent_port").exists()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        web.config["adapters"]["web"]["port"] = taken.getsockname()[1]
        await web.launch()
        with pytest.raises(ConfigError, match=r"already in use.*adapters\.web\.port"):
            await web.bot.serve_forever()


async def test_signals_are_left_alone(start_web):
    before = signal.getsignal(signal.SIGTERM)
    await (await start_web()).get("/health")
    assert signal.getsignal(signal.SIGTERM) is before


def test_the_server_is_not_imported_without_the_adapter():
    code = """import sys, bot.app, bot.features, bot.core.config
bot.loading.bundled_features(bot.core.config.Config())
print(*{"fastapi", "uvicorn", "prometheus_client"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
