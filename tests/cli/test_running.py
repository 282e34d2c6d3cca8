"""Health, stopping and logs."""

# ruff: noqa: ASYNC240
import asyncio
import logging
import os
import signal
import time
from pathlib import Path

import pytest

from bot import Feature, tool
from bot.kit.logs import configure_logging
from bot.kit.secrets import protect
from bot.runtime import liveness, services
from bot.testing import Held, full_disk, until
from tests.test_process import running

PULSE = Path("data", liveness.PULSE_FILE)


async def test_health_follows_the_bot_and_its_database(bot, cardloop):
    Path("cardloop.yaml").write_text("data_dir: data")
    await until(PULSE.exists)
    assert await cardloop("health") == (0, "The bot is running.\n")
    with full_disk():
        await asyncio.gather(bot.ana.send("Hello"), return_exceptions=True)
        os.utime(PULSE, (long_ago := time.time() - liveness.STALE_SECONDS, long_ago))
        bot.clock.advance(liveness.BEAT_SECONDS)
        status, said = await cardloop("health")
        assert status == 1 and "cannot write" in said
    await bot.ana.say("Hello again")
    await bot.clock.run_until(lambda: liveness.is_recent(PULSE.parent))
    await bot.stop()
    PULSE.touch()  # as SIGKILL leaves it
    assert "No bot is running" in (await cardloop("health"))[1]


@pytest.fixture
async def stopping(bot, monkeypatch):
    """A bot that has had its first signal in the middle of a turn."""
    monkeypatch.setattr(services, "TURN_GRACE_SECONDS", 100)
    bot.model.script(held := Held("Just in time."))
    await bot.ana.send("Quick")
    await held.reached.wait()

    async def serve():
        try:
            await bot.bot.serve_forever()
        finally:
            await bot.stop()

    serving = asyncio.create_task(serve())
    await asyncio.sleep(0)
    serving.cancel()
    await asyncio.wait([serving], timeout=0.1)
    return serving, held


async def test_a_stop_lets_a_turn_finish_and_sends_its_answer(bot, stopping):
    serving, held = stopping
    held.release()
    await asyncio.wait([serving])
    assert bot.ana.replies == ["Just in time."]


async def test_a_second_signal_leaves_the_turn_for_the_next_start(bot, stopping):
    serving, _ = stopping
    serving.cancel()
    await asyncio.wait([serving])
    assert not bot.ana.replies
    await bot.start()
    await bot.ana.expect("Noted.")


async def test_sigterm_ends_the_real_command_although_the_model_hangs(configure, cardloop, telegram, model, tmp_path):
    configure()
    model.script(held := Held())
    telegram.say(7, "Slow question")
    async with running(tmp_path, telegram.token) as process:
        await held.reached.wait()
        assert (await cardloop("health"))[0] == 0
        process.send_signal(signal.SIGTERM)
        assert await process.wait() == 0
    log = Path("log").read_text()
    assert "A second signal" in log and log.endswith("Stopped.\n") and "Traceback" not in log


@pytest.fixture
def log_at(tmp_path, monkeypatch):
    def log_at(level):
        monkeypatch.setattr(logging.root, "handlers", [])
        configure_logging(level, file := tmp_path / "log")
        opened.extend(logging.root.handlers)
        return file

    opened = []
    monkeypatch.setattr(logging, "raiseExceptions", True)
    yield log_at
    for handler in opened:
        handler.close()
    for package in "bot", "adapters":
        logging.getLogger(package).setLevel(logging.NOTSET)


@pytest.mark.parametrize("level", ["info", "debug"])
async def test_a_bug_is_logged_without_secrets_and_quotes_a_chat_only_for_debugging(start, log_at, level):
    @tool(read_only=True)
    async def count(text: str) -> str:
        """Count."""
        return str(int(text))

    bot, diagnosis, secret = await start(Feature("counting", tools=[count])), "gout", "sk-0123456789"
    protect(secret)
    file = log_at(level)
    await bot.ana.use("count", text=f"{diagnosis} {secret}")
    error = KeyError(diagnosis)
    logging.getLogger("bot").error("Through http://me:%s@proxy: %s", "hunter2", error, exc_info=error)
    log = file.read_text()
    assert "The tool count failed" in log and "int(text)" in log and "ValueError" in log
    assert not [text for text in (secret, "hunter2", "Go ahead") if text in log]
    assert (diagnosis in log, "fake/stand-in answered" in log) == (level == "debug",) * 2


async def test_the_help_gives_each_command_a_whole_sentence(cardloop):
    listed = (await cardloop("--help"))[1].partition("Commands:")[2]
    assert "try both, and write the configuration." in " ".join(listed.split()) and "..." not in listed
