"""Taking a conversation's data out, and bringing a history in."""

import json
from collections.abc import Sequence

from bot.builtin.transfer.export import export as export_command
from bot.core.config import Config
from bot.core.feature import ExportFile, Feature
from bot.core.host import Context
from bot.core.storage import Tx
from bot.store import inbox, outbox, state

# Their values are the bot's own bookkeeping, and an RL trainer's key.
_NOT_THE_PERSONS = ("turns", "links", "erasure", "budget", "subagents", "trajectories")


class Transfer(Feature):
    def __init__(self, config: Config) -> None:
        super().__init__("transfer", commands=[export_command])

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """Export the queues, and the `ctx.state` of features that have no `export` of their own."""
        files = await ctx.host.store.read(_queued, ctx, whole)
        if not ctx.conversation.group:  # in a group, a value could be one member's secret
            deciding = {feature.name for feature in ctx.host.features if type(feature).export is not Feature.export}
            stored = await ctx.host.store.read(state.of_conversation, ctx.conversation.id)
            if values := {owner: stored[owner] for owner in sorted(stored.keys() - {*deciding, *_NOT_THE_PERSONS})}:
                files.append(ExportFile("state.json", json.dumps(values, ensure_ascii=False, indent=1)))
        return files


def _queued(tx: Tx, ctx: Context, whole: bool) -> list[ExportFile]:
    """Messages that have yet to join the history, and those that could not be delivered."""
    here, person = ctx.conversation.id, ctx.sender.address
    files = [
        ExportFile(f"waiting/{row_id}.txt", item.text)
        for row_id, item in inbox.next_inputs(tx, here, limit=-1)
        if whole or item.sender.address == person
    ]
    for row in (*outbox.rows(tx, here, "parked"), *outbox.rows(tx, here, "failed")):
        file, origin = row.message.file, row.message.origin
        if (whole or (origin and origin.person == person)) and not row.message.export:
            files += [ExportFile(f"undelivered/{row.id}.txt", row.message.text)] if row.message.text else []
            files += [ExportFile(f"undelivered/{row.id}-{file.name}", file.data)] if file and file.data else []
    return files
