"""Taking a conversation's data out, and bringing a history in."""

import json
from collections.abc import Sequence
from datetime import datetime

from bot import Config, Context, ExportFile, Feature, Tx
from bot.builtin.transfer.export import export as export_command
from bot.loading import Broken
from bot.store import inbox, jobs, outbox, state

# Owners of state that is the bot's own bookkeeping.
_NOT_THE_PERSONS = ("turns", "links", "erasure")


class Transfer(Feature):
    """/export, with the part of an export that belongs to no other feature."""

    def __init__(self, config: Config) -> None:
        super().__init__("transfer", commands=[export_command])

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """Export the queues, the jobs, and the `ctx.state` of features that have no `export` of their own."""
        files = await ctx.host.store.read(_queued, ctx, whole) + await ctx.host.store.read(_scheduled, ctx, whole)
        if not ctx.conversation.group:  # in a group, a value could be one member's secret
            deciding = {feature.name for feature in ctx.host.features if _exports_itself(feature)}
            stored = await ctx.host.store.read(state.of_conversation, ctx.conversation.id)
            if values := {owner: stored[owner] for owner in sorted(stored.keys() - {*deciding, *_NOT_THE_PERSONS})}:
                files.append(ExportFile("state.json", json.dumps(values, ensure_ascii=False, indent=1)))
        return files


def _exports_itself(feature: Feature) -> bool:
    """Whether the feature decides what of its state is exported. One that did not load might have held some back."""
    return type(feature).export is not Feature.export or isinstance(feature, Broken)


def _scheduled(tx: Tx, ctx: Context, whole: bool) -> list[ExportFile]:
    """The jobs that have a text."""
    listed = [
        {
            "feature": job.feature,
            "text": job.text,
            "creator": job.sender.address,
            "due": datetime.fromtimestamp(job.due / 1000, ctx.zone).isoformat(timespec="seconds"),
        }
        for job in sorted(jobs.of_conversation(tx, ctx.conversation.id), key=lambda job: job.due)
        if job.text and (whole or job.sender.address == ctx.sender.address)
    ]
    return [ExportFile("scheduled.json", json.dumps(listed, ensure_ascii=False, indent=1))] if listed else []


def _queued(tx: Tx, ctx: Context, whole: bool) -> list[ExportFile]:
    """Messages that have yet to join the history, and those that could not be delivered."""
    conversation_id, person = ctx.conversation.id, ctx.sender.address
    files = [
        ExportFile(f"waiting/{row_id}.txt", item.text)
        for row_id, item in inbox.next_inputs(tx, conversation_id, limit=-1)
        if whole or item.sender.address == person
    ]
    for row in (*outbox.rows(tx, conversation_id, "parked"), *outbox.rows(tx, conversation_id, "failed")):
        file, origin = row.message.file, row.message.origin
        if (whole or (origin and origin.person == person)) and not row.message.export:
            files += [ExportFile(f"undelivered/{row.id}.txt", row.message.text)] if row.message.text else []
            files += [ExportFile(f"undelivered/{row.id}-{file.name}", file.data)] if file and file.data else []
    return files
