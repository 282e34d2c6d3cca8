"""The line that the person types in. It stays open for the whole chat, so no key is lost between messages."""

from collections.abc import Callable, Iterable
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from bot.kit.text import well_formed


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
    """`interrupt` gets Ctrl-C, and says whether there was anything to stop. If not, the line is cleared."""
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
