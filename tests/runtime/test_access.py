import random
import re

import pytest

from bot import Bot
from bot.core.errors import StoreError
from bot.kit.stream import TurnDone
from bot.runtime.rate_limit import RateLimit
from bot.testing import ANA, BO, GROUP, OWNER, STRANGER, Held, until


async def is_ignored(bot, person):
    calls, replies = len(bot.model.requests), len(person.replies)
    await person.send("Knock knock")
    await bot.settled()
    return (calls, replies) == (len(bot.model.requests), len(person.replies))


async def test_a_stranger_is_paired_by_an_owner(bot):
    stranger = bot.person(STRANGER)
    code = re.search(r"/allow (\w+)", await stranger.say("A private remark"))[1]
    assert await is_ignored(bot, stranger)
    assert "owner" in await bot.ana.say(f"/allow {code}")
    assert "test:900 may now" in await bot.owner.say(f"/allow {code.lower()}")
    await stranger.expect("let in")
    await bot.restart()
    assert await stranger.say("Thanks") == "Noted."
    assert not bot.sql("SELECT 1 FROM events WHERE content LIKE '%private remark%'")


async def test_a_pairing_code_expires(bot):
    stranger = bot.person(STRANGER)
    first = await stranger.say("Hello")
    bot.clock.advance(3601)
    assert "not a live pairing code" in await bot.owner.say(re.search(r"/allow \w+", first)[0])
    assert await stranger.say("Hello again") != first


async def test_an_allowlist_is_silent_and_stores_nothing(start):
    bot = await start(access={"policy": "allowlist"})
    assert await is_ignored(bot, bot.person(STRANGER))
    assert not bot.sql("SELECT 1 FROM conversations")


async def test_an_open_bot_has_guests_who_can_be_shut_out(start):
    bot = await start(access={"policy": "open"})
    guest = bot.person(STRANGER)
    assert "Role: guest" in await guest.say("/whoami")
    await bot.owner.say("/revoke test:900")
    assert await is_ignored(bot, guest)
    assert await is_ignored(bot, bot.person(STRANGER, GROUP))


async def test_revoking_beats_the_configuration_and_ends_queued_work(bot):
    bot.model.script(held := Held())
    await bot.ana.send("One")
    await held.reached.wait()
    await bot.ana.send("Two")
    await bot.owner.say("/revoke test:2")
    await bot.settled()
    assert len(bot.model.requests) == 1 and await is_ignored(bot, bot.ana)
    assert "is an owner" in await bot.owner.say("/revoke test:1")


async def test_the_claim_code_makes_one_owner(start):
    bot = await start(access={"owners": []})
    code = await bot.bot.owner_claim_code()
    assert "private" in await bot.person(901).say("/start 密码wrong")
    mistyped = await bot.person(901).send(f"/start {code[:-1]}")
    await bot.platform.gateway.accept([mistyped])
    await bot.person(901).expect("not my code")
    assert "owner" in await bot.person(902).say(f"/start {code}")
    await bot.person(901).send("/start wrong")
    await bot.settled()
    assert len(bot.person(901).sent) == 2
    assert "private" in await bot.person(903).say(f"/start {code}")
    await bot.restart()
    assert "Role: owner" in await bot.person(902).say("/whoami")
    assert await bot.bot.owner_claim_code() is None


async def test_a_group_is_closed_until_an_owner_allows_it(bot):
    owner, member = bot.person(OWNER, -200), bot.person(STRANGER, -200)
    assert await is_ignored(bot, member) and await is_ignored(bot, bot.person(ANA, -200))
    assert "/allow" in await owner.say("Hello")
    await owner.say("/allow")
    assert await member.say("Hello") == "Noted."
    assert await bot.person(STRANGER, "-200/7").say("In a topic") == "Noted."
    assert "private" in await bot.person(STRANGER).say("And in private?")


async def test_a_group_gets_no_reply_to_what_is_not_for_the_bot(bot):
    member = bot.person(ANA, GROUP)
    await member.send("Lunch?", addressed=False)
    await member.send("/weather", addressed=False)
    assert "Model:" in await member.say("/status", addressed=False)
    await bot.settled()
    assert len(member.replies) == 1 and not bot.model.requests


async def test_a_flood_is_refused_once_but_a_backlog_is_not(start):
    bot = await start(adapters={"test": {"rate_limit": True}})
    now = bot.clock.now_ms()
    flood = [bot.ana.message(f"flood {n}", time=now + 50 * (n - 600)) for n in range(600)]
    await bot.platform.gateway.accept(flood)
    await bot.platform.gateway.accept([bot.bo.message(f"old {n}", time=now - 9000 * (300 - n)) for n in range(300)])
    await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM inbox"))
    assert "Model:" in await bot.ana.say("/status")
    assert sum("skipping" in reply for reply in bot.ana.replies) == 1
    counts = "SELECT count(*) FROM events WHERE type = 'external_input' GROUP BY sender ORDER BY sender"
    assert bot.sql(counts) == [(15 + 500 + 14,), (300,)]  # the burst, the overdraft, and the rate for 29.9 s


async def test_a_forwarded_thread_is_kept_whole_even_through_a_crash(start):
    bot = await start(adapters={"test": {"rate_limit": True}})
    for number in range(100):
        await bot.ana.send(f"line{number}x")
    await bot.ana.send("What do you make of that?")
    await bot.crash()
    await bot.clock.run_until(lambda: not bot.sql("SELECT 1 FROM inbox"))
    await bot.settled()
    assert all(f"line{number}x" in bot.model.last.prompt for number in range(100))
    assert "What do you make of that?" in bot.model.last.last and set(bot.ana.replies) == {"Noted."}


async def test_past_the_rate_messages_wait_and_share_a_turn_but_delay_nobody_else(start):
    bot = await start(adapters={"test": {"rate_limit": True}}, access={"messages_per_minute": 2, "burst": 1})
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await ana.say("One")
    await ana.send("Two")
    await ana.send("Three")
    await until(lambda: bot.clock.now_ms() + 30_000 in bot.clock.sleepers.values())
    assert len(bot.model.requests) == 1
    await bot.clock.run_until(lambda: len(ana.replies) == 2)
    assert "Two" in bot.model.last.prompt and "Three" in bot.model.last.prompt
    await ana.send("Four")
    assert await bo.say("And me?") == "Noted."


@pytest.mark.parametrize("seed", range(5))
def test_no_span_of_time_lets_more_through_than_the_rate_and_the_burst(seed):
    rng, limit, time, passed = random.Random(seed), RateLimit(30, 15), 0, []
    for _ in range(400):
        time += rng.choice([0, 0, 100, 1000, 20_000])
        if limit.judge("ana", time) == "pass":
            passed.append(time)
    assert len(passed) > 100
    assert all(j - i + 1 <= 15.001 + (passed[j] - passed[i]) / 2000 for j in range(len(passed)) for i in range(j))


async def test_a_message_that_could_not_be_stored_is_not_counted_again(start):
    bot = await start(adapters={"test": {"rate_limit": True}})
    big = bot.ana.message("x" * 50_000)
    await bot.host.store.write(lambda db: db.execute("PRAGMA max_page_count = 1").fetchall())
    for _ in range(20):
        with pytest.raises(StoreError):
            await bot.platform.gateway.accept([big])
    await bot.host.store.write(lambda db: db.execute("PRAGMA max_page_count = 1000000").fetchall())
    await bot.platform.gateway.accept([big])
    await bot.settled()
    assert bot.ana.replies == ["Noted."]


@pytest.mark.parametrize(("chat", "whom"), [(GROUP, ANA), (f"{GROUP}/7", GROUP)])
async def test_revoking_stops_a_turn_wherever_it_runs(bot, chat, whom):
    bot.model.script(held := Held())
    await (ana := bot.person(ANA, chat)).send("Think hard")
    await held.reached.wait()
    await bot.owner.say(f"/revoke test:{whom}")
    assert ana.stream[-1] == TurnDone(cancelled=True)


async def test_revoking_at_an_unknown_adapter_is_refused(bot):
    assert "no adapter named tset" in await bot.owner.say(f"/revoke tset:{ANA}")
    assert not bot.sql("SELECT 1 FROM grants")


async def test_there_is_no_claim_code_where_nobody_could_send_one(tmp_path):
    (tmp_path / "cardloop.yaml").write_text("model: m\nprovider: ollama\nrecall: {embeddings: off}\n")
    async with Bot.from_config(tmp_path / "cardloop.yaml") as bot:
        assert await bot.owner_claim_code() is None


async def test_a_bot_without_an_owner_says_how_to_claim_it(start):
    bot = await start()
    assert "no owner yet" not in await bot.person(STRANGER).say("/start")
    await bot.restart(access={"owners": []})
    assert "no owner yet" in await bot.person(STRANGER + 1).say("/start")


async def test_a_bare_revoke_lists_who_is_let_in(bot):
    await bot.owner.say("/allow test:900")
    await bot.owner.say("/revoke test:3")
    listed = (await bot.owner.say("/revoke")).partition("Let in: ")[2].split(", ")
    assert {"test:2", "test:900"} <= set(listed) and "test:3" not in listed
