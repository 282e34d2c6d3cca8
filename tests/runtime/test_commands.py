import asyncio
import importlib
import pkgutil
from string import Formatter

import pytest

import adapters
import bot as package
from bot import Feature, Words, command, tool
from bot.core.errors import ConfigError
from bot.testing import ANA, GROUP, Held, Reply


async def test_every_command_replies_while_the_model_is_down(bot):
    bot.model.default = Reply(status=503)
    for known in bot.bot.commands:
        reply = await bot.owner.say(f"/{known.name}")
        assert "failed. The bot's log" not in reply, known.name
    assert not bot.model.requests


async def test_help_lists_only_what_the_role_may_use(bot):
    assert "/allow" in await bot.owner.say("/help")
    assert "/allow" not in await bot.ana.say("/HELP")


async def test_a_misspelt_command_gets_a_hint_and_a_path_is_just_text(bot):
    assert "Did you mean /status?" in await bot.ana.say("/stauts")
    assert await bot.ana.say("/etc/hosts is what?") == "Noted."


async def test_status_does_not_wait_behind_a_turn(bot):
    bot.model.script(held := Held())
    await bot.ana.send("One")
    await held.reached.wait()
    await bot.ana.send("Two")
    assert "1 waiting" in await bot.ana.say("/status")


async def test_only_listed_models_can_be_chosen_and_the_choice_is_this_chats(start):
    bot = await start(models=["Big-One"])
    assert "not one of the choices" in await bot.ana.say("/model gpt-expensive")
    await bot.ana.press(bot.ana.sent[-1], "Big-One")
    await bot.ana.say("/think HIGH")
    await bot.restart()
    await bot.ana.say("Hello")
    await bot.bo.say("Hello")
    chosen = [(request.body["model"], request.body.get("reasoning_effort")) for request in bot.model.requests]
    assert chosen == [("Big-One", "high"), ("stand-in", None)]
    await bot.restart(models=[])
    await bot.ana.say("Hello")
    assert bot.model.last.body["model"] == "stand-in"


async def test_a_groups_settings_need_someone_who_is_an_admin_now(bot):
    member = bot.person(ANA, GROUP)
    assert "Style: default" in await member.say("/style")
    assert "admins" in await member.say("/style concise")
    bot.platform.admins.add("test:2")
    assert await member.say("/style concise") == "Style: concise"
    assert "Role: admin" in await member.say("/whoami")
    bot.platform.admins.clear()
    assert "admins" in await member.say("/new")


async def test_the_bot_speaks_chinese_by_command_or_by_the_platforms_hint(bot):
    assert await bot.ana.say("／lang　中文") == "语言：zh"
    assert await bot.ana.say("/stop") == "当前没有正在进行的任务。"
    assert "你好" in await bot.bo.say("/start", language="zh-Hans")


async def test_a_command_that_breaks_still_gets_a_reply(start):
    @command("oops", "Breaks")
    async def oops(ctx, arguments):
        raise KeyError(arguments)

    bot = await start(Feature("f", commands=[oops]))
    assert "/oops failed" in await bot.ana.say("/oops")


async def test_two_commands_cannot_share_a_name(start):
    with pytest.raises(ConfigError, match="/reset"):
        await start(Feature("f", commands=[command("reset", "Mine")(None)]))


def test_every_message_has_the_same_fields_in_both_languages():
    def fields(template):
        return {name for _, name, _, _ in Formatter().parse(template) if name}

    found = []
    for root in (package, adapters):
        for module in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
            try:
                names = vars(importlib.import_module(module.name))
            except ImportError:  # it needs an extra that is not installed
                continue
            found += [value for value in names.values() if isinstance(value, Words)]
    assert len(found) > 50
    assert [words for words in found if fields(words.en) != fields(words.zh)] == []


async def test_awaiting_something_cancelled_is_a_failure_and_not_a_stop(start):
    async def await_cancelled():
        (job := asyncio.get_running_loop().create_future()).cancel()
        await job

    @command("join", "Waits for a job")
    async def join(ctx, arguments):
        await await_cancelled()

    @tool(read_only=True)
    async def wait() -> str:
        """Waits for a job."""
        await await_cancelled()

    bot = await start(Feature("f", commands=[join], tools=[wait]))
    assert "wait failed" in await bot.ana.use("wait")
    assert "/join failed" in await bot.ana.say("/join")


@pytest.mark.parametrize(("interrupt", "set_aside"), [("crash", True), ("restart", False)])
async def test_a_command_that_kills_the_process_is_set_aside_but_clean_stops_do_not_count(
    start, monkeypatch, interrupt, set_aside
):
    monkeypatch.setattr("bot.runtime.services.GRACE_SECONDS", 0)
    begun, may_end = asyncio.Queue(), asyncio.Event()

    @command("heavy", "Never gets to its end")
    async def heavy(ctx, arguments):
        begun.put_nowait(ctx.id)
        await may_end.wait()
        return "Finished."

    bot = await start(Feature("f", commands=[heavy]))
    await bot.ana.send("/heavy")
    await bot.ana.send("Hello?")
    for _ in range(3):
        await begun.get()
        await getattr(bot, interrupt)()
    may_end.set()
    await bot.ana.expect("Noted.")
    assert ("set it aside" if set_aside else "Finished.") in bot.ana.replies[0]
    assert begun.empty() == set_aside


async def test_a_command_that_resembles_none_gets_no_wild_guess(bot):
    assert await bot.ana.say("/cancel") == "There is no /cancel. /help lists the commands."
    assert "Did you mean /lang?" in await bot.ana.say("/language zh")


async def test_roles_and_thinking_levels_have_chinese_names(bot):
    await bot.ana.say("/lang zh")
    assert await bot.ana.say("/allow test:900") == "/allow 需要主人权限。"
    assert await bot.ana.say("/think 高") == "思考强度：high"


async def test_list_is_the_same_as_no_argument(bot):
    for name in ("tasks", "reminders", "skills", "memory"):
        assert await bot.ana.say(f"/{name} list") == await bot.ana.say(f"/{name}")
