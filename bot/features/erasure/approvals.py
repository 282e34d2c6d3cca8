"""Requests for approval spell out a call, and may still be on their way to an owner's own chat."""

import re
from typing import get_args

from bot.core.chat import Conversation
from bot.core.storage import Db
from bot.core.words import Language
from bot.runtime.approvals import ASK_ELSEWHERE
from bot.store import erasure, outbox


def withdraw_requests(db: Db, asking: Conversation) -> None:
    """All of that conversation's: the turn that waited for the answer has been stopped."""
    headings = (re.escape(ASK_ELSEWHERE(language, who="", where=asking.address)) for language in get_args(Language))
    # Three paragraphs: who asks and where, the call, and how to answer.
    request = re.compile(rf"^.*(?:{'|'.join(headings)})\n\n(?:.+\n)+\n/approve .*", re.MULTILINE)
    for row_id, message in erasure.unsent_anywhere(db, holding="/approve "):
        rest, found = request.subn("…", message.text)
        if found and message.late:  # it may have been merged with other messages
            outbox.reword(db, row_id, message.model_copy(update={"text": rest, "buttons": ()}))
        elif found and message.turn is None:
            outbox.remove(db, row_id)
