import asyncio
import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from bot.cli import main
from bot.core.chat import Input
from bot.features.recall.periods import named_periods
from bot.kit.terms import all_terms, fold, telling_terms
from bot.testing import ANA, GROUP, call

MESSAGES = ["We bought two ferries", "周五把合同寄给kite团队", "Café in Zürich", "我的猫病了", "Купил новые книги"]


async def test_words_are_found_however_they_are_written(bot, past):
    await past.add(bot.ana, *MESSAGES)
    queries = {"FERRY": 0, "what did we buy?": 0, "合同": 1, "ｋｉｔｅ": 1, "zurich cafe": 2, "猫": 3, "книга": 4}
    queries |= {'"ferry* NEAR( -terms:^ {': 0, "ferry'); --\0": 0}
    for query, index in queries.items():
        assert await past.search(bot.ana, query) == [MESSAGES[index]], query
    assert await past.search(bot.ana, '"*()') == []


@given(st.text())
def test_no_term_can_carry_query_syntax(text):
    for term in all_terms(text) + telling_terms(text):
        assert term and all(character.isalnum() or not character.isascii() for character in term)


async def test_speakers_and_dates_in_a_query_decide_among_equals(bot, past):
    await past.add(bot.ana, "dentist one", days_ago=50, speaker="Ana Lima")
    await past.add(bot.ana, "dentist two", days_ago=20, speaker="Bo")
    await past.add(bot.ana, "dentist six", days_ago=5, speaker="Bo")
    best = {"dentist": "six", "Ana's dentist": "one", "dentist on 9 February": "two", "1月10日 dentist": "one"}
    for query, word in best.items():
        assert (await past.search(bot.ana, query))[0] == f"dentist {word}", query
    assert await past.search(bot.ana, "dentist", since="2027-02-09", until="2027-02-09") == ["dentist two"]
    assert await past.search(bot.ana, until="2027-02-20") == ["dentist two", "dentist one"]


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("on Sept 3rd, 2026", ["2026-09-03", "2026-09-03"]),
        ("2026/9/3", ["2026-09-03", "2026-09-03"]),
        ("2026年十二月二十一号", ["2026-12-21", "2026-12-21"]),
        ("last week", ["2027-02-22", "2027-02-28"]),
        ("上个月", ["2027-02-01", "2027-02-28"]),
        ("in 2026", ["2026-01-01", "2026-12-31"]),
        ("last summer", ["2026-06-01", "2026-08-31"]),
        ("this winter", ["2026-12-01", "2027-02-28"]),
        ("去年夏天", ["2026-06-01", "2026-08-31"]),
        ("last march", ["2026-03-01", "2026-03-31"]),
        ("in May last year", ["2026-05-01", "2026-05-31"]),
        ("去年11月下旬", ["2026-11-21", "2026-11-30"]),
        ("two weeks ago", ["2027-02-15", "2027-02-21"]),
        ("a few days ago", ["2027-02-26", "2027-03-01"]),
        ("三个月前", ["2026-12-01", "2026-12-31"]),
        ("上上个月", ["2027-01-01", "2027-01-31"]),
        ("last weekend", ["2027-02-27", "2027-02-28"]),
        ("last Wednesday", ["2027-02-24", "2027-02-24"]),
        ("上周一", ["2027-02-22", "2027-02-22"]),
        ("may I march on 30 February", []),
    ],
)
def test_dates_are_read_as_people_write_them(text, days):
    periods, _ = named_periods(fold(text), datetime(2027, 3, 3, tzinfo=UTC), 2027)
    assert [f"{datetime.fromtimestamp(ms / 1000, UTC):%F}" for period in periods for ms in period] == days


async def test_a_speaker_is_known_by_a_misspelt_short_or_self_given_name(bot, past):
    await past.add(bot.ana, "dentist one", days_ago=90, speaker="Muhhamed")
    await past.add(bot.ana, "hi, I'm Kate", days_ago=80, speaker="ek99")
    await past.add(bot.ana, "dentist two", days_ago=70, speaker="ek99")
    await past.add(bot.ana, "dentist six", days_ago=60, speaker="Melanie Okoro")
    await past.add(bot.ana, "dentist ten", days_ago=50, speaker="Bo")
    for name, word in {"Muhammed": "one", "Kate": "two", "Mel": "six", "Okoro": "six", "Zed": "ten"}.items():
        assert (await past.search(bot.ana, f"Who is {name}'s dentist?"))[0] == f"dentist {word}", name


async def test_the_end_of_a_burst_is_found_by_its_beginning(bot):
    ana = bot.person(ANA, GROUP)
    await ana.say("Hello")
    bot.clock.advance(86_400)
    for text in "omg", "got a puppy", "finally", "lol", "Biscuit":
        await ana.send(text, addressed=False)
    await bot.settled()
    assert "Biscuit" in await ana.say("/recall what is the dog called")


async def test_an_answer_is_found_through_its_question_and_a_search_never_finds_itself(bot, past):
    bot.model.script("It is 4471.")
    await bot.ana.say("What is the locker code?")
    bot.clock.advance(8000)
    for _ in range(2):
        bot.model.script(call("recall", query="locker"), "Done.")
        await bot.ana.say("Look it up" if _ == 0 else "locker?")
        entries = json.loads(bot.model.last.results[0])["entries"]
        assert [entry["content"] for entry in entries] == ["It is 4471.", "What is the locker code?"]


async def test_the_index_fills_in_the_background(bot, past):
    await past.add(bot.ana, *["hello"] * 600)
    await bot.clock.run_until(lambda: bot.sql("SELECT count(*) FROM searchable") == [(600,)])
    assert not bot.sql("SELECT * FROM search_queue")


async def test_the_chat_command_lists_keys_without_a_model(bot, past):
    [event] = await past.add(bot.ana, f"{'Some news. ' * 30}\nThe ferry leaves at nine")
    reply = await bot.ana.say("/recall ferry")
    assert f"[{event.key:x}] Ana:" in reply and "ferry leaves at nine" in reply
    assert "Nothing found" in await bot.bo.say("/recall ferry")
    assert "what to look for" in await bot.ana.say("/recall")
    assert not bot.model.requests


async def test_the_command_line_answers_each_line(bot, past):
    await past.add(bot.ana, "The ferry leaves at nine", source_id="m1")
    (config := bot.folder / "cardloop.yaml").write_text("recall: {embeddings: off}")

    async def run(address):
        arguments = ["recall", "--config", str(config), "--conversation", address, "--json", "-"]
        return await asyncio.to_thread(
            CliRunner().invoke, main, arguments, input="\ufeffferry\r\n\r\ntent\r\ntent\tferry\n"
        )

    answers = [json.loads(line)["entries"] for line in (await run("test:2")).stdout.splitlines()]
    assert [[entry["source_id"] for entry in entries] for entries in answers] == [["m1"], [], [], ["m1"]]
    assert "has no conversation test:7" in (await run("test:7")).output


async def test_of_a_meditation_only_its_lesson_is_found(bot, past):
    await past.add(bot.ana, "I said nothing")
    for answer in "**Nothing.**", "Promise nothing before checking":
        bot.model.script(answer)
        await bot.host.wake(
            1, Input(text="Or say NOTHING", time=bot.clock.now_ms(), source="meditation", answer="keep")
        )
        await bot.settled()
    assert sorted(await past.search(bot.ana, "nothing")) == ["I said nothing", "Promise nothing before checking"]


async def test_a_nameless_persons_words_are_not_shown_as_the_bots(bot, past):
    await past.add(bot.ana, "The ferry leaves", speaker="")
    assert (await bot.ana.say("/recall ferry")).endswith("] The ferry leaves")
