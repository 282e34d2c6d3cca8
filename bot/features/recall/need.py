"""Judges from a message's wording how likely it is to need the past."""

import re
from enum import IntEnum

from bot.kit.terms import fold


class Need(IntEnum):
    UNLIKELY = 0
    """Small talk, a statement or a task."""
    POSSIBLE = 1
    """A question, or a request about the person's own affairs."""
    LIKELY = 2
    """A question about their own affairs, or with a name that the chat has used."""
    CERTAIN = 3
    """It refers to an earlier talk, or asks about a member of the chat or a past date."""


_ASKS = re.compile(
    r"[?？]|(?:^|[.,!:] +)(?:wh(?:at|ats|en|ere|ich|o|om|ose|y)|how|did|does|is|are|was|were|has|tell me|list|name)\b"
    r"|什么|哪|谁|几[个点号次岁天月位本]|多少|多久|多大|吗|怎么|怎样|如何|是否|何时|为何|啥|是不是|有没有"
)
_REFERS_BACK = re.compile(
    r"\b(?:(?:you|u) (?:still )?(?:remember|recall)|remind me (?:wh|how|of)\w*|did (?:i|we|you|u)|last time"
    r"|(?:i|we|you|u)(?: have|['’]ve| had)? "
    r"(?:said|told|mentioned|discussed|talked|decided|agreed|recommended|suggested))\b"
    r"|记得|上次|上回|曾经|说过|提到|提过|聊过|推荐过|告诉过"
)
_OWN = re.compile(r"\b(?:my|mine|our|ours)\b|我(?:们|的|[家妈爸哥姐弟妹老儿女])|咱")
_ABOUT_SELF = re.compile(
    r"\b(?:(?:do|am|have|was) i|(?:do|are|have|were) we)\b|之前|以前|(?<![帮给教诉])我(?![该要想能可应])"
)
_HOW_TO = re.compile(r"\bhow (?:to|(?:do|can|should|would) (?:i|you|we))\b")
_POINTS_BACK = re.compile(r"\b(?:that|it|he|she|they|him|her|them|there)\b|[那它他她]")


def need_of(text: str, *, is_about_past_or_member: bool, has_known_name: bool) -> Need:
    folded = fold(text)
    asks = bool(_ASKS.search(folded))
    if _REFERS_BACK.search(folded) or (asks and is_about_past_or_member):
        return Need.CERTAIN
    is_own = bool(_OWN.search(folded))
    if asks and (is_own or ((has_known_name or _ABOUT_SELF.search(folded)) and not _HOW_TO.search(folded))):
        return Need.LIKELY
    return Need.POSSIBLE if asks or is_own else Need.UNLIKELY


def is_remark(text: str) -> bool:
    """Whether its need is unlikely, whatever the chat holds."""
    return need_of(text, is_about_past_or_member=True, has_known_name=True) is Need.UNLIKELY


def follows_up(text: str) -> bool:
    """Whether it asks about something that it only points to, as "and when was that?" does."""
    folded = fold(text)
    return len(text) < 60 and bool(_ASKS.search(folded) and _POINTS_BACK.search(folded))
