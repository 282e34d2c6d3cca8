"""What `Scenario` promises to those who test with it."""

import json
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import pytest
from fastapi import APIRouter

from bot import CardloopError, ConfigError, ExportFile, Feature, Outgoing, command
from bot.bundled import BUNDLED
from bot.kit.settings import Section
from bot.kit.web import ApiError


class ChimeConfig(Section, at="features.chime"):
    sound: str = "Ding"


class Chime(Feature):
    """After /chime it sounds every hour."""

    config_sections = (ChimeConfig,)

    def __init__(self, config):
        @command("chime", "Sound every hour")
        async def chime(ctx, _):
            await ctx.schedule(ctx.now() + timedelta(hours=1), "chime")
            return "On."

        super().__init__("chime", commands=[chime])
        self.sound, self.stops = ChimeConfig.of(config).sound, 0

    def run_job(self, tx, job):
        tx.send(job.conversation_id, Outgoing(text=f"{self.sound} {tx.clock.now():%H:%M}"))
        tx.schedule(replace(job, due=job.due + 3_600_000))

    async def stop(self, host):
        self.stops += 1
        await host.state("chime").set("stopped", True)

    async def export(self, ctx, whole):
        return [ExportFile("sound.txt", self.sound)]

    def routes(self):
        router = APIRouter()

        @router.get("/chime")
        async def sound(quiet: bool = False):
            if quiet:
                raise ApiError(409, "quiet", "Hush.")
            return {"sound": self.sound}

        return router


async def test_advancing_runs_each_job_at_its_own_time(start):
    bot = await start(Chime)
    await bot.ana.say("/chime")
    await bot.advance(minutes=59, seconds=59)
    assert bot.ana.replies == ["On."]
    await bot.advance(seconds=1)
    assert bot.ana.replies == ["On.", "Ding 13:00"]
    await bot.advance(hours=2.5)
    assert bot.ana.replies == ["On.", "Ding 13:00", "Ding 14:00", "Ding 15:00"]
    assert f"{bot.clock.now():%H:%M}" == "15:30"


async def test_what_falls_due_while_the_bot_is_down_runs_late(start):
    bot = await start(Chime)
    await bot.ana.say("/chime")
    await bot.settled()
    await bot.kill()
    await bot.advance(minutes=70)
    with pytest.raises(CardloopError, match="not running"):
        _ = bot.host
    await bot.start()
    await bot.advance()
    assert bot.ana.replies == ["On.", "Ding 13:10"]


async def test_advancing_passes_over_the_jobs_of_a_feature_that_is_gone(start):
    bot = await start(Chime)
    await bot.ana.say("/chime")
    bot.features = []
    await bot.restart()
    await bot.advance(days=1)
    assert bot.ana.replies == ["On."]


async def test_a_class_is_made_afresh_at_each_start_and_an_instance_is_kept(start):
    bot = await start(Chime, kept := Feature("kept"))
    first = bot.host.feature(Chime)
    await bot.restart(features={"chime": {"sound": "Dong"}})
    assert (first.sound, bot.host.feature(Chime).sound) == ("Ding", "Dong")
    assert kept in bot.host.features


async def test_a_class_brings_its_sections_wherever_they_stand(start):
    class BellConfig(Section, at="bell"):
        loud: bool = False

    class Bell(Feature):
        config_sections = (BellConfig,)

        def __init__(self, config):
            super().__init__("bell")
            self.loud = BellConfig.of(config).loud

    bot = await start(Bell, bell={"loud": True})
    assert bot.host.feature(Bell).loud


async def test_a_mistake_in_settings_that_are_not_read_yet_fails_the_start(start):
    class Lazy(Feature):
        config_sections = (ChimeConfig,)

    with pytest.raises(ConfigError, match="Did you mean 'sound'"):
        await start(lambda config: Lazy("lazy"), features={"chime": {"suond": "Dong"}})


class Unmigrated(Feature):
    migrations = ("CREATE TALBE oops",)

    def __init__(self, config):
        super().__init__("unmigrated")


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(name, feature):
        (info := tmp_path / "site" / f"{name}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[cardloop.features]\n{name} = {__name__}:{feature.__name__}\n")
        monkeypatch.syspath_prepend(info.parent)

    return install


async def test_a_given_class_that_is_installed_too_loads_once(start, install):
    install("chime", Chime)
    bot = await start(Chime)
    assert [feature.name for feature in bot.host.features].count("chime") == 1


async def test_a_given_class_that_is_installed_and_broken_fails_the_start(start, install):
    install("unmigrated", Unmigrated)
    with pytest.raises(ConfigError, match=r"unmigrated did not load.*TALBE"):
        await start(Unmigrated)


async def test_a_kill_discards_what_a_stop_writes(start):
    bot = await start(Chime)
    await bot.crash()
    assert await bot.host.state("chime").get("stopped") is None
    await bot.restart()
    assert await bot.host.state("chime").get("stopped") is True


async def test_a_kill_skips_the_stop_of_a_feature_whose_work_outlasts_it(start):
    bot = await start(Chime)
    bot.outlast_a_kill.add("chime")
    chime = bot.host.feature(Chime)
    await bot.kill()
    assert chime.stops == 0


async def test_routes_answer_as_they_do_behind_the_web_adapter(start):
    bot = await start(Chime)
    assert (await bot.http.get("/chime")).json() == {"sound": "Ding"}
    assert (await bot.http.get("/chime?quiet=1")).json() == {"error": "quiet", "message": "Hush."}
    assert (await bot.http.get("/chime", headers={"Authorization": "Bearer wrong"})).status_code == 401
    await bot.restart(features={"chime": {"sound": "Dong"}})
    assert (await bot.http.get("/chime")).json() == {"sound": "Dong"}


async def test_an_export_is_unpacked(start):
    bot = await start(Chime)
    await bot.ana.say("Hello")
    files = await bot.ana.export()
    assert files["chime/sound.txt"] == b"Ding"
    assert [json.loads(line)["text"] for line in files["history.jsonl"].splitlines()] == ["Hello", "Noted."]


async def test_it_needs_no_bundled_feature(start, monkeypatch):
    builtin = [name for name in BUNDLED if name.startswith("bot.builtin.")]
    for module in "bot.loading", "bot.testing.scenario":
        monkeypatch.setattr(f"{module}.BUNDLED", builtin)
    bot = await start()
    await bot.crash()
    assert await bot.ana.say("Hello") == "Noted."


def test_importing_it_needs_no_test_tool():
    code = "import sys, bot.testing; print([name for name in ('pytest', 'hypothesis') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
