"""Reduces a conversation to what a tiny model can follow, and can read in a few seconds."""

from collections.abc import Sequence

from bot.core.model import Message

# In bytes, since no text has more tokens than bytes, whatever its language.
HISTORY_BYTES = 3000
MESSAGE_BYTES = 2400
_TEMPLATE_BYTES = 12


def is_conversation(messages: Sequence[Message]) -> bool:
    """False for a background call, such as a summary, whose own prompt is the whole point."""
    return any(message.key for message in messages)


def plain_text(message: Message) -> str:
    """Without the heading and the note, which a tiny model imitates instead of answering."""
    plain = message.words if message.key else message.text
    return plain.strip().encode()[:MESSAGE_BYTES].decode(errors="ignore")


def plain_history(messages: Sequence[Message]) -> list[Message]:
    """The latest talk, starting with the user and alternating, as every chat template accepts."""
    talk: list[Message] = []
    for message in _without_tool_use(messages):
        if not (text := plain_text(message)):
            continue
        if talk and talk[-1].role == message.role:
            # The end is kept, because the newest of several unanswered messages is the one to answer.
            text = f"{talk.pop().text}\n{text}".encode()[-MESSAGE_BYTES:].decode(errors="ignore")
        talk.append(Message(message.role, text))
    return _recent(talk)


def _without_tool_use(messages: Sequence[Message]) -> list[Message]:
    """Shown a request and a tool's answer to it, the model makes up such an answer to the next request."""
    kept: list[Message] = []
    used_tool = False
    for message in messages:
        if message.calls and not used_tool:
            used_tool = True
            del kept[-1:]  # the request
        elif message.role == "user":
            used_tool = False
        if not used_tool and message.role != "tool":
            kept.append(message)
    return kept


def _recent(talk: list[Message]) -> list[Message]:
    """Old talk is dropped in large steps, because each change at the start makes the server read everything again."""
    sizes = [len(message.text.encode()) + _TEMPLATE_BYTES for message in talk]
    start = size = 0
    for index, message in enumerate(talk):
        size += sizes[index]
        if size > HISTORY_BYTES and message.role == "user":
            while start < index and size > HISTORY_BYTES // 3:
                size -= sizes[start]
                start += 1
    recent = talk[start:]
    return recent[1:] if recent and recent[0].role != "user" else recent
