"""The text of the short files that came with a message, which the model was shown without calling a tool."""

from collections.abc import Collection
from contextlib import suppress

from bot.core.chat import Conversation
from bot.core.config import Config
from bot.core.errors import ToolError
from bot.core.storage import Db
from bot.features.workspace.attachments import MOST_SHOWN_BYTES, paths_of
from bot.features.workspace.folder import Workspace
from bot.store import events, projection


def short_texts(db: Db, config: Config, conversation: Conversation, keys: Collection[int]) -> list[str]:
    texts, workspace = [], Workspace(config, conversation)
    for message in events.get(db, conversation.id, keys).values():
        for path in sorted(paths_of([message])):
            try:
                with workspace.open(path) as file:
                    data = file.read(MOST_SHOWN_BYTES + 1)
            except ToolError:  # it was moved, or an erasure that was cut short has deleted it
                shown = [each for each in projection.load(db, conversation.id) if each.turn == message.turn]
                texts += [entry.note for entry in shown if message.key in entry.sources]
                continue
            with suppress(UnicodeDecodeError):
                texts += [data.decode()] if len(data) <= MOST_SHOWN_BYTES else []
    return texts
