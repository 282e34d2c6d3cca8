import random

import pytest

from bot.core.chat import Input
from bot.core.provenance import Origin
from bot.kit.text import format_key
from bot.testing import call


async def test_keys_come_back_in_request_order_with_hints_and_misses(bot, past):
    first, second = await past.add(bot.ana, "one", "two")
    items = [{"key": f"[evt_{second.key:x}|external_input]", "hint": "b"}, {"key": "nonsense"}, f"0x{first.key:X}"]
    result = await past.recall(bot.ana, items=items)
    assert [entry.get("content") for entry in result["entries"]] == ["two", None, "one"]
    assert (result["entries"][0]["hint"], result["count"], result["misses"]) == ("b", 2, 1)


@pytest.mark.parametrize("seed", range(3))
async def test_pages_are_never_cut_and_join_to_the_original(start, past, seed):
    bot = await start(agents={"main": {"max_tokens": 16_000}})
    text = "".join(
        random.Random(seed).choices(['"', "\\", "\r\n", "\0", " ", "word ", "靠窗", "😀", "e\u0301"], k=6000)
    )
    [event] = await past.add(bot.ana, text)
    pages, offset = [], 0
    while offset is not None:
        [entry] = (await past.recall(bot.ana, items=[{"key": format_key(event.key), "offset": offset}]))["entries"]
        pages.append(entry["content"])
        offset = entry.get("next_offset")
    assert len(pages) > 1 and "".join(pages) == text


async def test_many_large_results_fit_and_show_the_match(start, past):
    bot = await start(agents={"main": {"max_tokens": 16_000}})
    stored = await past.add(bot.ana, *[f"{'filler ' * 2000}the ferry leaves{' filler' * 2000}"] * 50)
    found = await past.recall(bot.ana, query="ferry", limit=500)
    assert found["count"] > 10 and "more" in found["message"]
    assert all("the ferry leaves" in entry["content"] for entry in found["entries"])
    assert "ask for the others" in (await past.recall(bot.ana, items=[f"{e.key:x}" for e in stored]))["message"]


async def test_a_turn_is_walked_back_to_its_input(bot, past):
    bot.model.script(call("recall", query="a"), call("recall", query="b"), "Finished.")
    await bot.ana.say("Look twice")
    [(key,)] = bot.sql("SELECT key FROM events WHERE content = 'Finished.'")
    whole = await past.recall(bot.ana, turn_key=format_key(key))
    assert [whole["entries"][n]["content"] for n in (0, -1)] == ["Look twice", "Finished."]
    assert (whole["count"], whole["message"]) == (6, "")
    capped = await past.recall(bot.ana, turn_key=format_key(key), max_steps=2)
    assert capped["entries"] == whole["entries"][-2:] and "Capped" in capped["message"]


async def test_no_mode_reaches_another_conversation_or_namespace(start, past):
    bot = await start(agents={"main": {"memory": {"path": "mine", "read_namespaces": "shared"}}})
    [shared] = await past.add(bot.ana, "salary shared", namespace="shared")
    [hidden] = await past.add(bot.ana, "salary hidden", namespace="other")
    [bos] = await past.add(bot.bo, "salary of Bo", namespace="mine")
    assert await past.search(bot.ana, "salary") == ["salary shared"]
    for event, misses in (shared, 0), (hidden, 1), (bos, 1):
        assert (await past.recall(bot.ana, items=[format_key(event.key)]))["misses"] == misses
        assert (await past.recall(bot.ana, turn_key=format_key(event.key)))["misses"] == misses


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "Give items"),
        ({"orchestrate": True}, "No recall sub-agent"),
        ({"since": "soon"}, "ISO 8601"),
        ({"since": "2027-02-02", "until": "2027-02-01"}, "Swap"),
        ({"query": "x" * 2001}, "at most 2000"),
    ],
)
async def test_bad_calls_say_what_to_do(bot, arguments, said):
    assert said in await bot.ana.use("recall", **arguments)


async def test_a_tasks_result_leads_back_to_the_turn_that_started_it(bot, past):
    async def report(text, turn):
        await bot.host.wake(
            1, Input(text=text, time=bot.clock.now_ms(), source="task", origin=Origin(conversation=1, turn=turn))
        )
        await bot.settled()
        return bot.sql("SELECT key FROM events WHERE content = ?", text)[0][0]

    await bot.ana.say("Build, then deploy")
    [(first,)] = bot.sql("SELECT min(key) FROM events")
    await bot.ana.say("Something else")
    last = format_key(await report("Deployed", await report("Built", first)))
    whole = await past.recall(bot.ana, turn_key=last)
    assert [e["content"] for e in whole["entries"]] == ["Build, then deploy", "Noted.", "Built", "Noted.", "Deployed"]
    assert whole["message"] == ""
    capped = await past.recall(bot.ana, turn_key=last, max_steps=3)
    assert capped["entries"] == whole["entries"][-3:] and "Capped" in capped["message"]
    bot.sql("DELETE FROM events WHERE turn = ?", first)
    assert "Broken" in (await past.recall(bot.ana, turn_key=last))["message"]


async def test_a_search_may_copy_a_headings_date_and_make_up_a_key(bot, past):
    await past.add(bot.ana, "The ferry leaves at nine")
    for since in "2001-02-03 Sat", "2001-02-03 Sat 09:14 +00:00":
        result = await past.recall(bot.ana, query="ferry", since=since, items=[{"key": "QX-1"}])
        assert result["entries"][0]["content"] == "The ferry leaves at nine"
