"""The real command, between the Telegram and model stand-ins."""

import asyncio
import contextlib
import json
import os
import re
import resource
import signal
import sys
from pathlib import Path

from bot.testing import FakeModel, Held, until
from tests.support.telegram import FakeTelegram

CARDLOOP = Path(sys.executable).with_name("cardloop")


@contextlib.asynccontextmanager
async def running(folder, token):
    with (folder / "log").open("a") as log:
        environment = os.environ | {"TELEGRAM_BOT_TOKEN": token}
        command = "sh", "-c", 'ulimit -Sn 256 && exec "$0" run', CARDLOOP
        process = await asyncio.create_subprocess_exec(*command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def test_from_claiming_the_bot_to_an_answer_across_a_sigkill(tmp_path):
    async with FakeTelegram() as telegram, FakeModel() as model:
        config = {
            "model": "m",
            "provider": "fake",
            "providers": {"fake": {"api_endpoint": model.url}},
            "adapters": {"telegram": {"api_base": telegram.url, "rate_limit": False}},
            "log_level": "debug",
        }
        (tmp_path / "cardloop.yaml").write_text(json.dumps(config))
        model.script(held := Held(), "Still here.")
        async with running(tmp_path, telegram.token):
            code = await until(lambda: re.search(r"/start \w+", (tmp_path / "log").read_text()))
            telegram.say(7, code[0])
            await until(lambda: any("owner" in text for text in telegram.texts(7)))
            telegram.say(7, "A private question")
            await held.reached.wait()
            await until(lambda: not telegram.pending)
        async with running(tmp_path, telegram.token) as process:
            await until(lambda: "Still here." in telegram.texts(7))
            if sys.platform == "linux":
                assert resource.prlimit(process.pid, resource.RLIMIT_NOFILE)[0] > 256
            process.send_signal(signal.SIGTERM)
            assert await process.wait() == 0
    log = (tmp_path / "log").read_text()
    assert "A private question" in model.last.prompt
    assert not [text for text in ("Traceback", "A private question", telegram.token) if text in log]
