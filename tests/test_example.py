"""examples/wechat-bot, as it is shipped, with only the addresses of WeChat and the model changed."""

import json
import shutil
from pathlib import Path

import yaml

from bot import Bot
from bot.loading import load_config
from bot.testing import FakeClock, FakeModel, call, merge, until
from tests.support.ilink import USER, FakeILink

EXAMPLE = Path(__file__).parents[1] / "examples" / "wechat-bot"


async def test_the_wechat_example_runs_a_job_a_review_and_a_meditation_and_records_them(tmp_path, monkeypatch):
    folder = shutil.copytree(EXAMPLE, tmp_path / "bot", ignore=shutil.ignore_patterns("data", ".env"))
    monkeypatch.setenv("WECHAT_BOT_TOKEN", FakeILink.token)
    monkeypatch.setenv("DEEPSEEK_API_KEY", "stand-in-model-key")
    async with FakeModel() as model, FakeILink(clock := FakeClock()) as ilink:
        stand_ins = {
            "providers": {"deepseek": {"api_endpoint": model.url}},
            "adapters": {"wechat": ilink.config},
            "access": {"owners": [f"wechat:{USER}"]},
            "gate": [{"tool": "exec", "level": "always"}],  # with or without a sandbox on this machine
            "recall": {"embeddings": "off"},
            "profile": {"extract": False},
        }
        file, phone = folder / "cardloop.yaml", ilink.phone
        file.write_text(yaml.safe_dump(merge(yaml.safe_load(file.read_bytes()), stand_ins)))
        async with Bot(load_config(file), clock=clock):
            model.script(call("exec", command="until [ -e go ]; do sleep 0.05; done; echo 3 tests failed"), "开始了。")
            phone.say("跑一下测试")
            await clock.run_until(lambda: phone.texts)

            model.script(call("reviewer", request="哪里错了？", focus="errors"), "缺少依赖。", "🔔 测试没过。")
            [workspace] = await until(lambda: list((folder / "data" / "workspaces").iterdir()))
            (workspace / "go").touch()
            await until(lambda: len(phone.texts) == 2)
            review = model.requests[-2]
            assert "你负责审阅" in review.prompt and "3 tests failed" in review.prompt
            assert review.tools == ["grep", "read_file", "read_tail"]

            model.script("先装依赖，再跑测试。")
            await clock.run_until(lambda: "回顾上次冥想" in model.last.last, step=600)
            recorded = folder / "data" / "trajectories"
            await clock.run_until(lambda: any("先装依赖" in repr(calls(file)) for file in recorded.glob("*.jsonl")))

        assert phone.texts == ["开始了。", "🔔 测试没过。"] and not ilink.mistakes
        assert sum(len(calls(file)) for file in recorded.glob("*.jsonl")) == len(model.requests) == 6


def calls(file):
    return [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1]]
