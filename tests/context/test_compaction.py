import random
import re

import pytest

from bot import Feature, tool
from bot.context import archive as rolling
from bot.core.chat import Input
from bot.core.events import Archive, Card
from bot.kit.stream import CompactionDone, Notice
from bot.store import archives, events
from bot.testing import Held, Reply, call, tokens, until

BUDGET = 6000
RECALLED = re.compile(r"\s*(?:\[note\] )?Said earlier in this chat")
CARD = re.compile(r"^- (?:★ )?[\d-]+ [\d:]+ \[([0-9a-f]+)\] (?:\w+): (.*?)(?: \(\d+ tool steps?\))?$", re.MULTILINE)


@tool(read_only=True)
async def fetch(size: int = 10, padding: str = "") -> str:
    """Fetch some text."""
    return ("data " * size)[:size]


def filler(length, words="the river runs past the old mill "):
    return (words * length)[:length]


def turn_requests(bot):
    return [request for request in bot.model.requests if request.tools]


@pytest.fixture
def small(start):
    """A bot with a small budget. Summary calls, which have no tools, are answered by `bot.summarise`."""

    async def small(budget=BUDGET, **agent):
        agent = {"max_tokens": budget, "tools": [{"kind": "tool", "id": "fetch"}], **agent}
        bot = await start(Feature("f", tools=[fetch]), agents={"main": agent})
        bot.model.window, scripted = budget, bot.model.next_step
        bot.summarise = "They talked about rivers."

        async def next_step(seen):
            return await scripted(seen) if seen.tools else bot.summarise

        bot.model.next_step = next_step
        return bot

    return small


async def talk_until_compacted(bot, length=1500):
    before = sum(isinstance(event, CompactionDone) for event in bot.ana.stream)
    while sum(isinstance(event, CompactionDone) for event in bot.ana.stream) == before:
        await bot.ana.say(f"Small talk\n{filler(length)}")
    return turn_requests(bot)[-1].messages[1]["content"]


@pytest.mark.parametrize("seed", range(4))
async def test_random_histories_keep_every_invariant(small, seed):
    rng, bot = random.Random(seed), await small(budget := [2500, 6000, 6000, 12_000][seed])
    stored, previous = {}, None

    def text():
        words = rng.choice(["the river runs past the mill ", "河水流过老磨坊", "a\nb\n", "🎉 x "])
        return f"t{rng.randrange(10**6)} {filler(rng.choice([5, 50, 400, 400, 1500, 30_000]), words)}".strip()

    def step():
        calls = [
            ("fetch", {"size": rng.choice([5, 900, 50_000]), "padding": text()}) for _ in range(rng.choice([1, 1, 3]))
        ]
        return Reply(rng.choice(["", "Let me see."]), calls)

    for _ in range(35):
        if rng.random() < 0.1:
            await bot.restart()
        if previous and rng.random() < 0.2:
            await bot.host.wake(1, Input(text=text(), time=bot.clock.now_ms(), source="notify", answer="none"))
        bot.model.script(*(step() for _ in range(rng.choice([0, 0, 0, 1, 4]))), answer := text()[:3000].strip())
        seen, streamed = len(turn_requests(bot)), len(bot.ana.stream)
        assert await bot.ana.say(text()) == answer

        # One usage report follows each request, so a compaction shows in the stream before its request's report.
        kinds = [event.type for event in bot.ana.stream[streamed:] if event.type in ("usage", "compaction_done")]
        for request, since in zip(turn_requests(bot)[seen:], "".join(kinds).split("usage"), strict=False):
            assert request.status == 200 and tokens(request.prompt) <= budget
            assert since or not previous or request.prompt.startswith(previous)
            previous = RECALLED.split(request.prompt)[0]  # that is shown in its own turn alone

        now = {row[0]: row for row in bot.sql("SELECT * FROM events")}
        assert stored.items() <= now.items()
        stored = now
        cards = {int(key, 16): line for key, line in CARD.findall(await bot.host.store.read(archives.block, 1))}
        originals = await bot.host.store.read(events.get, 1, cards)
        assert all(" ".join(originals[key].content.split()).startswith(line.rstrip("…")) for key, line in cards.items())
    assert cards


async def test_old_turns_become_cards_and_recent_ones_stay_whole(small):
    bot = await small()
    bot.model.script(call("fetch"), call("fetch"), "Booked.")
    await bot.ana.say(f"Book the ferry\n{filler(300)} code QX42")
    block = await talk_until_compacted(bot)
    assert re.search(r"\] Ana: Book the ferry\n- .*\] you: Booked\. \(2 tool steps\)\n", block)
    request = turn_requests(bot)[-1]
    assert request.prompt.count(filler(1500)) == 3 and tokens(request.prompt) < BUDGET / 2
    assert sum(isinstance(event, Notice) for event in bot.ana.stream) == 1


async def test_a_prompt_that_alone_fills_half_the_window_brings_no_notice(start):
    bot = await start(agents={"main": {"max_tokens": 3000}})
    await bot.owner.say("Hello")
    assert bot.owner.replies and not any(isinstance(event, Notice) for event in bot.owner.stream)


async def test_a_turn_of_200_steps_fits_and_survives_a_crash(small):
    bot = await small(max_tool_iterations=201)
    bot.model.script(*[call("fetch", size=600)] * 150, held := Held(), *[call("fetch", size=600)] * 60)
    await bot.ana.send("Check every page")
    await held.reached.wait()
    await bot.crash()
    await bot.ana.expect("after 201 steps")
    assert len(turn_requests(bot)) == 202 and {request.status for request in turn_requests(bot)} == {200}
    assert re.search(
        r"Check every page\n\n<archive> - tools: fetch×1\d\d \(1\d\d steps\) \[evt_", bot.model.last.prompt
    )


async def test_one_huge_message_fits_and_spares_the_turn_before_it(small):
    bot = await small()
    await bot.ana.say("I will send you a log\nfrom the staging server")
    assert await bot.ana.say(filler(900_000)) == "Noted."
    [(key,)] = bot.sql("SELECT key FROM events WHERE length(content) = 900000")
    assert f"recall {key:x} for the whole" in bot.model.last.last and "staging server" in bot.model.last.prompt


async def test_a_large_backlog_and_a_step_with_many_calls_fit(small):
    bot = await small(1500)
    bot.model.script(Reply(calls=[("fetch", {"size": 500})] * 100))
    await bot.platform.gateway.accept([bot.ana.message(f"Item {n} {filler(400)}") for n in range(50)])
    await bot.ana.expect("Noted.")
    assert [request.status for request in turn_requests(bot)] == [200, 200]
    assert "Item 49" in turn_requests(bot)[-1].prompt


async def test_a_providers_smaller_window_is_learned_from_its_refusal(small):
    bot = await small(32_000)
    bot.model.window = 3000
    for _ in range(30):
        assert await bot.ana.say(filler(1500)) == "Noted."
    assert sum(request.status == 400 for request in turn_requests(bot)) == 1


async def test_a_window_too_small_for_anything_fails_visibly(small):
    bot = await small()
    bot.model.window = 10
    assert "could not answer" in await bot.ana.say("Hello")
    assert len(bot.model.requests) < 5


async def test_the_providers_own_count_corrects_the_estimate(small, monkeypatch):
    bot = await small()
    monkeypatch.setattr("bot.testing.model.tokens", lambda text: 2 * tokens(text))
    for _ in range(20):
        await bot.ana.say(filler(800))
    assert {request.status for request in turn_requests(bot)} == {200}


async def test_the_digest_never_delays_an_answer_and_shows_from_the_next_compaction(small):
    bot = await small()
    bot.summarise = held = Held("Ana likes rivers.")
    assert "likes rivers" not in await talk_until_compacted(bot)
    await held.reached.wait()
    assert "Ana: Small talk the river" in bot.model.last.last
    await bot.ana.say("Meanwhile")
    held.release()
    await until(lambda: bot.sql("SELECT 1 FROM archives WHERE state LIKE '%likes rivers%'"))
    bot.summarise = Reply(status=400)
    for _ in range(2):
        assert "〔历史综述〕Ana likes rivers." in await talk_until_compacted(bot)


async def test_sunk_cards_are_condensed_to_a_line(small):
    def summarise(seen):
        keys = re.findall(r"\[[0-9a-f]+\]", seen.last)
        return f"Rivers {keys[0]} and mills {keys[-1]}" if "index cards" in seen.prompt else "A digest."

    bot = await small(compress={"card_max_chars": 300})
    bot.summarise = summarise
    block = await talk_until_compacted(bot)
    assert re.search(r"\(earlier \d+ items retrievable\)\nrecent keys=[0-9a-f]+,", block)
    await until(lambda: bot.sql("SELECT 1 FROM archives WHERE state LIKE '%and mills%'"))
    assert "\n- Rivers [" in await talk_until_compacted(bot)


@pytest.mark.parametrize(
    ("line", "accepted"),
    [("a [1] b [2] c [4]", True), ("a [1] c [4]", False), ("b [2] c [4]", False), ("[1] [2] [4] [99]", False)],
)
def test_a_condensed_line_must_keep_its_keys_and_invent_none(line, accepted):
    cards = tuple(Card(key=key, line="", starred=key == 2) for key in range(1, 5))
    assert rolling.is_faithful(line, Archive(uncondensed=cards)) is accepted


async def test_a_starred_card_outlasts_the_others(small):
    bot = await small(compress={"card_max_chars": 400})
    await bot.ana.say("The very first remark")
    bot.model.script("Check the disk before backups.")
    await bot.host.wake(1, Input(text="Reflect.", time=bot.clock.now_ms(), source="meditation", answer="keep"))
    await bot.settled()
    for _ in range(3):
        block = await talk_until_compacted(bot)
    assert re.search(r"- ★ .* Check the disk before backups", block) and "very first remark" not in block
    assert not [reply for reply in bot.ana.replies if "disk" in reply]


async def test_compact_works_now_or_once_the_turn_ends_and_new_clears_the_cards(small):
    bot = await small()
    assert "nothing to compact" in await bot.ana.say("/compact")
    for number in range(4):
        await bot.ana.say(f"Topic {number}\n{filler(500)}")
    assert "Every word" in await bot.ana.say("/compact")
    bot.model.script(held := Held())
    await bot.ana.send("A slow one")
    await held.reached.wait()
    assert "as soon as" in await bot.ana.say("/compact")
    held.release()
    await until(lambda: bot.sql("SELECT 1 FROM archives WHERE block LIKE '%Topic 2%'"))
    await bot.ana.say("/new")
    await bot.ana.say("Hi")
    assert "<archive>" not in turn_requests(bot)[-1].prompt


async def test_erasure_takes_cards_and_digest_and_a_late_summary_brings_nothing_back(small):
    bot = await small()
    bot.summarise = held = Held("Ana has a secret: swordfish.")
    await bot.ana.say("The password is swordfish")
    [(key,)] = bot.sql("SELECT key FROM events WHERE content LIKE '%swordfish'")
    assert "swordfish" in await talk_until_compacted(bot)
    await held.reached.wait()
    await bot.ana.say(f"/forget {key:x}")
    held.release()
    [compaction] = [feature for feature in bot.host.features if feature.name == "compaction"]
    await until(lambda: not len(compaction._summaries))
    [(kept,)] = bot.sql("SELECT block || state FROM archives")
    assert "Small talk" in kept and "swordfish" not in kept
