"""Reads a time as people type it, in English or Chinese. Whatever could be misread raises `Doubt`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from bot.features.reminders.schedules import Schedule
from bot.features.reminders.when import ambiguity, chinese, doubts, english
from bot.features.reminders.when.doubts import Doubt
from bot.features.reminders.when.parts import Parts
from bot.features.reminders.when.resolve import at_wall_time, by_cron, could_be_evening, resolve, which_half
from bot.kit.text import clip
from bot.kit.times import to_ms

MAX_PHRASE_LENGTH = 120

# One character for one, so that a position in the folded text is a position in what was typed.
_FOLD = (
    {code: chr(code - 0xFEE0).lower() for code in range(0xFF01, 0xFF5F)}
    | {code: chr(code).lower() for code in range(ord("A"), ord("Z") + 1)}
    | str.maketrans(
        dict(zip("點時鐘後週禮號個兩這過頭裡–\u3000\xa0\u202f\t", "点时钟后周礼号个两这过头里-    ", strict=True))
    )
)
_OPENING = r"\s*(?:(?:me|us) |(?:请|提醒我|我|在)*)\s*"
_GAP = r"(?:[ ,的]|在(?=[\d早上中下晚]))*"
_LEAD_IN = r"(?:[\s,:;|。]|[-—]+\s)*(?:(?:to|that) |(?:的时候)?(?:提醒|叫)我(?:一下)?[\s,:]*)?"
_ISO = r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d(?:\.\d+)?(?:z|[+-]\d\d:?\d\d)?|z|[+-]\d\d:?\d\d)(?=\s|$)"
_CRON = r"cron\s+(\S+(?:\s+\S+){0,4})"
_QUOTED = r'(?s)["“「]([^"“”「」]*)["”」]'
# After a time of day, these are as likely to begin the text: "5pm sun cream", "9am daily standup".
_ALSO_TEXT = r"(?:sun|sat|wed|daily|weekly|monthly|yearly|hourly|\d+(?:st|nd|rd|th)|每[日周月]|\d+号|底)"


def split(typed: str, now: datetime) -> tuple[Schedule, str]:
    """The time at the start of `typed`, or else at its end, and the text that remains."""
    folded = typed.translate(_FOLD)
    start = _skip(_OPENING, folded, 0)
    with _real_dates():
        if exact := _exact(folded, start, now):
            return exact[0], _text(typed, folded, exact[1])
        parts, end = _scan(folded, start)
        if not parts:
            return _from_end(typed, folded, start, now)
        if not re.fullmatch(_QUOTED, typed[_skip(_LEAD_IN, folded, end) :].strip()):
            if stray := ambiguity.after_time(parts, folded[end:]):
                raise _unclear(typed[end + stray.start() :].lstrip(" ,，"))
            _refuse_evening_text(parts, folded[end:])
        return resolve(parts, now), _text(typed, folded, end)


def parse(typed: str, now: datetime) -> Schedule:
    """Read a time that has no text with it."""
    schedule, rest = split(" ".join(typed.split()).rstrip(".。"), now)
    if rest:
        raise _unclear(rest)
    return schedule


@contextmanager
def _real_dates() -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError):
        raise Doubt(doubts.NO_SUCH_TIME) from None


def _skip(pattern: str, text: str, position: int) -> int:
    match = re.compile(pattern).match(text, position)
    return match.end() if match else position


def _unclear(words: str) -> Doubt:
    return Doubt(doubts.UNCLEAR, words=clip(words.strip(), 30))


def _refuse_evening_text(parts: Parts, text: str) -> None:
    """Ask which half of the day is meant if the text speaks of the evening, as in "tomorrow at 7 dinner"."""
    if "clock" in parts and could_be_evening(parts) and ambiguity.speaks_of_evening(text):
        raise which_half(*parts["clock"])


def _text(typed: str, folded: str, position: int) -> str:
    text = typed[_skip(_LEAD_IN, folded, position) :].strip()
    return quoted[1].strip() if (quoted := re.fullmatch(_QUOTED, text)) else text


def _exact(folded: str, start: int, now: datetime) -> tuple[Schedule, int] | None:
    if cron := re.compile(_CRON).match(folded, start):
        return by_cron(cron[1], now), cron.end()
    if iso := re.compile(_ISO).match(folded, start):
        moment = datetime.fromisoformat(iso[0].upper())
        return Schedule(to_ms(moment)) if moment.tzinfo else at_wall_time(moment, now), iso.end()
    return None


def _scan(folded: str, start: int) -> tuple[Parts, int]:
    """Apply rules from `start` until none fits, and say where that was."""
    phrase = folded[start : start + 2 * MAX_PHRASE_LENGTH]
    parts: Parts = {}
    end = 0
    while end < MAX_PHRASE_LENGTH and (found := _rule_at(phrase, _skip(_GAP, phrase, end) if parts else 0)):
        match, more = found
        could_be_text = "clock" in parts and re.fullmatch(_ALSO_TEXT, match[0]) and phrase[match.end() :].strip()
        if could_be_text or parts.keys() & more.keys():
            raise _unclear(match[0])
        parts.update(more)
        end = match.end()
    return parts, start + end


def _rule_at(text: str, position: int) -> tuple[re.Match[str], Parts] | None:
    for pattern, read in (*english.RULES, *chinese.RULES):
        if match := re.compile(pattern).match(text, position):
            return match, read(match)
    return None


def _from_end(typed: str, folded: str, start: int, now: datetime) -> tuple[Schedule, str]:
    """Read a time that follows the text, as in "call Bo tomorrow at 9am". No word of time may be left in the text."""
    folded = folded.rstrip(" .!。")
    for space in re.compile(" ").finditer(folded, max(start, len(folded) - MAX_PHRASE_LENGTH)):
        parts, end = _scan(folded, space.end())
        if not parts or end < len(folded):
            continue
        text = folded[start : space.start()]
        if not re.search(_QUOTED + "$", text):
            if stray := ambiguity.before_time(text):
                raise _unclear(stray[0])
            _refuse_evening_text(parts, text)
        if "after" in parts and not re.match(r"in |after |.*(?:后|from now|later)$", folded[space.end() :]):
            break  # "run for 30 minutes" says how long, not when
        return resolve(parts, now), _text(typed[: space.start()], folded[: space.start()], start)
    raise Doubt(doubts.UNREAD)
