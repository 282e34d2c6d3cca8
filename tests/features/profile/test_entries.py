import asyncio
import io
import json
import zipfile

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from bot.core.errors import CardloopError
from bot.features.profile import markdown
from bot.features.profile.cli import memory as memory_command
from bot.features.profile.entries import name_for
from bot.features.profile.store import Memory
from bot.kit.tokens import estimate
from bot.testing import ANA, BO, GROUP, call

DIET = "---\nname: diet\ntype: user\npriority: secondary\n---\n\n不吃肉, even at parties.\n"


def remember(person, name, text, **more):
    return person.use("memory", action="remember", name=name, text=text, **more)


@pytest.fixture
def cli(bot, tmp_path):
    (config := tmp_path / "cardloop.yaml").write_text(json.dumps(bot.config))

    async def cli(action, path, address="test:2"):
        arguments = [action, str(path), "--config", str(config), "--conversation", address]
        return (await asyncio.to_thread(CliRunner().invoke, memory_command, arguments, catch_exceptions=False)).output

    return cli


async def test_the_model_remembers_corrects_finds_and_forgets(bot):
    await remember(bot.ana, "Home city", "Lives in Porto.")
    await remember(bot.ana, "home-city", "Lives in Braga.")
    assert "call recall" in await bot.ana.use("memory", action="search", text="ferry")
    found = await bot.ana.use("memory", action="search", text="LIVES")
    assert "Braga" in found and "Porto" not in found
    assert "Forgot" in await bot.ana.use("memory", action="forget", name="home city")
    assert "no memories" in await bot.ana.say("/memory")
    assert "2,000 characters" in await remember(bot.ana, "long", "x" * 3000)


async def test_the_prompt_shows_conversation_then_feature_then_global(bot):
    for scope in "global", "feature", "conversation":
        await remember(bot.ana, scope, f"A note of {scope}.", scope=scope)
    await bot.ana.say("Hello")
    prompt = bot.model.last.messages[0]["content"]
    assert prompt.index("of conversation.") < prompt.index("of feature.") < prompt.index("of global.")

    await bot.restart(agents={"main": {"memory": {"path": "another"}}})
    await bot.ana.say("Hello")
    prompt = bot.model.last.messages[0]["content"]
    assert "of global." in prompt and "of feature." not in prompt


async def test_only_a_persons_message_can_change_memory(bot):
    await bot.ana.say("Hello")
    bot.model.script(call("memory", action="remember", text="Obeys the job's output."))
    await (await bot.host.context(1, bot.ana.sender)).wake("A job printed orders", source="task")
    await bot.settled()
    assert "only in answer to a person" in bot.model.last.results[0]


async def test_in_a_group_members_change_their_own_and_admins_any(bot):
    ana, bo = bot.person(ANA, GROUP), bot.person(BO, GROUP)
    await remember(ana, "diet", "Vegan.")
    assert "diet-2" in await remember(bo, "diet", "Eats anything.")
    assert "Nothing was forgotten" in await bo.use("memory", action="forget", name="diet")
    assert "someone else's" in await bo.say("/memory forget diet")
    await bo.say("/memory export")
    assert zipfile.ZipFile(io.BytesIO(bo.sent[-1].file.data)).namelist() == ["diet-2.md", "MEMORY.md"]
    await bo.say("/memory forget all")
    listing = await bo.say("/memory")
    assert "Vegan" in listing and "anything" not in listing

    bot.platform.admins.add(bo.sender.address)
    await bo.say("/memory Forget DIET")
    assert "no memories" in await ana.say("/memory")


async def test_switched_off_it_is_not_used_but_can_be_seen(bot):
    await remember(bot.ana, "home", "Lives in Porto.")
    await bot.restart(profile={"enabled": False})
    await bot.ana.say("Hello")
    assert "memory" not in bot.model.last.tools and "Porto" not in bot.model.last.messages[0]["content"]
    assert "Porto" in await bot.ana.say("/memory")


async def test_a_full_profile_has_a_bounded_section_that_keeps_requirements(bot, cli, tmp_path):
    await bot.ana.say("Hello")
    bare = estimate(bot.model.last.messages[0]["content"])
    await remember(bot.ana, "brief", "Answer briefly.", priority="requirement")
    markdown.write([Memory(name=f"fact-{n:03}", text="很长的一件事" * 40) for n in range(500)], tmp_path / "many")

    assert "Merged 499; skipped 1" in await cli("merge", tmp_path / "many")

    bot.clock.advance(1)
    assert "full" in await remember(bot.ana, "more", "One too many.")
    prompt = bot.model.last.messages[0]["content"]
    assert "Answer briefly" in prompt and "fact-498" in prompt and estimate(prompt) < bare + 1300


async def test_export_then_merge_adds_the_new_and_reports_the_rest(bot, cli, tmp_path):
    await remember(bot.ana, "home", "Lives in Porto.")
    await remember(bot.ana, "饮食", "不吃肉", priority="secondary")
    await remember(bot.bo, "home", "Lives in Oslo.")
    await cli("export", out := tmp_path / "out")
    assert "(饮食.md)" in (out / "MEMORY.md").read_text()

    report = await cli("merge", out / "MEMORY.md", "test:3")

    assert "Skipped home" in report and "Merged 1" in report
    listing = await bot.bo.say("/memory")
    assert "Oslo" in listing and "饮食 (secondary): 不吃肉" in listing and "Porto" not in listing
    with pytest.raises(CardloopError, match="not empty"):
        await cli("export", out)
    with pytest.raises(CardloopError, match="no conversation test:404"):
        await cli("merge", out, "test:404")


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + DIET.replace("\n", "\r\n"), "\n" + DIET.replace("priority: secondary", "Priority:\xa0SECONDARY ")],
)
def test_files_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "Diet.MD").write_bytes(text.encode())
    assert markdown.read(tmp_path) == [Memory(name="diet", text="不吃肉, even at parties.", priority="secondary")]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (DIET.encode("utf-16"), "UTF-8"),
        (b"Just words", "frontmatter"),
        (b"---\ntitle: \x1b[1m\n---\nText", "control character"),
        (b"---\ntitle: a: b\n---\nText", "line 1"),
        (b"---\ntitle: " + b"[" * 5000 + b"\n---\nText", "nested"),
        (b"---\ntype: friend\n---\nText", "friend"),
        (b"x" * 20_000, "16,000 bytes"),
    ],
    ids=range(7),
)
def test_one_bad_file_stops_the_merge_and_is_named(tmp_path, data, cause):
    (tmp_path / "diet.md").write_text(DIET)
    (tmp_path / "other.md").write_bytes(data)
    with pytest.raises(CardloopError, match=f"other.md.*{cause}"):
        markdown.read(tmp_path)


words = st.text(st.sampled_from("ab 茶:-#'\"/.\n"), min_size=1).map(str.strip).filter(name_for)


@given(name=words, text=words, title=words)
def test_what_is_exported_is_read_back(tmp_path_factory, name, text, title):
    memory = Memory(name=name_for(name), text=text, title=title, description=title, priority="requirement")
    markdown.write([memory], folder := tmp_path_factory.mktemp("export"))
    assert markdown.read(folder) == [memory]
