"""The chat as a person uses it: everything that happens is printed above a prompt that is always live."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import assert_never

from prompt_toolkit import PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout
from rich.console import Console, RenderableType

from adapters.terminal import render
from adapters.terminal.attached import AttachedChat
from adapters.terminal.render import Draft, with_file_saved
from bot import CardloopError, Chat, Language, Words
from bot.kit import stream
from bot.kit.text import parse_command, well_formed

WELCOME = Words(
    "Cardloop, with {model}. /help lists commands, Ctrl-C stops an answer, Ctrl-D leaves.",
    "Cardloop，模型：{model}。/help 查看命令，Ctrl-C 停止回答，Ctrl-D 退出。",
)
ATTACHED = Words(
    "Attached to the running bot, which goes on when you leave.", "已连接到运行中的机器人，退出后它会继续运行。"
)
LEAVE = Words("Leave the chat", "退出对话")
WORKING = Words("Working…", "处理中…")
THINKING = Words("Thinking…", "思考中…")
STOPPED = Words("Stopped.", "已停止。")
RETRYING = Words("The model failed ({reason}). Starting this answer again…", "模型出错（{reason}），正在重新回答…")

HISTORY_FILE = "terminal-history"


class Interactive:
    def __init__(self, chat: Chat | AttachedChat, model: str, commands: Mapping[str, Words], data_dir: Path) -> None:
        self._chat, self._model, self._descriptions = chat, model, {**commands, "exit": LEAVE}
        self._console = Console(file=sys.stdout, highlight=False)
        self._language: Language = "en"
        self._draft = Draft()
        self._activity: Words | None = None
        self._approvals: list[str] = []
        self._typed: asyncio.Queue[str | None] = asyncio.Queue()
        """Lines in the order entered, with None for Ctrl-C."""
        self._prompt = open_prompt(
            data_dir / HISTORY_FILE,
            CommandCompleter(self._commands),
            self._typed.put_nowait,
            self._interrupt,
        )

    async def run(self) -> None:
        self._language = await self._chat.language()
        await self._print(render.line(WELCOME(self._language, model=self._model), "dim"))
        if isinstance(self._chat, AttachedChat):
            await self._print(render.line(ATTACHED(self._language), "dim"))
        with patch_stdout():
            tasks = [
                asyncio.create_task(job) for job in (self._run_prompt(), self._handle_input(), self._show_events())
            ]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
        for task in done:
            task.result()

    async def _run_prompt(self) -> None:
        with suppress(EOFError):
            await self._prompt.prompt_async(self._above_cursor)
        await self._typed.join()

    async def _handle_input(self) -> None:
        while True:
            text = await self._typed.get()
            if text and parse_command(text) in (("exit", ""), ("quit", "")):
                return
            try:
                if text is None:
                    await self._chat.cancel()
                elif text.strip():
                    await self._submit(text)
            except CardloopError as error:
                await self._print(render.line(str(error), "red"))
            self._typed.task_done()

    async def _submit(self, text: str) -> None:
        decision = render.DECISIONS.get(text.strip().lower())
        if self._asking and decision is not None:
            approval = self._approvals.pop(0)
            await self._print(render.line(render.ALLOW(self._language) + text, "bold"))
            await (self._chat.approve(approval) if decision else self._chat.reject(approval))
        else:
            await self._print(render.line(f"> {text}", "bold cyan"))
            await self._chat.send(text)

    @property
    def _asking(self) -> bool:
        """Whether an approval awaits its answer. It may have been settled by /approve, or by running out of time."""
        return bool(self._approvals) and self._chat.state == "awaiting_approval"

    def _interrupt(self) -> bool:
        if busy := self._chat.state != "idle":
            self._typed.put_nowait(None)
        return busy

    async def _show_events(self) -> None:
        async for event in self._chat.events():
            await self._show(event)
            self._prompt.app.invalidate()

    async def _show(self, event: stream.StreamEvent) -> None:
        match event:
            case stream.TurnStarted():
                self._activity = WORKING
            case stream.ReasoningDelta():
                self._activity = THINKING
            case stream.TextDelta():
                self._activity = WORKING
                await self._print_markdown(self._draft.add(event.text))
            case stream.Answer() | stream.Remark():
                await self._print_markdown(self._draft.finish(event.text))
            case stream.ToolDispatch():
                await self._print_markdown(self._draft.finish())
                await self._print(render.tool_call(event))
            case stream.ApprovalRequest():
                await self._print_markdown(self._draft.finish())
                await self._print(render.approval(event, self._language))
                self._approvals.append(event.id)
            case stream.ToolResult():
                if self._chat.state != "awaiting_approval":
                    self._approvals.clear()
                await self._print(render.tool_result(event))
            case stream.ToolProgress():
                await self._print(render.line(event.text, "dim"))
            case stream.Notice():
                await self._print(render.line(event.text, "yellow" if event.level == "warn" else "dim"))
            case stream.Retrying():
                self._draft.finish()
                await self._print(render.line(RETRYING(self._language, reason=event.reason), "yellow"))
            case stream.TurnDone():
                await self._end_turn(event)
            case stream.Posted():
                self._language = await self._chat.language()
                await self._print(render.posted(await with_file_saved(event.message, self._language)), "")
            case stream.UsageReport() | stream.CompactionStarted() | stream.CompactionDone():
                pass
            case _:
                assert_never(event)

    async def _end_turn(self, event: stream.TurnDone) -> None:
        self._activity = None
        self._approvals.clear()
        await self._print_markdown(self._draft.finish())
        if event.cancelled:
            await self._print(render.line(STOPPED(self._language), "dim"), "")
        elif event.error:
            await self._print(render.line(event.error, "red"), "")

    async def _print_markdown(self, text: str) -> None:
        if text.strip():
            await self._print(render.markdown(text), "")

    async def _print(self, *items: RenderableType) -> None:
        async with in_terminal():
            for item in items:
                self._console.print(item)

    def _above_cursor(self) -> AnyFormattedText:
        if self._asking:
            return render.ALLOW(self._language)
        with self._console.capture() as capture:
            if self._draft.tail.strip():
                self._console.print(render.markdown(self._draft.tail), width=self._console.width - 1)
            elif self._activity:
                self._console.print(render.line(self._activity(self._language), "dim"))
        room = max(1, self._console.height - 6)
        return ANSI("".join(capture.get().splitlines(keepends=True)[-room:]) + "> ")

    def _commands(self) -> dict[str, str]:
        return {name: words(self._language) for name, words in self._descriptions.items()}


class CommandCompleter(Completer):
    def __init__(self, descriptions: Callable[[], dict[str, str]]) -> None:
        self._descriptions = descriptions

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor.lower()
        for name, description in self._descriptions().items():
            if typed and f"/{name}".startswith(typed):
                yield Completion(f"/{name}", -len(typed), display_meta=description)


class PrivateHistory(FileHistory):
    def store_string(self, string: str) -> None:
        try:
            Path(str(self.filename)).touch(mode=0o600)
            super().store_string(well_formed(string))
        except OSError:
            return  # with the disk full, the line is still worth sending


def open_prompt(
    history: Path, completer: Completer, submit: Callable[[str], None], interrupt: Callable[[], bool]
) -> PromptSession[str]:
    """Make the line that the person types in. It stays open for the whole chat, so no key is lost between messages.

    `interrupt` gets Ctrl-C, and says whether there was anything to stop. If not, the line is cleared.
    """
    keys = KeyBindings()

    @keys.add("c-c")
    @keys.add("<sigint>")
    def stop_or_clear(event: KeyPressEvent) -> None:
        if not interrupt():
            event.current_buffer.reset()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    def accept(buffer: Buffer) -> bool:
        submit(buffer.text)
        return False  # empties the line

    session: PromptSession[str] = PromptSession(
        history=PrivateHistory(history),
        completer=completer,
        key_bindings=keys,
        erase_when_done=True,
        reserve_space_for_menu=4,
    )
    session.default_buffer.accept_handler = accept
    session.app.min_redraw_interval = 0.05
    return session
