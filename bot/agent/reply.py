"""What the person gets from a turn: the model's words once each, and the bot's own confirmation of lasting deeds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent.leaks import CONFIRMATION_MARK
from bot.kit.tokens import estimate

LONGEST_ANNOUNCEMENT = 40  # tokens
_SENTENCE_END = re.compile(r"[.!?:…]+(?:\s+|$)|[。！？：\n]+")
_CLAUSE_END = re.compile(rf"{_SENTENCE_END.pattern}|[,;，；]| (?:and|but|because|so) ")
_NOD = r"(?:sure|ok|okay|alright|certainly|of course|got it|great|now|first|next|好的?|好嘞|嗯|行|收到|没问题)"
_INTENT = (
    r"(?:let me|let['’]s|i['’]ll|i will|i['’]m going to|i am going to|i need to)(?: just| now| first| quickly)* "
    r"(?:look|check|search|find|see|read|open|fetch|run|try|set|save|note|add|write|create|update|calculate|work"
    r"|do|send|take a|list|remember|cancel|start|load|pull|think)\b.*"
    r"|(?:i['’]m |i am )?(?:checking|looking|searching|running|reading|fetching|setting|saving|working)"
    r"(?: (?:it|that|this|now|up|on|into|for|you|(?:the|your) \w+))*"
    r"|(?:one|just a) (?:moment|sec(?:ond)?)|please|hold on|hang on|on it"
    r"|(?:让?我|正在|马上)(?:来|先|去|这就|现在|马上|[帮为给][你您])*"
    r"(?:查|看看|看一?下|找|搜|读|记|设|算|运行|试|写|保存|打开)(?![过了到得]).*|请?稍[等候](?:一下|片刻)?"
)
_ANNOUNCEMENT = re.compile(rf"(?i)(?:{_NOD}\W*)*(?:{_INTENT})?")
_MARKDOWN = re.compile(r"[\\`*\[\]<~|$]|\b_|_\b|&(?=#?\w+;)")


@dataclass(frozen=True, slots=True)
class Told:
    """What a turn has already sent to the person, and what it has still to confirm."""

    remarks: Sequence[str] = ()
    confirmations: Sequence[str] = ()

    def unsaid(self, text: str) -> str:
        """`text` without the remarks that it repeats, as paragraphs of their own or as its first sentences."""
        for remark in self.remarks:
            gist = "\n\n".join(filter(is_for_the_person, remark.split("\n\n")))
            for said in filter(None, dict.fromkeys([remark, gist])):
                text = f"\n\n{text}\n\n".replace(f"\n\n{said}\n\n", "\n\n", 1).strip()
                if text.startswith(said) and _SENTENCE_END.match(text, len(said) - 1):
                    text = text.removeprefix(said).lstrip()
        return text

    def confirmed(self, text: str) -> str:
        """`text`, followed by a marked line for each lasting deed."""
        if not self.confirmations:
            return text
        echo = text.strip("`\n") + "\n\n"  # a confirmation may go on with advice that the model was not shown
        if any(f"{each}\n\n".startswith(echo) for each in self.confirmations):  # it only passed the tool's words on
            text = ""
        lines = (_MARKDOWN.sub(r"\\\g<0>", each) for each in dict.fromkeys(self.confirmations))
        return "\n\n".join(filter(None, [text, *(f"{CONFIRMATION_MARK} {line}" for line in lines)]))


def is_for_the_person(text: str) -> bool:
    """Whether words beside a tool call say more than that the model is about to use a tool."""
    if estimate(text) > LONGEST_ANNOUNCEMENT:
        return True
    return not all(_ANNOUNCEMENT.fullmatch(clause.strip()) for clause in _CLAUSE_END.split(text))
