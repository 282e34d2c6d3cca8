"""The text of the short files that came with a message, which the model was shown without calling a tool."""

from collections.abc import Collection
from contextlib import suppress

from bot import Config, Conversation, ToolError, Tx
from bot.features.workspace.attachments import MAX_SHOWN_BYTES, paths_of
from bot.features.workspace.folder import Workspace


def short_texts(tx: Tx, config: Config, conversation: Conversation, keys: Collection[int]) -> list[str]:
    texts, workspace = [], Workspace(config, conversation)
    for message in tx.history(conversation.id).get(keys).values():
        for path in sorted(paths_of([message])):
            try:
                with workspace.open(path) as file:
                    data = file.read(MAX_SHOWN_BYTES + 1)
            except ToolError:  # it was moved, or an erasure that was cut short has deleted it
                shown = [each for each in tx.history(conversation.id).context() if each.turn == message.turn]
                texts += [entry.note for entry in shown if message.key in entry.sources]
                continue
            with suppress(UnicodeDecodeError):
                texts += [data.decode()] if len(data) <= MAX_SHOWN_BYTES else []
    return texts
