"""What the person gets from a turn: the model's words once each, and the bot's own confirmation of lasting deeds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent.leaks import CONFIRMATION_MARK
from bot.context.tokens import estimate

LONGEST_ANNOUNCEMENT = 40  # tokens
_SENTENCE_END = re.compile(r"[.!?:…]+(?:\s+|$)|[。！？：\n]+")
_NOD = r"(?:sure|ok|okay|alright|certainly|of course|got it|great|now|first|next|好的?|好嘞|嗯|行|收到|没问题)"
_INTENT = (
    r"(?:let me|let['’]s|i['’]ll|i will|i['’]m going to|i am going to|i need to|(?:i['’]m |i am )?"
    r"(?:checking|looking|searching|running|reading|fetching|setting|saving|working)|one (?:moment|sec(?:ond)?)"
    r"|just a (?:moment|sec(?:ond)?)|hold on|hang on|on it)\b"
    r"|我(?:来|先|去|这就|现在|马上|帮你|帮您|查|看|找)|让我|正在|请?稍等|稍候|马上"
)
_ANNOUNCEMENT = re.compile(rf"(?i)(?:{_NOD}\W*)*(?:(?:{_INTENT}).*)?")
_MARKDOWN = re.compile(r"[\\`*\[\]<~|$]|\b_|_\b|&(?=#?\w+;)")


@dataclass(frozen=True, slots=True)
class Told:
    """What a turn has already sent to the person, and what it has still to confirm."""

    remarks: Sequence[str] = ()
    confirmations: Sequence[str] = ()

    def unsaid(self, text: str) -> str:
        """`text` without the remarks that it repeats, each as paragraphs of their own."""
        for remark in self.remarks:
            text = f"\n\n{text}\n\n".replace(f"\n\n{remark}\n\n", "\n\n", 1).strip()
        return text

    def confirmed(self, text: str) -> str:
        """`text`, followed by a marked line for each lasting deed."""
        if not self.confirmations:
            return text
        if text.strip("`\n") in self.confirmations:  # it only passed the tool's words on
            text = ""
        lines = (_MARKDOWN.sub(r"\\\g<0>", each) for each in dict.fromkeys(self.confirmations))
        return "\n\n".join(filter(None, [text, *(f"{CONFIRMATION_MARK} {line}" for line in lines)]))


def is_for_the_person(text: str) -> bool:
    """Whether words beside a tool call say more than that the model is about to use a tool."""
    if estimate(text) > LONGEST_ANNOUNCEMENT:
        return True
    return not all(_ANNOUNCEMENT.fullmatch(sentence.strip()) for sentence in _SENTENCE_END.split(text))
