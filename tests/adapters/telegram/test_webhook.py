import asyncio
import io

import pytest
from aiohttp import ClientSession
from aiohttp.test_utils import unused_port
from pydantic import ValidationError

from adapters.telegram import TelegramAdapter
from adapters.telegram.webhook import MAX_BODY, SECRET_HEADER
from bot.core.errors import ConfigError
from bot.testing import until


@pytest.fixture
def url(link):
    port = unused_port()
    link.build(webhook_url=(url := f"http://127.0.0.1:{port}/hook"), webhook_listen=port)
    return url


@pytest.fixture
async def post(link, telegram, gateway, url):
    """Starts the webhook, and gives a way to post to it by hand."""
    link.listen()
    await until(lambda: gateway.problems)
    async with ClientSession() as session:

        async def post(body, secret=telegram.webhook["secret_token"]):
            headers = {SECRET_HEADER: secret} if secret else {}
            async with session.post(url, data=io.BytesIO(body), headers=headers) as response:
                return response.status

        yield post


async def test_an_update_is_taken_only_once_it_is_stored(post, telegram, gateway):
    telegram.say(1, "one")
    telegram.edit(1, telegram.say(1, "two"), "three")
    gateway.disk_full = True
    assert await telegram.deliver() == 503
    gateway.disk_full = False
    assert await telegram.deliver() == 200
    assert [(m.text, m.edited) for m in gateway.messages] == [("one", False), ("two", False), ("three", True)]
    assert telegram.webhook["max_connections"] == "1" and "my_chat_member" in telegram.webhook["allowed_updates"]
    assert not telegram.called("getUpdates")


@pytest.mark.parametrize("secret", [None, "mistyped", "密码"])
async def test_the_secret_is_required(post, secret):
    assert await post(b'{"update_id": 1}', secret) == 403


async def test_bodies_that_hold_no_update(post, gateway):
    for body in b"", b"{", b"\xff", b"[]", b"[" * 100_000, b'{"update_id": 1, "message": 3}':
        assert await post(body) == 200
    assert await post(b" " * (MAX_BODY + 1)) == 413
    assert not gateway.messages


async def test_the_owners_secret_is_used_if_telegram_can_take_it(link, telegram, url, monkeypatch):
    monkeypatch.setenv("TELEGRAM_WEBHOOK_SECRET", "words with spaces in them")
    with pytest.raises(ConfigError, match="TELEGRAM_WEBHOOK_SECRET must be"):
        await link.adapter.listen()
    monkeypatch.setenv("TELEGRAM_WEBHOOK_SECRET", "chosen-by-the-owner")
    link.listen()
    assert await until(lambda: telegram.webhook.get("secret_token")) == "chosen-by-the-owner"


async def test_a_port_in_use_is_named(link, telegram, url):
    link.build(webhook_url=url, webhook_listen=telegram.url.removeprefix("http://"))
    with pytest.raises(ConfigError, match="another webhook_listen"):
        await link.listen()


@pytest.mark.parametrize("listen", ["localhost", "0", "70000", "http://127.0.0.1:80"])
def test_a_bad_listen_address_is_explained(listen):
    with pytest.raises(ValidationError, match="write a port"):
        TelegramAdapter.Config(webhook_listen=listen)


async def test_a_refused_url_is_explained_and_tried_again(link, telegram, gateway, url):
    telegram.fail("setWebhook", 400, "Bad Request: bad webhook: Failed to resolve host")
    link.listen()
    await gateway.clock.run_until(lambda: telegram.webhook["url"], step=30)
    assert "Failed to resolve host" in gateway.problems[0]


async def test_failing_deliveries_are_reported_until_they_work(post, telegram, gateway):
    telegram.say(1, "hi")
    telegram.webhook_trouble = {"last_error_date": gateway.clock.ms // 1000 + 600, "last_error_message": "SSL error"}
    await gateway.clock.run_until(lambda: "SSL error" in (gateway.problems[-1] or ""), step=10)
    await telegram.deliver()
    await gateway.clock.run_until(lambda: gateway.problems[-1] is None, step=30)


@pytest.mark.parametrize("ours", [True, False])
async def test_polling_removes_only_the_bots_own_webhook(post, link, telegram, gateway, ours):
    link.listening.cancel()
    await asyncio.gather(link.listening, return_exceptions=True)
    await link.adapter.close()
    link.listening = None
    link.build()
    telegram.say(1, "sent meanwhile")
    if ours:
        assert [message.text for message in await link.received()] == ["sent meanwhile"]
    else:
        telegram.webhook["url"] += "/theirs"
        link.listen()
        assert "deleteWebhook" in await until(lambda: gateway.problems[-1])
        assert not telegram.called("deleteWebhook")
