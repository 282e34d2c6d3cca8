import random
import string
from itertools import product
from pathlib import Path

import pytest

from bot.features.skills.finding import index, search, suggest
from bot.features.skills.skill import parse
from bot.kit.tokens import estimate
from bot.testing import ANA, GROUP

WANTED = {
    "zebra-forecast": "Get the weather and forecasts for a city",
    "pdf": "Merge, split and rotate PDF files",
    "kuaidi": "查询快递的物流进度",
    "fapiao": "整理发票并生成报销单",
}
THINGS = ["files", "notes", "tickets", "issues", "photos", "songs", "mail", "tables", "logs", "日程", "文件", "订单"]
DEEDS = ["Create", "Search", "Merge", "Check", "Share", "查询", "整理"]
PLACES = ["acme", "bolt", "cedar", "delta"]
MANY = WANTED | {
    f"{place}-{number}": f"{deed} {thing} in {place}. Use when the user asks for help with their {thing}."
    for number, (thing, deed, place) in enumerate(product(THINGS, DEEDS, PLACES))
}


def skill(name, description):
    return parse(f"---\ndescription: {description}\n---\n", Path(), name)


SKILLS = [skill(*each) for each in MANY.items()]


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("Could you check what the weather will be in Oslo tomorrow?", "zebra-forecast"),
        ("please help with merging these two PDFs", "pdf"),
        ("帮我查一下我的快递到哪了", "kuaidi"),
        ("这些发票要报销，帮我整理一下", "fapiao"),
        ("把这两个PDF合并", "pdf"),
    ],
)
def test_a_requests_own_words_find_its_skill_among_hundreds(words, name):
    assert search(SKILLS, words)[0].name == suggest(SKILLS, words)[0].name == name


def test_small_talk_suggests_nothing_and_a_part_of_a_word_still_finds():
    assert not suggest(SKILLS, "Thanks for your help!") and not suggest(SKILLS, "你好，在吗")
    assert [each.name for each in search(SKILLS, "zeb")] == ["zebra-forecast"]


@pytest.mark.parametrize("seed", range(20))
def test_the_index_keeps_to_its_room_and_knows_what_it_abridged(seed):
    chance = random.Random(seed)
    skills, room = chance.sample(SKILLS, chance.choice([0, 5, 40, 300])), chance.choice([0, 50, 800, 1600])
    made = index(skills, {each.name for each in skills[:2]}, room)
    assert estimate(made.text) <= room
    assert all(each.line in made.text or each.name in made.abridged for each in skills)


def test_the_index_favours_no_letter():
    skills = [skill(f"{letter}-{n}", "Does one of many things") for letter in string.ascii_lowercase for n in range(9)]
    assert all(each.name in index(skills, (), 1600).text for each in skills)
    assert len({name[0] for name in index(skills, (), 200).text[2:].split(", ")}) > 15


async def test_a_request_is_shown_the_skills_that_fit_it(start, tmp_path):
    (folder := tmp_path / "data/skills").mkdir(parents=True)
    for name, description in MANY.items():
        (folder / f"{name}.md").write_text(f"---\ndescription: {description}\n---\nBody")
    bot = await start()
    await bot.ana.say("Hello")
    system = bot.model.last.messages[0]
    assert WANTED["kuaidi"] not in bot.model.last.prompt and "- translate:" in system["content"]
    await bot.ana.say("我的快递到哪了？")
    assert WANTED["kuaidi"] in bot.model.last.prompt and bot.model.last.messages[0] == system
    assert (await bot.ana.say("/skills find 发票")).startswith("✅ fapiao")
    found = await bot.person(ANA, GROUP).use("list_skills", query="weather forecast")
    assert found.startswith("- zebra-forecast") and "switched off" in found
