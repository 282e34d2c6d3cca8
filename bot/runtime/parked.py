"""Releases the messages that a chat could not take when they were due."""

from datetime import datetime
from itertools import groupby
from zoneinfo import ZoneInfo

from bot.core.chat import Conversation, Outgoing
from bot.core.storage import Db
from bot.core.words import Words
from bot.store import outbox, people

LATE = Words("⏳ Delayed, from {time}:\n\n{text}", "⏳ 延迟送达（原定 {time}）：\n\n{text}")


def release_parked(db: Db, conversation: Conversation, default_zone: ZoneInfo) -> None:
    """Marked late, and merged where that changes nothing else, to spare the platform's quota."""
    if not (rows := outbox.rows(db, conversation.id, "parked")):
        return
    zone = people.zone(db, conversation.address, default_zone)

    def marked_late(row: outbox.Row) -> str:
        time = f"{datetime.fromtimestamp(row.time / 1000, zone):%m-%d %H:%M}"
        return LATE(conversation.settings.language, time=time, text=row.message.text)

    for _, neighbours in groupby(rows, _merges_with):
        first, *rest = neighbours
        message = first.message
        if not (first.parts_sent or message.late):  # or the parts already sent would no longer count
            text = "\n\n".join(map(marked_late, [first, *rest]))
            message = Outgoing(text=text, markdown=message.markdown, buttons=message.buttons, late=True)
        outbox.requeue(db, conversation.id, first.id, message)
        for row in rest:
            outbox.remove(db, row.id)


def _merges_with(row: outbox.Row) -> object:
    stands_alone = row.parts_sent or row.message.late or row.message.buttons or row.message.file
    return row if stands_alone else row.message.markdown
