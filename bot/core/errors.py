"""Errors that a person or a model can act on."""


class CardloopError(Exception):
    """An expected failure. Its message names the cause and the remedy, so it is shown without a traceback."""


class ConfigError(CardloopError):
    """The configuration, a file that it names or a credential is wrong."""


class StoreError(CardloopError):
    """The database cannot be used just now. Nothing of the failed write was kept."""


class ToolError(CardloopError):
    """A tool call has failed. The model gets the message as the call's result."""

    def __init__(self, *args: object, outside: bool = False, sources: tuple[int, ...] = ()) -> None:
        """As in a `Result`, `outside` marks outside content, and `sources` names the events whose words it holds."""
        super().__init__(*args)
        self.outside, self.sources = outside, sources


class Refused(CardloopError):
    """A command or a model call is refused. The chat gets the message."""

    def __init__(self, message: str, *, quiet: bool = False) -> None:
        """A `quiet` refusal of a turn sends nothing, because the chat has been told already."""
        super().__init__(message)
        self.quiet = quiet
