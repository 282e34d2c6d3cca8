"""The real command, killed while a job runs."""

import json

from bot.testing import FakeModel, call, until
from tests.features.tasks.shell import WAITS
from tests.support.telegram import FakeTelegram
from tests.test_process import running


async def test_a_job_that_ends_while_the_bot_is_dead_is_reported_once(tmp_path):
    async with FakeTelegram() as telegram, FakeModel() as model:
        config = {
            "model": "m",
            "provider": "fake",
            "providers": {"fake": {"api_endpoint": model.url}},
            "adapters": {"telegram": {"api_base": telegram.url, "rate_limit": False}},
            "access": {"owners": "telegram:7"},
            "recall": {"embeddings": "off"},
            "profile": {"extract": False},
            "gate": [{"tool": "exec", "level": "always"}],
            "tasks": {"dense_duration": "0.1s"},
        }
        (tmp_path / "cardloop.yaml").write_text(json.dumps(config))
        model.script(call("exec", command=WAITS), "Started.", "The deploy failed.")
        async with running(tmp_path, telegram.token):
            telegram.say(7, "Deploy and keep an eye on it")
            await until(lambda: "Started." in telegram.texts(7))
            [runs] = await until(lambda: list(tmp_path.glob("data/workspaces/*/runs")))
        runs.with_name("go").touch()
        await until(lambda: list(tmp_path.glob("data/jobs/*/status")))
        async with running(tmp_path, telegram.token):
            await until(lambda: "The deploy failed." in telegram.texts(7))
            await until(lambda: not list(tmp_path.glob("data/jobs/*/")))
    assert model.last.prompt.count("DISK FULL") == 1 and '"exit_code": 3' in model.last.last
    assert runs.read_text() == "run\n"
