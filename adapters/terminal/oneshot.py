"""The chat as a script uses it: answers go to stdout, and everything else to stderr."""

import asyncio
import sys
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.output import create_output
from rich.console import Console

from adapters.terminal import render
from adapters.terminal.attached import AttachedChat
from adapters.terminal.render import with_file_saved
from bot import CardloopError, Chat, Outgoing, Words
from bot.kit import stream
from bot.kit.text import parse_command

NOBODY_TO_ASK = Words(
    "Denied, since there is no terminal to ask in. Run this in one, or allow the tool with a `gate` rule.",
    "没有可供询问的终端，已拒绝。请在终端中运行，或用 `gate` 规则放行该工具。",
)
NO_ANSWER = Words("The turn ended without an answer.", "本轮结束，没有回答。")
UNREACHABLE = Words(
    "The model is not answering ({reason}). Check the connection and the provider, then try again.",
    "模型没有响应（{reason}）。请检查网络和服务商后重试。",
)
LEFT_OPEN = Words(
    "Denied a call that awaited approval in a terminal that has closed.", "已拒绝一个在已关闭的终端中等待批准的调用。"
)
BUSY = Words(
    "Waiting for the turn that is running in this chat. `cardloop chat -m /stop` ends it.",
    "正在等待本会话中进行的一轮结束。`cardloop chat -m /stop` 可以停止它。",
)

IDLE_POLL_SECONDS, SILENT_POLLS = 0.05, 40
MAX_RETRY_SECONDS = 10
"""The bot waits out an outage of any length. A script gets a failure once the pauses add up to this."""


class OneShot:
    def __init__(self, chat: Chat | AttachedChat) -> None:
        self._chat, self._is_attached = chat, isinstance(chat, AttachedChat)
        self._is_behind = False
        """The running turn is another terminal's, so it is not ours to stop or to approve for."""
        self._events = aiter(chat.events())
        self._stderr = Console(stderr=True, highlight=False, soft_wrap=True)

    async def run(self, messages: list[str]) -> None:
        try:
            for text in messages:
                _print_answer(await self._ask(text))
        except (asyncio.CancelledError, KeyboardInterrupt):
            with suppress(CardloopError):  # the bot may have gone
                await (self._chat.withdraw() if self._is_behind else self._chat.cancel())  # or the turn would go on
            raise

    async def _await_idle(self, chat: AttachedChat) -> None:
        """Wait out another terminal's turn, which a message sent now would join."""
        polls = 0
        while self._chat.state != "idle":
            self._is_behind = True
            if chat.state == "awaiting_approval" and await chat.is_alone():
                with suppress(CardloopError):  # it has just been settled
                    await chat.reject()
                    self._stderr.print(render.line(LEFT_OPEN(await chat.language())))
            if (polls := polls + 1) == SILENT_POLLS:
                self._stderr.print(render.line(BUSY(await self._chat.language())))
            await asyncio.sleep(IDLE_POLL_SECONDS)
        self._is_behind = False

    async def _ask(self, text: str) -> Outgoing:
        if isinstance(self._chat, AttachedChat) and not parse_command(text):
            await self._await_idle(self._chat)
        self._is_behind = self._is_attached and self._chat.state != "idle"
        message_id = await self._chat.send(text)
        ours, answer, paused = False, None, 0.0
        while True:
            match event := await anext(self._events):
                case stream.TurnStarted():
                    ours = message_id in event.message_ids
                    self._is_behind = self._is_attached and not ours
                case stream.Remark() if ours:
                    _print_answer(Outgoing(text=event.text, markdown=True))
                case stream.Answer() if ours:
                    answer = Outgoing(text=event.text, markdown=True)
                case stream.TurnDone() if ours:
                    if answer is None:
                        raise CardloopError(render.harmless(event.error or NO_ANSWER(await self._chat.language())))
                    return answer
                case stream.Posted(message) if message.reply_to == message_id:
                    if message.failed or not parse_command(text):
                        raise CardloopError(render.harmless(message.text))
                    return await with_file_saved(message, await self._chat.language())
                case stream.Retrying() | stream.ApprovalRequest() if self._is_behind:
                    pass
                case stream.Retrying():
                    if (paused := paused + event.delay) > MAX_RETRY_SECONDS:
                        await self._give_up(event, ours)
                case stream.ApprovalRequest():
                    await self._decide(event)
                case stream.Posted(message):
                    self._stderr.print(render.posted(await with_file_saved(message, await self._chat.language())))
                case stream.Answer() | stream.Remark() | stream.Notice():
                    self._stderr.print(render.line(event.text))

    async def _give_up(self, event: stream.Retrying, ours: bool) -> None:
        if ours:  # an earlier run's turn keeps its place
            await self._chat.cancel()
        raise CardloopError(UNREACHABLE(await self._chat.language(), reason=event.reason))

    async def _decide(self, request: stream.ApprovalRequest) -> None:
        language = await self._chat.language()
        self._stderr.print(render.approval(request, language))
        if sys.stdin.isatty() and sys.stderr.isatty():
            allowed = await _confirm(render.ALLOW(language))
        else:
            self._stderr.print(render.line(NOBODY_TO_ASK(language)))
            allowed = False
        await (self._chat.approve(request.id) if allowed else self._chat.reject(request.id))


async def _confirm(question: str) -> bool:
    session: PromptSession[str] = PromptSession(output=create_output(sys.stderr))
    try:
        return render.DECISIONS.get((await session.prompt_async(question)).strip().lower(), False)
    except EOFError:
        return False


def _print_answer(message: Outgoing) -> None:
    if sys.stdout.isatty():
        Console(highlight=False).print(render.posted(message))
    else:
        print(render.harmless("\n".join([message.text, *render.hints(message)])), flush=True)
