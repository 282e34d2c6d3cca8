import asyncio
import io
import json
import os
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from bot.cli import main
from bot.testing import FakeModel, merge
from tests.support.telegram import FakeTelegram


class Keyboard(io.BytesIO):
    def isatty(self):
        return True


@pytest.fixture
def cardloop(tmp_path, monkeypatch):
    """Runs a command in `tmp_path`, and returns its status and output. `typed` holds the answers to its questions."""
    monkeypatch.chdir(tmp_path)

    async def cardloop(*arguments, typed=None, **variables):
        keys = None if typed is None else Keyboard("".join(f"{line}\n" for line in typed).encode())
        with patch.dict(os.environ, variables):  # also takes back what it loads from .env
            done = await asyncio.to_thread(
                CliRunner().invoke, main, list(map(str, arguments)), input=keys, catch_exceptions=False
            )
        return done.exit_code, done.output

    return cardloop


@pytest.fixture
async def telegram():
    async with FakeTelegram() as server:
        yield server


@pytest.fixture
async def model():
    async with FakeModel() as server:
        yield server


@pytest.fixture
def configure(cardloop, telegram, model):
    """Writes a sound set-up, with the given changes."""

    def configure(**changes):
        config = {
            "model": "m",
            "provider": "fake",
            "providers": {"fake": {"api_endpoint": model.url}},
            "adapters": {"telegram": {"api_base": telegram.url, "rate_limit": False}},
            "access": {"owners": ["telegram:7"]},
            "recall": {"embeddings": "off"},
        }
        Path("cardloop.yaml").write_text(json.dumps(merge(config, changes)))
        Path(".env").touch(0o600)
        Path(".env").write_text(f"TELEGRAM_BOT_TOKEN={telegram.token}\n")

    return configure
