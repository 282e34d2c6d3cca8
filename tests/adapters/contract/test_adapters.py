"""The shipped contract, run on each of the project's own adapters."""

import pytest

from bot.testing.contract import LONG, AdapterContract, FrontEndContract
from tests.adapters.contract.front_ends import Terminal, Web
from tests.adapters.contract.platforms import ILink, Polling, Webhook, WeCom


class OwnPlatform(AdapterContract):
    async def test_an_upload_is_saved_in_the_workspace(self, chat):
        await chat.upload("纪要.bin", data := bytes(range(256)) * 5)
        await chat.expect("Noted.")
        [saved] = (chat.bot.folder / "data" / "workspaces").rglob("*纪要.bin")
        assert saved.read_bytes() == data


class OwnFrontEnd(FrontEndContract):
    async def test_a_long_answer_is_one_message(self, chat):
        chat.bot.model.script(LONG)
        await chat.ask("Tell a long story")
        assert len(chat.texts) == 1


class TestTelegramPolling(OwnPlatform):
    driver = Polling


class TestTelegramWebhook(OwnPlatform):
    driver = Webhook


class TestWeChat(OwnPlatform):
    driver = ILink


class TestWeCom(OwnPlatform):
    driver = WeCom

    @pytest.fixture(autouse=True)
    def no_drafts(self, monkeypatch):
        """On a busy machine, drafts would take the faults that are meant for answers."""
        monkeypatch.setattr("adapters.wecom.streams.SLOW_SECONDS", 1000)


class TestTerminal(OwnFrontEnd):
    driver = Terminal


class TestWeb(OwnFrontEnd):
    driver = Web
