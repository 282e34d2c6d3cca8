from prometheus_client.parser import text_string_to_metric_families

from bot import Feature
from bot.builtin.operations import count_work
from bot.testing import until
from tests.adapters.web.support import texts


async def test_a_tool_stays_off_everywhere_after_a_crash(web):
    await web.post("/agent/tools/toggle", name="recall", enable=False)
    await web.crash()
    await web.ana.say("Hello")
    assert "recall" not in web.model.last.tools
    assert [tool["name"] for tool in (await web.get("/agent/tools"))["tools"] if not tool["enabled"]] == ["recall"]
    await web.post("/agent/tools/toggle", name="recall", enable=True)
    await web.chat("Hello")
    assert "recall" in web.model.last.tools
    assert (await web.http.post("/agent/tools/toggle", json={"name": "nope", "enable": False})).status_code == 404


async def test_health_and_metrics_count_what_happened(web):
    web.model.script(lambda seen: web.clock.advance(3) or "Slow.")
    events = await web.chat("Hello")
    await web.post("/notify", to="web:away", text="Ping")
    await until(lambda: web.sql("SELECT 1 FROM outbox WHERE status = 'parked'"))
    health = await web.get("/health")
    assert (health["status"], health["provider"], health["counts"]["parked"]) == ("ok", "fake", 1)
    families = text_string_to_metric_families((await web.http.get("/metrics")).text)
    found = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    [usage] = [event["usage"] for event in events if event["type"] == "usage"]
    assert found["cardloop_tokens_total", "prompt"] == usage["prompt_tokens"] and texts(events) == ["Slow."]
    assert (found["cardloop_turn_seconds_bucket", "2.5"], found["cardloop_turn_seconds_bucket", "5.0"]) == (0, 1)
    assert (found["cardloop_undelivered", "parked"], found["cardloop_queue_depth", "turns"]) == (1, 0)


async def test_health_has_each_features_counts_and_outlasts_one_that_fails(start_web):
    class Habits(Feature):
        def counts(self, tx):
            return {"habits": 2, "parked": 9}

    class Faulty(Feature):
        def counts(self, tx):
            raise KeyError

    counts = (await (await start_web(Faulty("faulty"), Habits("habits"))).get("/health"))["counts"]
    assert (counts["habits"], counts["parked"], counts["tasks"], counts["reminders"]) == (2, 0, 0, 0)


async def test_the_promised_counts_are_zero_without_their_features(web):
    assert (await web.host.store.read(count_work, [])).of_features == {"tasks": 0, "reminders": 0}


async def test_the_configuration_shows_no_endpoint(web):
    config = await web.get("/agent/config")
    assert config["model"] == "stand-in" and web.model.url not in str(config)
    assert config["trajectory_dump"] is False
