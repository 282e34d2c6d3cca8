"""The routes behind the console's boards."""

import json
import random

from bot import Blocked, Event, EventType, File, Membership, Outgoing, RetryLater, Undeliverable
from bot.features.profile import store as profiles
from bot.features.recall.marking import marked_excerpt
from bot.kit.terms import telling_terms
from bot.testing import ANA, BO, GROUP, STRANGER, call, until

API = "/console/api"


async def get(bot, path, **query):
    return (await bot.http.get(f"{API}/{path}", params=query)).raise_for_status().json()


async def post(bot, path, status=200, **body):
    response = await bot.http.post(f"{API}/{path}", json=body)
    assert response.status_code == status, response.text
    return response.json()


async def chat_of(bot, person):
    return await bot.host.store.read(lambda tx: tx.find_conversation(person.address))


async def here(bot, person):
    return f"conversations/{(await chat_of(bot, person)).id}"


async def test_people_and_groups_go_by_name_and_are_let_in_and_shut_out(bot):
    async def standings(**query):
        return {each["name"]: each["standing"] for each in (await get(bot, "people", **query))["items"]}

    stranger, late = bot.person(STRANGER), bot.person(901)
    await late.say("Hello?")
    bot.clock.advance(3601)
    await stranger.say("Hello?")
    await bot.person(77, f"{GROUP}/5").say("/remind 2h tent", group_title="Hiking  Club", topic_title="Gear")
    await bot.person(77, GROUP).say("Hi all")
    await bot.platform.gateway.joined(Membership(id="j", group="test:-7", title="Café", by=bot.bo.sender))
    await bot.crash()
    expected = {"User900": "waiting", "Hiking Club": "allowed", "User77": "member", "Café": "outside"}
    assert (await standings()).items() >= (expected | {"test:901": "outside", "test:1": "owner"}).items()
    assert await standings(words="CAFE") == {"Café": "outside"}
    assert (await get(bot, "people", limit=2))["more"]
    [reminder] = (await get(bot, "reminders", words="hiking user77"))["items"]
    assert (reminder["chat"], reminder["by"]) == ("Hiking Club › Gear", "User77")

    await post(bot, "people/allow", address="test:900")
    await stranger.expect("You have been let in")
    assert "已不能" in (await post(bot, "people/revoke?language=zh", address="test:77"))["message"]
    assert (await standings()).items() >= {"User900": "allowed", "User77": "revoked"}.items()
    assert (await get(bot, "reminders"))["items"] == [reminder | {"silent": True}]
    assert "is an owner" in (await post(bot, "people/revoke", 409, address="test:1"))["message"]
    await post(bot, "people/allow", 400, address=" ")
    assert (await bot.person(1, GROUP).export())["groups/name.txt"] == b"Hiking Club"
    await bot.person(1, GROUP).say("/forget all confirm")
    assert "Hiking Club" not in await standings()


async def test_undelivered_messages_are_listed_retried_and_dismissed(bot):
    async def listed():
        return {each["text"]: each for each in (await get(bot, "undelivered"))["items"]}

    async def refuse(address, part):
        errors = {"Lost": Undeliverable("gone"), "Chart": Undeliverable("big"), "Held": Blocked("blocked")}
        raise errors.get(part.text, RetryLater("HTTP 502"))

    await bot.ana.say("Hello")
    await bot.settled()
    bot.platform.on_send, ana = refuse, await chat_of(bot, bot.ana)
    for text in "Lost", "Chart", "Held", "Stuck", "Behind":
        await bot.host.send(
            ana.id, Outgoing(text=text, file=File(name="a.png", data=b"1") if text == "Chart" else None)
        )
    await until(lambda: bot.host.delivery.stalled)
    found = await listed()
    assert [(each["chat"], each["status"], each["error"], each["can_retry"]) for each in found.values()] == [
        *[("Ana", "pending", "HTTP 502", False)] * 2,
        ("Ana", "parked", "blocked", True),
        ("Ana", "failed", "big", False),
        ("Ana", "failed", "gone", True),
    ]
    assert await post(bot, "undelivered/dismiss", ids=[found["Stuck"]["id"]]) == {"count": 1}
    bot.platform.on_send = None
    everything = [each["id"] for each in found.values()]
    assert [(await post(bot, "undelivered/retry", ids=everything))["count"] for _ in range(2)] == [2, 0]
    await bot.clock.run_until(lambda: len(bot.ana.replies) == 4)
    assert [text.split("\n")[-1] for text in bot.ana.replies[1:]] == ["Lost", "Held", "Behind"]
    await bot.settled()
    assert "Delayed" in bot.ana.replies[1] and list(await listed()) == ["Chart"]


async def test_spending_adds_up_by_day_chat_person_and_model(start):
    bot = await start(budget={"prices": {"stand-in": {"input": 1000, "output": 2000}}, "currency": "EUR"})
    await bot.ana.say("Hello")
    await bot.advance(days=1)
    for member in ANA, BO, BO:
        await bot.person(member, GROUP).say("Hello", group_title="Club")
    usage = await get(bot, "usage", days=7)
    total, chats, people = usage["total"], usage["chats"]["items"], usage["people"]["items"]
    assert total["cost"] == (total["prompt"] + 2 * total["completion"]) / 1000 and not total["unpriced"]
    for parts in usage["days"], usage["models"], chats, people:
        assert sum(each["tokens"] for each in parts) == total["tokens"]
    assert [each["calls"] for each in usage["days"]] == [0, 0, 0, 0, 0, 1, 3]
    assert {each["name"]: each["calls"] for each in people} == {"Ana": 2, "Bo": 2}
    assert [each["chat"] for each in chats] == ["Club", "Ana"]
    assert (await get(bot, "usage", chat=chats[1]["conversation_id"]))["total"]["calls"] == 1
    exported = json.loads((await bot.person(BO, GROUP).export())["budget/usage.json"])
    assert [each["member"] for each in exported] == ["test:3"]

    await bot.person(1, GROUP).say("/forget all confirm")
    await bot.crash()
    usage = await get(bot, "usage")
    assert {each["name"]: each["calls"] for each in usage["people"]["items"]} == {"": 3, "Ana": 1}


async def test_a_corrected_belief_reaches_the_model_and_still_goes_with_its_source(bot):
    await bot.ana.say("I never eat meat")
    await bot.bo.say("Hello")
    [(key,)], ana = bot.sql("SELECT min(key) FROM events"), await chat_of(bot, bot.ana)
    await bot.host.store.write(profiles.put, ana, profiles.Memory(name="is-vegan", text="Is vegan", sources=(key, 5)))
    await bot.host.store.write(lambda tx: tx.execute("INSERT INTO links VALUES ('test:2', 'test:3', 'test:2')"))
    await bot.host.store.write(lambda tx: tx.execute("INSERT INTO links VALUES ('test:3', 'test:2', 'test:2')"))
    path = f"{await here(bot, bot.bo)}/profile"
    [entry] = (await get(bot, path))["entries"]
    assert [source["conversation_id"] for source in entry["sources"]] == [ana.id, None]

    await post(bot, f"{path}/correct", name="is-vegan", was="Is vegan", text="Is vegetarian")
    await post(bot, f"{path}/remove", 409, name="is-vegetarian", was="Is vegan")
    await bot.ana.say("Dinner?")
    assert "Is vegetarian" in bot.model.last.prompt and "vegan" not in bot.model.last.prompt
    await bot.ana.say(f"/forget {key:x}")
    assert (await get(bot, path))["entries"] == []


async def test_edited_instructions_hold_and_keep_their_origins(bot):
    await bot.ana.use("set_instructions", text="Call me Captain")
    [(turn,)], path = bot.sql("SELECT turn FROM instructions"), f"{await here(bot, bot.ana)}/instructions"
    text = "Be brief\nCall me Captain, always\nUse metres\n\nNo emoji"
    assert await post(bot, path, text=text, was="Call me Captain") == {"text": text}
    await post(bot, path, 409, text="Mine", was="Call me Captain")
    await post(bot, path, 409, text="x" * 4001, was=text)
    await post(bot, path, text="Be kind", was="", everywhere=True)
    await bot.ana.say(f"/forget {turn:x}")
    await bot.ana.say("Hello")
    assert all(part in bot.model.last.prompt for part in ("Be kind", "Be brief\nUse metres\n\nNo emoji"))


async def test_every_card_and_every_match_can_be_reached(bot):
    def fill(tx):
        for number in range(130):
            history.append(f"Ferries, note {number}" if number % 13 else "Something else")
            tx.history(ana.id).add(Event(EventType.INPUT, 1000 + number // 7, history[-1], namespace=namespace))

    await bot.ana.say("Hello")
    ana, history, namespace = await chat_of(bot, bot.ana), [], bot.host.config.entry_agent.memory.path
    await bot.host.store.write(fill)
    await bot.ana.say("/new")
    for oldest_first in True, False:
        texts, after = [], {}
        while after is not None:
            page = await get(bot, f"conversations/{ana.id}/cards/earlier", oldest_first=oldest_first, **after)
            texts, after = texts + [card["text"] for card in page["cards"]], page["next"] and {"after": page["next"]}
        assert texts[:: 1 if oldest_first else -1] == [*history, "Hello", "Noted."]

    pages = [await post(bot, f"conversations/{ana.id}/search", query="ferry", page=page) for page in range(1, 9)]
    hits = [hit for page in pages[: pages[0]["pages"]] for hit in page["hits"]]
    assert len({hit["key"] for hit in hits}) == len(hits) == pages[0]["total"]
    assert sum(hit["excerpt"][1::2] == ["Ferries"] for hit in hits) == 120


def test_an_excerpt_is_the_texts_own_words_and_marks_only_matches():
    assert marked_excerpt("我想吃火锅，不想生火", telling_terms("火锅")) == ["我想吃", "火锅", "，不想生火"]
    assert marked_excerpt("She flew to the CAFÉ", telling_terms("flying cafe"))[1::2] == ["flew", "CAFÉ"]
    chance, words = random.Random(1), ["ferry", "Ferries", "İß", "<b>", "😀", "渡轮", "\n", "pier" * 30, "a"]
    for _ in range(200):
        text = " ".join(chance.choices(words, [1, 1, *[40] * 7], k=chance.choice([3, 60, 2000])))
        pieces = marked_excerpt(text, telling_terms("ferry"))
        assert "".join(pieces).strip("…") in " ".join(text.split()) and len("".join(pieces)) <= 282
        assert all("ferry".startswith(mark) or "Ferries".startswith(mark) for mark in pieces[1::2])
        assert (len(pieces) > 1) == ("ferr" in text.lower())


async def test_a_jobs_output_can_be_read_after_its_timeout_and_a_watch_cancelled(start):
    bot = await start(gate=[{"tool": "exec", "level": "always"}])
    bot.model.script(call("exec", command="seq 3000; sleep 600", timeout_seconds=1))
    await bot.owner.send("Count")
    await bot.clock.run_until(lambda: bot.sql("SELECT 1 FROM tasks WHERE task ->> 'ended'"), step=0.01)
    [task] = (await get(bot, "tasks", words="olu"))["items"]
    assert task["status"] == "failed" and "Timed out" in task["error"] and task["output"].endswith("2999\n3000")
    whole = await get(bot, f"conversations/{task['conversation_id']}/tasks/{task['id']}")
    assert whole["output"].split() == [str(number) for number in range(1, 3001)] and not whole["is_cut"]

    await bot.clock.run_until(lambda: bot.owner.replies, step=0.1)
    await bot.ana.say("Hello")
    await bot.owner.use("watch", command="echo up", every="1h", prompt="Tell me")
    [watch] = (await get(bot, "watches"))["items"]
    await post(bot, f"{await here(bot, bot.ana)}/watches/{watch['id']}/cancel", 404)
    await post(bot, f"{await here(bot, bot.owner)}/watches/{watch['id']}/cancel")
    assert (watch["name"], (await get(bot, "watches"))["items"]) == ("echo up", [])
