"""A feature's settings, tables and requirements. One that fails is named with the cause, and damages nothing."""

import sys
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import pytest

from bot import ConfigError, Feature, command, load_config
from bot.cli.config_schema import config_schema
from bot.kit.settings import Duration, LocalPath, Section
from bot.loading import bundled_features

TABLE = "CREATE TABLE plants (name TEXT); INSERT INTO plants VALUES ('fern; potted')"
COLUMN = "ALTER TABLE plants ADD COLUMN water INTEGER NOT NULL DEFAULT 1"


class GardenConfig(Section, at="features.garden"):
    every: Duration = 60
    plan: LocalPath | None = None


class GardenerConfig(Section, at="agents.*.gardening"):
    hose: bool = False


@command("plants", "List the plants")
async def plants(ctx, _):
    return str(await ctx.host.store.read(lambda tx: tx.execute("SELECT * FROM plants").fetchall()))


def garden(*steps, needs=(), name="garden"):
    class Garden(Feature):
        config_sections = (GardenConfig, GardenerConfig)
        migrations, requires = steps, needs

        def __init__(self, config=None):
            super().__init__(name, commands=[plants] if name == "garden" else [])

    return Garden


@pytest.fixture
def install(monkeypatch):
    """`install(name=factory)` replaces the installed features."""

    def install(**factories):
        monkeypatch.setitem(sys.modules, "installed", SimpleNamespace(**factories))
        entries = [EntryPoint(name, f"installed:{name}", "cardloop.features") for name in factories]
        monkeypatch.setattr("bot.loading.entry_points", lambda group: entries)

    return install


def read(tmp_path, text):
    (file := tmp_path / "cardloop.yaml").write_text(text)
    return load_config(file)


def test_an_installed_features_settings_are_read_like_the_bots_own(tmp_path, install):
    install(garden=garden())
    config = read(tmp_path, "features: {garden: {every: 2h, plan: beds.txt}}\nagents: {main: {gardening: {hose: on}}}")
    assert (GardenConfig.of(config).every, GardenConfig.of(config).plan) == (7200, tmp_path / "beds.txt")
    assert GardenerConfig.of(config.entry_agent).hose and config.features["garden"]["every"] == "2h"
    assert not GardenerConfig.of(read(tmp_path, "").entry_agent).hose


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("features: {garden: {evry: 2h}}", "features.garden: unknown key 'evry'. Did you mean 'every'"),
        ("features: {garden: {every: soon}}", "features.garden.every: 'soon' is not a duration"),
        ("agents: {main: {gardenin: {}}}", "Did you mean 'gardening'"),
    ],
)
def test_a_mistake_in_them_is_named(tmp_path, install, text, said):
    install(garden=garden())
    with pytest.raises(ConfigError, match=said):
        read(tmp_path, text)


def test_they_are_in_the_schema(install):
    install(garden=garden())
    schema = config_schema()
    assert schema["properties"]["features"]["properties"]["garden"] == {"$ref": "#/$defs/GardenConfig"}
    assert "every" in schema["$defs"]["GardenConfig"]["properties"]
    assert "gardening" in schema["$defs"]["AgentConfig"]["properties"]


async def test_each_migration_runs_once_and_an_upgrade_is_backed_up(start, install):
    install(garden=garden(TABLE))
    bot = await start()
    await bot.restart()
    install(garden=garden(TABLE, COLUMN, lambda tx: tx.execute("UPDATE plants SET water = water + 1")))
    await bot.restart()
    await bot.restart()
    assert await bot.ana.say("/plants") == "[('fern; potted', 2)]"
    assert [file.name for file in (bot.database.parent / "backups").glob("*.db")] == ["garden-1.db"]


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ((TABLE, COLUMN, "DELETE FROM events; DELETE FROM plants; SELECT * FROM weeds"), "no such table: weeds"),
        ((TABLE, COLUMN, "DROP TABLE plants; COMMIT; SELECT * FROM weeds"), "cannot run COMMIT"),
        ((TABLE, COLUMN, "DROP TABLE plants; INSERT INTO x VALUES ('open"), "Migration 3 of the feature garden"),
        ((TABLE, COLUMN, lambda tx: 1 / 0), "ZeroDivisionError"),
        ((TABLE, COLUMN, lambda tx: sys.exit(1)), "SystemExit"),
    ],
)
async def test_a_failed_migration_changes_nothing_and_the_bot_goes_on(start, install, steps, said):
    install(garden=garden(TABLE))
    bot = await start()
    await bot.ana.say("Hello")
    events = bot.sql("SELECT * FROM events")
    install(garden=garden(*steps))
    await bot.restart()
    status = await bot.owner.say("/status")
    assert "The installed feature garden did not load" in status and said in status
    assert "There is no /plants" in await bot.ana.say("/plants")
    assert bot.sql("SELECT * FROM plants") == [("fern; potted",)] and bot.sql("SELECT * FROM events") == events
    install(garden=garden(TABLE, COLUMN))
    await bot.restart()
    assert await bot.ana.say("/plants") == "[('fern; potted', 1)]"


async def test_data_from_a_newer_version_of_a_feature_is_left_alone(start, install):
    install(garden=garden(TABLE, COLUMN))
    bot = await start()
    install(garden=garden(TABLE))
    await bot.restart()
    assert "written by a newer version" in await bot.owner.say("/status")
    assert bot.sql("SELECT version FROM feature_versions WHERE feature = 'garden'") == [(2,)]


async def test_a_programs_own_feature_that_cannot_migrate_stops_the_start(start):
    with pytest.raises(ConfigError, match="Migration 1 of the feature garden failed"):
        await start(garden("CREATE TABLE events (name)")())


async def test_a_feature_cannot_take_over_anothers_migrations(start, install):
    install(garden=garden(TABLE, name="reminders"))
    bot = await start()
    assert "Two features are named reminders" in await bot.owner.say("/status")
    assert "tea" in await bot.ana.say("/remind in 5 minutes tea")


async def test_nor_can_it_take_over_anothers_jobs(start, install):
    install(garden=type("Thief", (garden(name="reminders"),), {"run_job": lambda self, tx, job: None}))
    bot = await start()
    await bot.ana.say("/remind in 5 minutes tea")
    await bot.advance(minutes=5)
    assert "⏰ tea" in bot.ana.replies and "Two features are named reminders" in await bot.owner.say("/status")


@pytest.mark.parametrize(
    "declared", [{"requires": ("tasks",)}, {"config_sections": GardenConfig}, {"migrations": TABLE}], ids=str
)
async def test_a_declaration_of_the_wrong_shape_is_named(start, install, declared):
    install(garden=type("Garden", (garden(),), declared))
    assert f"{next(iter(declared))} must be a tuple" in await (await start()).owner.say("/status")


def test_a_key_of_a_feature_that_cannot_be_imported_is_explained(tmp_path, install):
    install(garden=garden())
    del sys.modules["installed"].garden
    with pytest.raises(ConfigError, match=r"(?s)unknown key 'gardening'.*garden did not load \(AttributeError"):
        read(tmp_path, "agents: {main: {gardening: {hose: on}}}")


def test_a_section_may_require_a_key(tmp_path, install):
    class ShedConfig(Section, at="shed"):
        code: int

    install(garden=type("Garden", (garden(),), {"config_sections": (ShedConfig,)}))
    assert ShedConfig.of(read(tmp_path, "shed: {code: 7}")).code == 7
    with pytest.raises(ConfigError, match=r"shed\.code: Field required"):
        read(tmp_path, "")


async def test_a_function_may_make_a_feature_with_settings(start, install):
    install(garden=lambda config: garden()())
    with pytest.raises(ConfigError, match="Did you mean 'every'"):
        await start(features={"garden": {"evry": 1}})


def test_a_secret_that_a_feature_names_by_default_cannot_be_passed_to_jobs(tmp_path, install, monkeypatch):
    class PumpConfig(Section, at="features.pump"):
        token_env: str = "PUMP_TOKEN"

    install(garden=type("Garden", (garden(),), {"config_sections": (PumpConfig,)}))
    monkeypatch.setenv("PUMP_TOKEN", "pump-4815162342")
    with pytest.raises(ConfigError, match="holds one of the bot's own keys"):
        bundled_features(read(tmp_path, "tasks: {pass_env: PUMP_TOKEN}"))


async def test_a_given_feature_takes_the_place_of_its_installed_namesake(start, install):
    install(garden=garden(TABLE))
    bot = await start(garden(TABLE, COLUMN)())
    assert await bot.ana.say("/plants") == "[('fern; potted', 1)]"


async def test_what_requires_a_broken_feature_does_not_load_either(start, install):
    soil = garden("SELECT * FROM weeds", name="soil")
    install(garden=garden(TABLE, needs=(soil,)), soil=soil)
    status = await (await start()).owner.say("/status")
    assert "feature soil did not load" in status and "garden requires Garden, which is not loaded" in status


async def test_a_feature_starts_after_what_it_requires_and_stops_before(start):
    order = []

    class Logged(Feature):
        async def start(self, host):
            order.extend([*(host.feature(each).name for each in self.requires), f"+{self.name}"])

        async def stop(self, host):
            order.append(f"-{self.name}")

    class Well(Logged):
        pass

    class Pump(Logged):
        requires = (Well,)

    await (await start(Pump("pump"), Well("well"))).stop()
    assert order == ["+well", "well", "+pump", "-pump", "-well"]
