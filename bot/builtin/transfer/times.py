"""The times in a history file, however they are spelt. Nothing is guessed."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from dateutil import parser

from bot.kit.text import clip

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIX_TIME = re.compile(r"(\d{9,10})(\.\d+)?|\d{12,13}")
_RESPELLINGS = (
    (r"(\d+)\s*年\s*(\d+)\s*月\s*(\d+)\s*[日号]", r"\1-\2-\3 "),
    (r"上午\s*([\d:]+)", r"\1 AM"),
    (r"下午\s*([\d:]+)", r"\1 PM"),
    (r"(?:UTC|GMT)(?=[+-]\d)", " "),  # dateutil would read GMT+8 as POSIX does: eight hours behind
)


@dataclass(frozen=True, slots=True)
class Times:
    zone: tzinfo
    """For times that name none."""
    day_first: bool | None = None

    def milliseconds(self, value: object) -> int:
        """Raises `ValueError` saying what is wrong with it."""
        text = unicodedata.normalize("NFKC", str(value)).strip()
        try:
            moment = self._read(text)
            if not 1900 <= moment.year <= 2200:
                raise OverflowError
        except (parser.ParserError, ArithmeticError):
            raise ValueError(f"{clip(text, 40)!r} is not a time. Write it like 2024-05-31T18:30:00+02:00") from None
        return (moment.replace(tzinfo=moment.tzinfo or self.zone) - _EPOCH) // timedelta(milliseconds=1)

    def _read(self, text: str) -> datetime:
        if unix := _UNIX_TIME.fullmatch(text):
            return _EPOCH + (timedelta(seconds=float(text)) if unix[1] else timedelta(milliseconds=int(text)))
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return self._read_freely(clip(text, 100))

    def _read_freely(self, text: str) -> datetime:
        spelt = text
        for pattern, replacement in _RESPELLINGS:
            spelt = re.sub(pattern, replacement, spelt)
        orders = [False, True] if self.day_first is None else [self.day_first]
        if re.match(r"\D*\d{4}", spelt):
            orders = [False]  # the month follows a leading year
        first, *others = (_parse(spelt, day_first, _EPOCH) for day_first in orders)
        if first != _parse(spelt, orders[0], datetime(1972, 3, 3, tzinfo=UTC)):
            raise ValueError(f"{text!r} lacks a year, a month or a day. Write it like 2024-05-31T18:30:00+02:00")
        if others and others != [first]:
            raise ValueError(f"the date {text!r} can be read two ways. Add --date-order dmy or --date-order mdy")
        return first


def _parse(text: str, day_first: bool, default: datetime) -> datetime:
    return parser.parse(text, default=default.replace(tzinfo=None), dayfirst=day_first, tzinfos=_offset)


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError(f"{name} can mean several time zones. Write an offset such as +08:00 in its place")
    if abs(seconds or 0) >= 86_400:
        raise OverflowError
    return seconds
