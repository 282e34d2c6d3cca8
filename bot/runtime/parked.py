"""The messages that a chat could not take when they were due: passed to a linked chat, or held and released."""

from collections.abc import Container
from datetime import datetime
from itertools import groupby
from zoneinfo import ZoneInfo

from bot.core.chat import Conversation, Input, Outgoing, Piece
from bot.core.provenance import Origin
from bot.core.storage import Tx
from bot.core.words import Words
from bot.kit.splitting import buttons_as_text
from bot.store import conversations, grants, inbox, outbox, people

SEPARATOR = "\n\n"
LATE = Words("⏳ Delayed, from {time}:\n\n{text}", "⏳ 延迟送达（原定 {time}）：\n\n{text}")
FORWARDED = Words(
    "↪️ This could not reach you on {platform}:\n\n{text}",
    "↪️ 这条消息未能在 {platform} 送达：\n\n{text}",
)


def linked_chat(tx: Tx, address: str, platforms: Container[str]) -> Conversation | None:
    """The person's other chat, if it is on one of `platforms` and is not known to refuse messages too."""
    chat = conversations.find(tx, other) if (other := people.linked(tx, address)) else None
    if chat is None or chat.adapter not in platforms or "revoked" in grants.statuses(tx, [address, chat.address]):
        return None
    return None if outbox.has_parked(tx, chat.id) else chat


def park(
    tx: Tx,
    conversation: Conversation,
    row: outbox.Row,
    why: str,
    platforms: Container[str],
    shows_buttons: bool,
    is_blocked: bool,
) -> None:
    if chat := linked_chat(tx, conversation.address, platforms):
        words = row.message.text or (row.message.file.name if row.message.file else "")
        text = FORWARDED(chat.settings.language, platform=conversation.adapter, text=words)
        # Its buttons, and the message that it answers, mean nothing there.
        origin, sources = row.message.origin or Origin(conversation=conversation.id), row.message.sources
        message = Outgoing(
            text=text, markdown=row.message.markdown, origin=origin, sources=sources, export=row.message.export
        )
        if outbox.forward(tx, row.id, chat.id, message):
            now = tx.clock.now_ms()
            item = Input(text=text, time=now, source="forwarded", answer="none", origin=origin, sources=sources)
            inbox.add(tx, chat.id, item)
            return
    if not shows_buttons:  # so that it can be merged
        outbox.reword(tx, row.id, buttons_as_text(row.message))
    outbox.hold(tx, row.id, "parked", why)
    if is_blocked:
        outbox.block(tx, conversation.id)


def release_parked(tx: Tx, conversation: Conversation, default_zone: ZoneInfo) -> None:
    """Queue a chat's parked messages again.

    Marked late, and merged where that changes nothing else, to spare the platform's quota.
    """
    outbox.unblock(tx, conversation.id)
    if not (rows := outbox.rows(tx, conversation.id, "parked")):
        return
    zone = people.zone(tx, conversation.address, default_zone)

    def marked_late(row: outbox.Row) -> str:
        if row.message.late:
            return row.message.text
        time = f"{datetime.fromtimestamp(row.time / 1000, zone):%m-%d %H:%M}"
        return LATE(conversation.settings.language, time=time, text=row.message.text)

    has_merged = False
    for _, neighbours in groupby(rows, _merges_with):
        first, *rest = neighbours
        message = first.message
        if not first.parts_sent:  # or the parts already sent would no longer count
            texts = [(row.message, marked_late(row)) for row in (first, *rest)]
            message = Outgoing(
                text=SEPARATOR.join(text for _, text in texts),
                markdown=message.markdown,
                buttons=message.buttons,
                mentions=tuple(person for each, _ in texts for person in each.mentions),
                late=True,
                origin=None if rest else message.origin,
                sources=() if rest else message.sources,
                export=not rest and message.export,
                pieces=tuple(piece for each, text in texts for piece in _pieces(each, text)),
            )
        # A merged message is a new row, since whoever knows an old one's id may withdraw it. Later ones follow it.
        has_merged = has_merged or bool(rest)
        if has_merged and not first.parts_sent:
            outbox.add(tx, conversation.id, message.model_copy(update={"file": first.message.file}))
            for row in first, *rest:
                outbox.remove(tx, row.id)
        else:
            outbox.requeue(tx, conversation.id, first.id, message)


def _pieces(message: Outgoing, text: str) -> tuple[Piece, ...]:
    return message.pieces or (Piece(length=len(text), origin=message.origin, sources=message.sources),)


def _merges_with(row: outbox.Row) -> object:
    stands_alone = row.parts_sent or row.message.buttons or row.message.file
    return row if stands_alone else row.message.markdown
