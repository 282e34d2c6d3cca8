"""A whole bot with its HTTP API on a free loopback port."""

import json
from contextlib import asynccontextmanager

import httpx
import pytest

from bot.testing import FakeClock, FakeModel, Scenario, merge, until

TOKEN = "stand-in-web-token"


class WebScenario(Scenario):
    """Beside the `test` platform it has `url`, and `http`, a client that sends the token."""

    http = None

    async def launch(self):
        await super().start()

    async def start(self):
        await self.launch()
        file = self.folder / "data" / ".agent_port"
        self.port = int(await until(lambda: file.exists() and file.read_text()))
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.AsyncClient(base_url=self.url, headers=headers, timeout=20, verify=False)
        return self

    async def stop(self):
        await super().stop()
        if self.http:
            await self.http.aclose()

    async def get(self, path, **query):
        return (await self.http.get(path, params=query)).raise_for_status().json()

    async def post(self, path, **body):
        return (await self.http.post(path, json=body)).raise_for_status().json()

    async def chat(self, text, **fields):
        """The events of the turn."""
        return (await self.post("/agent/chat", input=text, **fields))["events"]

    @asynccontextmanager
    async def stream(self, path, **body):
        """An iterator of the frames. With a body, it is a POST."""
        async with self.http.stream("POST" if body else "GET", path, json=body or None) as response:
            response.raise_for_status()
            yield (json.loads(line[5:]) async for line in response.aiter_lines() if line.startswith("data:"))


async def first(frames, kind):
    async for frame in frames:
        if frame["type"] == kind:
            return frame
    raise AssertionError(f"The stream ended without {kind}")


def texts(events, kind="message"):
    return [event["text"] for event in events if event["type"] == kind]


@pytest.fixture
async def start_web(tmp_path, monkeypatch):
    """`await start_web(features, **config)` gives a running `WebScenario`."""
    monkeypatch.setenv("CARDLOOP_TOKEN", TOKEN)
    scenarios = []
    async with FakeModel() as model:

        async def start(*features, **config):
            config = merge({"adapters": {"web": {"port": 0}}}, config)
            scenarios.append(scenario := WebScenario(tmp_path, model, FakeClock(), config, features))
            return await scenario.start()

        yield start
        for scenario in scenarios:
            await scenario.stop()


@pytest.fixture
async def web(start_web):
    return await start_web()
