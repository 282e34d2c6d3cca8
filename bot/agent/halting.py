"""The error of a tool call that the bot itself has stopped."""

from bot.core.errors import ToolError
from bot.core.events import Failure


class Halted(ToolError):
    """The tool was not run, or not to its end. The log keeps `failure` beside the words that the model gets."""

    def __init__(self, failure: Failure, message: str) -> None:
        super().__init__(message)
        self.failure: Failure = failure
