"""Takes what is erased out of the inbox, the outbox and the turn that is under way."""

from bot.builtin.erasure import store
from bot.core.chat import Input, Outgoing, Piece
from bot.core.feature import Erasure
from bot.core.storage import Tx
from bot.kit.text import ERASED
from bot.runtime.parked import SEPARATOR
from bot.store import inbox, outbox, turns


def clear(tx: Tx, what: Erasure) -> int:
    """Says how many undelivered messages went."""
    here = what.conversation.id
    if not what.everything:
        for row_id, news in inbox.waiting(tx, here).items():
            if (kept := _input_without(news, what)) is None:
                inbox.remove(tx, [row_id])
            elif kept != news:
                store.reword_waiting(tx, row_id, kept)
        if turn := turns.get(tx, here):
            left = [kept for news in turn.inputs if (kept := _input_without(news, what))]
            store.reword_turn(tx, here, left or [turn.inputs[0].model_copy(update={"text": ERASED})])
    # A ping goes to both queues at once, so one that is still in the inbox came after the command.
    later = {news.metadata.get("outbox_id") for _, news in inbox.waiting(tx, here).items() if news.source == "notify"}
    withdrawn = 0
    for row in outbox.unsent(tx, here):
        row_id, message, file_name = row.id, row.message, row.file_name
        if what.everything:
            rest = message if row_id in later else None
        else:
            rest = None if file_name and _file_goes(message, what) else _message_without(message, what)
        if rest is None:
            outbox.remove(tx, row_id)
            withdrawn += 1
        elif rest != message:
            outbox.reword(tx, row_id, rest)
    return withdrawn


def _file_goes(message: Outgoing, what: Erasure) -> bool:
    """Nothing can be cut out of a file that waits to be sent."""
    if message.export:
        return bool(what.events or what.rewritten)
    return not (what.keys | {before.key for before, _ in what.rewritten}).isdisjoint(message.sources)


def _input_without(news: Input, what: Erasure) -> Input | None:
    versions = {(event.time, event.source_id, event.sender) for event in what.events if event.source_id}
    if what.takes(news.origin) or (news.time, news.message_id, news.sender.address) in versions:
        return None
    text = what.cut_copy(news.text, news.sources)
    text = what.cut(text, news.origin.turn) if news.origin and news.origin.turn else text
    addresses = news.addresses if text == news.text else tuple(each for each in news.addresses if each in text)
    return news.model_copy(
        update={
            "text": text,
            "addresses": addresses,
            "scheduled": news.scheduled if text == news.text else news.scheduled and "…",  # it quotes the text
            "quote": what.words.cut_quote(news.quote) if news.quote and what.words else news.quote,
        }
    )


def _message_without(message: Outgoing, what: Erasure) -> Outgoing | None:
    pieces = list(message.pieces) or [Piece(length=len(message.text), origin=message.origin, sources=message.sources)]
    kept, start = [], 0
    for piece in pieces:
        text, start = message.text[start : start + piece.length], start + piece.length + len(SEPARATOR)
        if not what.takes(piece.origin):
            text = what.cut_copy(text, piece.sources)
            text = what.cut(text, piece.origin.turn) if piece.origin else text
            kept.append((text, piece.model_copy(update={"length": len(text)})))
    if not kept or [text for text, _ in kept] == [ERASED]:
        return None
    left = tuple(piece for _, piece in kept) if message.pieces else ()
    return message.model_copy(update={"text": SEPARATOR.join(text for text, _ in kept), "pieces": left})
