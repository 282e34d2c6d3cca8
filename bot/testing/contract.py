"""What every adapter must do, as pytest tests that run the real adapter inside a whole bot.

Write a `Driver` for your platform, and name it in a subclass of `AdapterContract`. `docs/testing.md` has an example.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pytest
import pytest_asyncio

from bot.core.adapter import Adapter
from bot.core.chat import Conversation, File, Outgoing
from bot.core.command import command
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.model import Json
from bot.core.storage import Job, Tx
from bot.core.tool import tool
from bot.testing.clock import FakeClock
from bot.testing.model import FakeModel, Held, call
from bot.testing.scenario import PENDING, Scenario, full_disk, merge

T = TypeVar("T")
LONG = "\n".join(f"第 p{number:03}x 行：河水流过老磨坊 🌊 and on to the sea." for number in range(400))


class Driver(ABC):
    """Plays one person's private chat with the bot, on a stand-in for the platform. That person is the owner.

    A test is skipped if it needs an optional method that the driver leaves out.
    """

    address: ClassVar[str]
    """The chat's address. The part before the colon names the adapter in the configuration."""
    adapter: ClassVar[type[Adapter[Any]] | None] = None
    """The adapter's class, unless its package is installed."""
    environment: ClassVar[Mapping[str, str]] = {}
    """Variables to set, such as the stand-in's token."""
    splits: ClassVar[bool] = True
    """Whether a text of 15,000 characters is more than one message."""

    def __init__(self, bot: Scenario) -> None:
        """The bot has a `folder` and a `clock` by now, and starts once `platform` has been entered."""
        self.bot = bot

    @abstractmethod
    def platform(self) -> AbstractAsyncContextManager[Json | None]:
        """Run the stand-in, and yield the adapter's section of the configuration, or None if it has none."""

    @abstractmethod
    async def say(self, text: str) -> Any:
        """Write to the bot, without waiting for it. Return whatever `repeat` needs."""

    @property
    @abstractmethod
    def texts(self) -> Sequence[str]:
        """The bot's messages, as the person sees them now."""

    @property
    def acknowledged(self) -> bool | None:
        """Whether the adapter has acknowledged all that was said. None if the platform has no such thing."""
        return None

    async def tick(self) -> None:  # noqa: B027
        """Do whatever the platform does as time passes, such as calling a webhook again."""

    async def leave(self) -> None:  # noqa: B027
        """Close the person's connection, at the end of the test and before the bot stops."""

    async def repeat(self, said: Any) -> None:
        """Deliver again the message for which `say` returned this. Optional."""
        pytest.skip("The driver has no `repeat`.")

    def fail_sends(self, times: int) -> None:
        """Answer the next sends with a passing fault. Optional, together with `recover`."""
        pytest.skip("The driver has no `fail_sends`.")

    def recover(self) -> None:
        """Drop the faults that are left."""
        pytest.skip("The driver has no `recover`.")

    async def upload(self, name: str, data: bytes) -> None:
        """Send the bot a file. Optional."""
        pytest.skip("The driver has no `upload`.")

    @property
    def files(self) -> Sequence[tuple[str, bytes]]:
        """The name and content of each file that the bot has sent. Optional."""
        pytest.skip("The driver has no `files`.")

    @property
    def name(self) -> str:
        return self.address.partition(":")[0]

    async def wait(self, probe: Callable[[], T]) -> T:
        """Let time pass, for the bot and the platform, until `probe` holds."""

        async def ticked() -> T:
            await self.tick()
            return probe()

        return await self.bot.clock.run_until(ticked, step=0.1)

    async def expect(self, text: str) -> str:
        """Wait for a message that holds the text, and return the newest such."""
        return (await self.wait(lambda: [shown for shown in self.texts if text in shown]))[-1]

    async def ask(self, text: str) -> str:
        """Write to the bot, and return everything that it says to that."""
        before = len(self.texts)
        await self.say(text)
        await self.wait(lambda: self.texts[before:])
        await self.settled()
        return "\n".join(self.texts[before:])

    async def post(self, message: Outgoing) -> None:
        """Have the bot write to the chat unasked."""
        await self.bot.host.store.write(lambda tx: tx.send(tx.open_conversation(self.address).id, message))

    async def settled(self) -> None:
        """Let time pass until no input, turn or message is pending."""
        await self.wait(lambda: not self.bot.sql(PENDING))


class Errands(Feature):
    """What the tests need of a feature: a call to approve, a message for later, and a reader of attachments."""

    def __init__(self) -> None:
        self.deployed: list[str] = []
        self.received: list[tuple[str, bytes]] = []

        @tool(level="approve")
        async def deploy(target: str) -> str:
            """Deploy."""
            self.deployed.append(target)
            return "deployed"

        @command("later", "Say something in an hour")
        async def later(ctx: Context, text: str) -> str:
            if text:
                await ctx.schedule(ctx.now() + timedelta(hours=1), self.name, text)
            return "In an hour."

        super().__init__("contract", tools=[deploy], commands=[later])

    async def note(self, ctx: Context) -> str:
        for attachment in (each for item in ctx.inputs for each in item.attachments):
            self.received.append((attachment.name, await ctx.host.fetch(ctx.conversation, attachment)))
        return ""

    def run_job(self, tx: Tx, job: Job) -> None:
        tx.send(job.conversation_id, Outgoing(text=job.text, origin=job.origin))


def marks(text: str) -> list[str]:
    return re.findall(r"p\d{3}x", text)


@pytest.mark.asyncio
class FrontEndContract:
    """The tests for any way into the bot, even one that has no redelivery, size limit or send that can fail."""

    driver: ClassVar[type[Driver]]

    @pytest_asyncio.fixture
    async def chat(self, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> AsyncIterator[Driver]:
        """The driver, with the bot running. Your own tests in the subclass may use it too."""
        for name, value in self.driver.environment.items():
            monkeypatch.setenv(name, value)
        config = {"language": "en", "access": {"owners": [self.driver.address]}}
        async with FakeModel() as model:
            chat = self.driver(bot := Scenario(tmp_path, model, FakeClock(), config, [Errands()]))
            if chat.adapter:
                bot.adapters[chat.name] = chat.adapter
            async with chat.platform() as section:
                if section is not None:
                    bot.config = merge(bot.config, {"adapters": {chat.name: section}})
                await bot.start()
                try:
                    yield chat
                finally:
                    await chat.leave()
                    await bot.stop()

    @pytest.fixture
    def many_parts(self, chat: Driver, monkeypatch: pytest.MonkeyPatch) -> None:
        """Keep a long text in parts. What is two messages on one platform is ten on another, and would go as a file."""
        monkeypatch.setattr(type(chat.bot.host.adapter(chat.name)), "sends_files", False)

    async def test_a_message_is_answered(self, chat: Driver) -> None:
        chat.bot.model.script("你好，Ana。")
        assert await chat.ask("早上好 🌞") == "你好，Ana。"
        assert "早上好 🌞" in chat.bot.model.last.last

    async def test_nothing_is_acknowledged_or_lost_while_the_store_fails(self, chat: Driver) -> None:
        await chat.ask("Hello")
        with full_disk() as commit:
            await chat.say("p001x")
            await chat.wait(lambda: commit.call_count >= 3 or chat.acknowledged)
            assert not chat.acknowledged, "Acknowledge a message only after `gateway.accept` has returned."
            await chat.say("p002x")
        await chat.wait(lambda: "p002x" in chat.bot.model.last.prompt)
        await chat.settled()
        assert marks(chat.bot.model.last.prompt) == ["p001x", "p002x"]

    @pytest.mark.usefixtures("many_parts")
    @pytest.mark.parametrize("answer", [LONG, LONG.replace("\n", " ")], ids=["lines", "one line"])
    async def test_a_long_answer_arrives_whole_and_is_split_for_a_platform(self, chat: Driver, answer: str) -> None:
        chat.bot.model.script(answer)
        shown = await chat.ask("Tell a long story")
        assert len(chat.texts) > 1 or not chat.splits
        assert marks(shown) == marks(answer) and shown.count("🌊") == 400

    async def test_a_turn_that_a_crash_cut_short_is_answered_once(self, chat: Driver) -> None:
        chat.bot.model.script(held := Held(), "At last.")
        await chat.say("Think hard")
        await chat.wait(held.reached.is_set)
        await chat.bot.crash()
        await chat.expect("At last.")
        await chat.settled()
        assert list(chat.texts) == ["At last."]

    async def test_a_chat_can_be_written_to_unasked_after_a_restart(self, chat: Driver) -> None:
        await chat.ask("/later tea")
        await chat.bot.restart()
        chat.bot.clock.advance(3600)
        await chat.wait(lambda: len(chat.texts) > 1)
        await chat.settled()
        assert ["tea" in text for text in chat.texts[1:]] == [True]

    async def test_every_command_is_answered_when_typed(self, chat: Driver) -> None:
        for each in chat.bot.host.commands:
            reply = await chat.ask(f"/{each.name}")
            assert "There is no /" not in reply and "log has the details" not in reply, each.name
        assert chat.address in await chat.ask("/whoami")
        assert not chat.bot.model.requests and not chat.bot.sql("SELECT error FROM outbox")


class AdapterContract(FrontEndContract):
    """The tests for an adapter to a chat platform. Subclass it as `TestSomething`, and set `driver`."""

    async def test_a_message_that_comes_again_is_answered_once_even_after_a_crash(self, chat: Driver) -> None:
        chat.bot.model.script("One.", "Two.", "Three.")
        message = await chat.say("p001x")
        await chat.expect("One.")
        await chat.repeat(message)
        await chat.ask("Go on")
        await chat.bot.crash()
        await chat.repeat(message)
        await chat.ask("Go on")
        assert list(chat.texts) == ["One.", "Two.", "Three."]
        assert marks(chat.bot.model.last.prompt) == ["p001x"]

    async def test_a_runaway_answer_arrives_whole_as_a_file(self, chat: Driver) -> None:
        if not (chat.splits and chat.bot.host.adapters[chat.name].sends_files):
            pytest.skip("The adapter does not both split texts and send files.")
        chat.bot.model.script(answer := "\n".join([LONG] * 6))
        await chat.say("Tell a story without an end")
        await chat.wait(lambda: chat.files)
        await chat.settled()
        assert list(chat.files) == [("answer.txt", answer.encode())] and len(chat.texts) == 3

    async def test_sends_are_retried_in_order_after_a_fault(self, chat: Driver) -> None:
        chat.fail_sends(2)
        chat.bot.model.script("First.")
        await chat.say("Hello")
        await chat.wait(lambda: chat.bot.host.delivery.stalled)
        await chat.post(Outgoing(text="Second."))
        await chat.settled()
        assert list(chat.texts) == ["First.", "Second."]

    @pytest.mark.usefixtures("many_parts")
    async def test_a_split_answer_goes_on_after_a_crash_from_where_it_stopped(
        self, chat: Driver, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        if not chat.splits:
            pytest.skip("The adapter does not split texts.")
        chat.fail_sends(0)  # a driver that cannot skips here, and not inside the bot
        adapter = chat.bot.host.adapters[chat.name]
        send = adapter.send

        async def send_then_fail(conversation: Conversation, part: object) -> None:
            await send(conversation, part)
            chat.fail_sends(1000)

        monkeypatch.setattr(adapter, "send", send_then_fail)
        chat.bot.model.script(LONG)
        await chat.say("Tell a long story")
        await chat.wait(lambda: chat.bot.host.delivery.stalled)
        await chat.bot.kill()
        assert len(chat.texts) == 1
        chat.recover()
        await chat.bot.start()
        await chat.settled()
        assert marks("\n".join(chat.texts)) == marks(LONG)

    async def test_files_travel_both_ways(self, chat: Driver) -> None:
        data = bytes(range(256)) * 5
        await chat.upload("纪要.bin", data)
        await chat.expect("Noted.")
        assert chat.bot.host.feature(Errands).received == [("纪要.bin", data)]
        await chat.post(Outgoing(text="Here it is.", file=File(name="报告.bin", data=data)))
        await chat.settled()
        assert list(chat.files) == [("报告.bin", data)] and chat.texts[-1] == "Here it is."

    @pytest.mark.parametrize(("verb", "runs"), [("approve", ["prod"]), ("deny", [])])
    async def test_an_approval_is_decided_by_typing_what_the_question_shows(
        self, chat: Driver, verb: str, runs: list[str]
    ) -> None:
        chat.bot.model.script(call("deploy", target="prod"), "Over.")
        await chat.say("Deploy")
        [typed] = re.findall(rf"/{verb} \w+", await chat.expect("/approve"))
        await chat.say(typed)
        await chat.expect("Over.")
        assert chat.bot.host.feature(Errands).deployed == runs
