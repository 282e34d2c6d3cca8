import asyncio
import traceback

import pytest

from bot.core.chat import Button, Role
from bot.core.command import Command
from bot.core.errors import ConfigError
from bot.core.words import Words
from bot.testing import until


async def test_a_backlog_is_one_commit_in_order_with_its_own_times(link, telegram, gateway):
    for second, text in enumerate(["one", "two", "three"], 1):
        telegram.say(1, text, date=second)
    messages = await link.received()
    assert [(m.text, m.time) for m in messages] == [("one", 1000), ("two", 2000), ("three", 3000)]
    assert (messages[0].id, messages[0].address, messages[0].sender.address) == ("4242:1000", "tg:1", "tg:1")
    assert len(gateway.log) == 1


async def test_nothing_is_confirmed_while_the_disk_is_full(link, telegram, gateway):
    await link.send(1, "Run it?", buttons=[[Button(label="Yes", command="/approve 1")]])
    telegram.press(1, telegram.sent[0], "Yes")
    gateway.disk_full = True
    link.listen()
    await gateway.clock.run_until(lambda: len(gateway.problems) >= 3)
    assert "disk is full" in gateway.problems[0]
    assert telegram.pending and telegram.unanswered
    gateway.disk_full = False
    await gateway.clock.run_until(lambda: not telegram.pending and not telegram.unanswered)
    [press] = gateway.messages
    assert (press.pressed, press.text, press.message_id) == (True, "/approve 1", str(telegram.sent[0].message_id))
    assert gateway.problems[-1] is None


async def test_unreadable_updates_block_nothing(link, telegram, caplog):
    telegram.push("message", {"text": "private words"})
    telegram.push("message", "nonsense")
    telegram.push("callback_query", [])
    telegram.push("invented_next_year", {})
    telegram.say(1, "kept", link_preview_options=7)
    telegram.say(1, "fine")
    assert [message.text for message in await link.received()] == ["kept", "fine"]
    assert "Skipped" in caplog.text and "private words" not in caplog.text


@pytest.mark.parametrize(
    ("method", "status", "description", "explanation"),
    [
        ("getMe", 502, "<html>Bad gateway</html>", "Cannot reach Telegram"),
        ("getUpdates", 500, None, "Cannot reach Telegram"),
        ("getUpdates", 409, "Conflict: terminated by other getUpdates request", "Another program"),
        ("getUpdates", 409, "Conflict: can't use getUpdates method while webhook is active", "deleteWebhook"),
    ],
)
async def test_faults_are_explained_and_waited_out(link, telegram, gateway, method, status, description, explanation):
    telegram.fail(method, status, description, times=2)
    telegram.say(1, "hi")
    link.listen()
    await gateway.clock.run_until(lambda: None in gateway.problems)
    assert explanation in gateway.problems[0]
    assert len(gateway.messages) == 1


async def test_a_429_on_a_poll_is_obeyed(link, telegram, gateway):
    telegram.fail("getUpdates", 429, retry_after=77)
    link.listen()
    await until(lambda: gateway.clock.sleepers)
    assert list(gateway.clock.sleepers.values()) == [gateway.clock.ms + 77_000]


async def test_updates_may_start_again_from_a_lower_id(link, telegram, gateway, monkeypatch):
    monkeypatch.setattr("adapters.telegram.receiving.POLL_SECONDS", 0)
    telegram.say(1, "before")
    await link.received()
    await until(lambda: "offset" not in telegram.called("getUpdates")[-1])
    telegram.say(1, "a week later")
    telegram.pending[0]["update_id"] = 5
    assert [message.id for message in await link.received()] == ["4242:1000", "4242:5"]


@pytest.mark.parametrize(("token", "cause"), [("", "is not set"), ("my secret words", "does not hold")])
async def test_a_missing_or_malformed_token_is_named(link, monkeypatch, token, cause):
    monkeypatch.setenv("OTHER_TOKEN", token)
    with pytest.raises(ConfigError, match=f"OTHER_TOKEN {cause}.*BotFather") as caught:
        link.build(token_env="OTHER_TOKEN")
    assert "secret words" not in str(caught.value)


@pytest.mark.parametrize("status", [401, 404])
async def test_a_rejected_token_stops_the_bot(link, telegram, status):
    telegram.fail("getMe", status)
    with pytest.raises(ConfigError, match="TELEGRAM_BOT_TOKEN") as caught:
        await link.listen()
    assert telegram.token not in "".join(traceback.format_exception(caught.value))


async def test_an_error_that_quotes_the_token_is_masked(link, telegram, gateway):
    telegram.fail("getMe", 502, f"No route to /bot{telegram.token}/getMe")
    link.listen()
    assert "No route to /bot[secret]/getMe" in (await until(lambda: gateway.problems))[0]


async def test_a_migration_falls_between_the_old_and_the_new_messages(link, telegram, gateway):
    telegram.say(1, "old", chat=-5)
    telegram.say(1, chat=-5, migrate_to_chat_id=-1005)
    telegram.say(1, chat=-1005, migrate_from_chat_id=-5)
    telegram.say(1, "new", chat=-1005)
    old, new = await link.received()
    assert gateway.log == [("accept", old), *[("moved", "tg:-5", "tg:-1005")] * 2, ("accept", new)]


async def test_only_unblocking_makes_a_chat_reachable(link, telegram, gateway):
    telegram.block(1)
    telegram.block(2, False)
    await link.received()
    assert gateway.log == [("reachable", "tg:2")]


async def test_the_menu_has_both_languages_and_no_owner_commands(link, telegram, gateway):
    gateway.commands = [
        Command("help", Words("Help", "帮助"), None),
        Command("allow", Words("Allow", "允许"), None, role=Role.OWNER),
    ]
    link.listen()
    await until(lambda: len(telegram.menus) == 2)
    assert telegram.menus[None] == [{"command": "help", "description": "Help"}]
    assert telegram.menus["zh"] == [{"command": "help", "description": "帮助"}]


@pytest.fixture
async def proxy():
    """Refuses every tunnel, and notes what was asked."""
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        yield f"http://ana:hunter2@127.0.0.1:{server.sockets[0].getsockname()[1]}", asked


@pytest.mark.parametrize("variable", [None, "HTTPS_PROXY", "all_proxy"])
async def test_a_proxy_is_used_and_its_refusal_reported(link, telegram, gateway, proxy, monkeypatch, variable):
    url, asked = proxy
    if variable:
        monkeypatch.setenv(variable, url)
    link.build(api_base=telegram.url.replace("http:", "https:"), proxy=None if variable else url)
    link.listen()
    [problem] = await until(lambda: gateway.problems)
    assert asked[0].startswith(b"CONNECT 127.0.0.1")
    assert "407" in problem and "hunter2" not in problem


async def test_no_proxy_is_honoured(link, telegram, proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", proxy[0])
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    link.build()
    await link.send(1, "direct")
    assert telegram.texts(1) == ["direct"]


async def test_an_unusable_proxy_is_named(link, telegram):
    with pytest.raises(ConfigError, match="socks5://host:port"):
        link.build(proxy=telegram.url.replace("http:", "ftp:"))
