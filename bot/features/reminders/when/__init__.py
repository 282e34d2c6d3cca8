"""Reads a time as people type it, in English or Chinese. Whatever could be misread raises `Doubt`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from bot.features.reminders.schedules import Schedule
from bot.features.reminders.when import ambiguity, chinese, doubts, editing, english, holidays, zones
from bot.features.reminders.when.doubts import Doubt
from bot.features.reminders.when.parts import TIME_OF_DAY, Parts
from bot.features.reminders.when.resolve import at_wall_time, by_cron, could_be_evening, resolve, which_half
from bot.kit.text import clip
from bot.kit.times import to_ms

MAX_PHRASE_LENGTH = 120

# One character for one, so that a position in the folded text is a position in what was typed.
_FOLD = (
    {code: chr(code - 0xFEE0).lower() for code in range(0xFF01, 0xFF5F)}
    | {code: chr(code).lower() for code in range(ord("A"), ord("Z") + 1)}
    | str.maketrans(
        dict(
            zip(
                "點時鐘後週禮號個兩這過頭裡約間來幫請–\u3000\xa0\u202f\t",
                "点时钟后周礼号个两这过头里约间来帮请-    ",
                strict=True,
            )
        )
    )
)
_OPENING = r"\s*(?:(?:please )?(?:me|us),? (?:please )?|(?:请|麻烦|记得|(?:提醒|叫)我(?:一下)?|我(?!们)|在|于)*)\s*"
_GAP = r"(?:[ ,的]|[那当]天|(?:在|(?:提醒|叫)我)(?=[早上中下晚][上午]|\d+[点:]))*"
_LEAD_IN = r"(?:[\s,:;|。]|[-—]+\s)*(?:(?:to|that) |(?:的时候)?(?:请|记得)?(?:提醒|叫)我(?:一下)?[\s,:]*)?"
_ISO = r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d(?:\.\d+)?(?:z|[+-]\d\d:?\d\d)?|z|[+-]\d\d:?\d\d)(?=\s|$)"
_CRON = r"cron\s+(\S+(?:\s+\S+){0,4})"
_QUOTED = r'(?s)["“「]([^"“”「」]*)["”」]'
# After a time of day, these are as likely to begin the text: "5pm sun cream", "9am daily standup".
_ALSO_TEXT = (
    r"sun|sat|wed|(?:dai|night|week|fortnight|month|year|hour)ly|\d+(?:st|nd|rd|th)|每[日周月]|\d+号|last day"
    rf"|(?:on )?the (?:first|second|third)|the \w+|(?:the )?end of .*|month.end|(?!.* (?:day|eve)$)(?:{holidays.FIXED})"
)
# Where a time can begin after the text. With no space, 看一下周五 may or may not be about next week.
_BOUNDARY = r"[ ,]+|(?<=[\u4e00-\u9fff])(?=[今明][天早晚]|每[天周月])"
# What the text may go on with, after a time in the middle of it.
_GOES_ON = r" (?:about|regarding|re|with|because|to(?! \d)) "
_RULES = (*holidays.RULES, *chinese.RULES, *english.RULES, *zones.RULES)


def split(typed: str, now: datetime) -> tuple[Schedule, str]:
    """The time that stands before, after, around or within the text of `typed`, and that text."""
    folded = typed.translate(_FOLD)
    start = _skip(_OPENING, folded, 0)
    with _real_dates():
        if exact := _exact(folded, start, now):
            return exact[0], _text(typed, folded, exact[1])
        parts, end = _scan(folded, start)
        if not parts:
            parts, text = _after_text(typed, folded, start, {})
        elif re.fullmatch(_QUOTED, typed[_skip(_LEAD_IN, folded, end) :].strip()):
            text = _text(typed, folded, end)
        else:
            parts, text = _before_text(typed, folded, start, end, parts)
        return resolve(parts, now), text


def parse(typed: str, now: datetime, text: str = "") -> Schedule:
    """Read a time alone, or with just the reminder's `text`, since a small model copies the whole request."""
    typed = " ".join(typed.split()).rstrip(".。")
    schedule, rest = split(f"at {typed}" if re.fullmatch(r"\d\d?\.\d\d", typed) else typed, now)
    if rest and text.strip().rstrip(".。").casefold() not in (rest.casefold(), typed.casefold()):
        raise _unclear(rest)
    return schedule


def divide(typed: str) -> tuple[str, str]:
    """A new time and the new text after it, either of which may be missing."""
    folded = typed.translate(_FOLD)
    if re.fullmatch(rf"(?:to )?(?:\d\d?|{_ISO}|{_CRON})", folded):
        return typed, ""
    start = _skip("to ", folded, 0)
    with _real_dates():
        parts, end = _scan(folded, start)
    start, end = (start, end) if parts else (0, 0)
    is_quoted = re.fullmatch(_QUOTED, typed[_skip(_LEAD_IN, folded, end) :].strip())
    if not is_quoted and (stray := ambiguity.after_time(parts, folded[end:])):
        raise _unclear(typed[end + stray.start() :])
    return typed[start:end], _text(typed, folded, end)


def moved(schedule: Schedule, typed: str, now: datetime) -> Schedule:
    """The schedule, moved to the time typed. What that leaves unsaid, such as the day or the repeat, stays."""
    if len(typed) > MAX_PHRASE_LENGTH:
        raise Doubt(doubts.UNREAD)
    folded = re.sub(r"^(?:to |[改挪]?到|改成)", "", " ".join(typed.translate(_FOLD).split()).rstrip(".。"))
    with _real_dates():
        for phrase in folded, f"at {folded}":
            parts, end = _scan(phrase, 0)
            if parts and end == len(phrase):
                return editing.moved(schedule, parts, now)
    return editing.replaced(schedule, parse(folded, now))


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
        text_follows = re.match(r"(?! to |,| of |\s*$)", phrase[match.end() :])
        could_be_text = "clock" in parts and text_follows and re.fullmatch(_ALSO_TEXT, match[0])
        if could_be_text or parts.keys() & more.keys():
            raise _unclear(match[0])
        parts.update(more)
        end = match.end()
    return parts, start + end


def _rule_at(text: str, position: int) -> tuple[re.Match[str], Parts] | None:
    for pattern, read in _RULES:
        if (match := re.compile(pattern).match(text, position)) and (parts := read(match)):
            return match, parts
    return None


def _before_text(typed: str, folded: str, start: int, end: int, parts: Parts) -> tuple[Parts, str]:
    """Check the text after a time. If the time is only a day, its hour may follow: "tomorrow call Bo at 5pm"."""
    rest = folded[end:]
    if not (stray := ambiguity.after_time(parts, rest)):
        _refuse_evening_text(parts, rest)
        return parts, _text(typed, folded, end)
    if "clock" not in parts and stray.start() and not re.fullmatch(_ALSO_TEXT, folded[start:end]):
        with suppress(Doubt):
            return _after_text(typed, folded, end, parts)
    raise _unclear(typed[end + stray.start() :].lstrip(" ,，"))


def _after_text(typed: str, folded: str, start: int, day: Parts) -> tuple[Parts, str]:
    """Read a time that follows the text, as in "call Bo tomorrow at 9am". No word of time may be left in the text."""
    folded = re.sub(r"(?:,? please|提醒我)$", "", folded.rstrip(" .!。"))
    for gap in re.compile(_BOUNDARY).finditer(folded, max(start + 1, len(folded) - MAX_PHRASE_LENGTH)):
        if re.match(ambiguity.FRACTION, folded[gap.end() :]):
            continue
        parts, end = _scan(folded, gap.end())
        before, phrase, after = folded[start : gap.start()], folded[gap.end() : end], folded[end:]
        if not parts or (after and not (re.match(_GOES_ON, after) and parts.keys() & {"clock", "after", "every"})):
            continue
        if day and (parts.keys() & day.keys() or not parts.keys() <= TIME_OF_DAY):
            break
        parts.update(day)
        if not re.search(_QUOTED + "$", before):
            if stray := ambiguity.before_time(parts, before, phrase):
                raise _unclear(stray[0])
            _refuse_evening_text(parts, before)
        if stray := ambiguity.after_time(parts, after):
            raise _unclear(stray[0])
        _refuse_evening_text(parts, after)
        if "after" in parts and not day and not re.search(r"\bin |^after |后|from now|later", phrase):
            break  # "run for 30 minutes" says how long, not when
        return parts, _text(typed[: gap.start()], folded[: gap.start()], start) + typed[end : len(folded)]
    raise Doubt(doubts.UNREAD)
