"""An answer as it streams. Its finished blocks are printed for good; the rest is redrawn above the prompt."""

from adapters.terminal.render import finished_length


class Draft:
    def __init__(self) -> None:
        self._printed = ""
        self.tail = ""

    def add(self, text: str) -> str:
        """Returns the blocks that `text` finished."""
        self.tail += text
        length = finished_length(self.tail) if "\n" in text else 0
        finished, self.tail = self.tail[:length], self.tail[length:]
        self._printed += finished
        return finished

    def finish(self, answer: str | None = None) -> str:
        """Returns what is still to print, and starts afresh. An answer that is not what was streamed is given whole."""
        rest = self.tail if answer is None else answer.lstrip().removeprefix(self._printed.lstrip())
        self._printed = self.tail = ""
        return rest
