"""The kinds of item that a timeline is made of."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from bot.core.chat import Button
from bot.core.events import Failure

Outcome = Literal["running", "awaiting_approval", "done", "background", "cancelled", "rejected"] | Failure
"""`background` is a job that has started and reports later. `rejected` is a person's no, and `denied` a rule's."""


class _Item(BaseModel, frozen=True):
    id: str
    time: int
    text: str = ""
    markdown: bool = False
    key: str | None = None
    """The key of its event, if the log has it."""
    clipped: bool = False
    """The text is only the beginning of that event's."""
    links: dict[str, int] = {}
    """The keys that the text cites and that exist, each with the id of its conversation."""


class ShownFile(BaseModel, frozen=True):
    name: str
    size: int | None
    post: int | None
    """The post from which it can be downloaded, while its bytes are kept."""


class Said(_Item, frozen=True):
    """A person's message or command."""

    kind: Literal["said"] = "said"
    speaker: str = ""
    message_id: str | None = None
    files: tuple[ShownFile, ...] = ()
    waiting: bool = False
    """It is stored, and its turn has not begun."""
    edited: bool = False


class Answer(_Item, frozen=True):
    """The model's words."""

    kind: Literal["answer"] = "answer"
    stage: Literal["final", "remark", "writing", "broken_off"]


class Call(_Item, frozen=True):
    """A tool call. Its text is the result."""

    kind: Literal["call"] = "call"
    name: str
    arguments: str
    outcome: Outcome
    confirmation: str = ""


class Approval(_Item, frozen=True):
    kind: Literal["approval"] = "approval"
    question: str
    state: Literal["waiting", "approved", "rejected", "interrupted", "lapsed"]
    always: str | None = None
    """The label of the choice that also allows later calls, if there is one."""
    always_means: str = ""


class Posted(_Item, frozen=True):
    """A command's reply, a ping, a reminder or a file."""

    kind: Literal["posted"] = "posted"
    post: int | None = None
    buttons: tuple[tuple[Button, ...], ...] = ()
    files: tuple[ShownFile, ...] = ()
    failed: bool = False


class News(_Item, frozen=True):
    """Something that a feature told the model, such as a job's end. Only a job's report has a text."""

    kind: Literal["news"] = "news"
    source: str
    summary: str = ""
    outcome: Outcome | None = None


class Mark(_Item, frozen=True):
    """A line about the chat itself."""

    kind: Literal["mark"] = "mark"
    what: Literal["notice", "stopped", "unanswered", "erased"]


Item = Annotated[Said | Answer | Call | Approval | Posted | News | Mark, Field(discriminator="kind")]
