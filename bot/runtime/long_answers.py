"""Turns a message into a platform's parts. One that would take too many goes as its beginning and a file."""

from typing import Any

from bot.core.adapter import Adapter
from bot.core.chat import File, Outgoing
from bot.core.words import Language, Words

MAX_PARTS = 5
OPENING_PARTS = 2
FILE_NAME = "answer.txt"  # not .md, which many phones cannot open
IN_THE_FILE = Words("That is too long for the chat, so the whole text is in this file.", "内容太长，全文请见这个文件。")


def parts_of(adapter: Adapter[Any], message: Outgoing, language: Language) -> list[Any]:
    """Always the same for the same message, because delivery resumes by counting them."""
    parts = list(adapter.split(message))
    # What has buttons is a question, which must be read where it is answered.
    if len(parts) <= MAX_PARTS or not adapter.sends_files or message.buttons:
        return parts
    opening = list(adapter.split(message.model_copy(update={"text": ""}))) if message.file else parts[:OPENING_PARTS]
    file = File(name=FILE_NAME, data=message.text.encode())
    return [*opening, *adapter.split(Outgoing(text=IN_THE_FILE(language), file=file, late=message.late))]
