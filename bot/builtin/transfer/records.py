"""Turns a history file's records into events.

Any record has `id`, `time`, `speaker` and `text`, and may have `search_keys`. One from our own export has the rest of
an event.
"""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, Any

from dateutil import parser
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from bot import Event, EventType, Json
from bot.builtin.search.keys import MAX_CHARACTERS, Keys
from bot.core.events import DETAILS
from bot.kit.secrets import redact
from bot.kit.text import clip, parse_key, well_formed
from bot.store import old_provenance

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
    """Reads the times in a history file, however they are spelt. Nothing is guessed."""

    zone: tzinfo
    """For times that name none."""
    day_first: bool | None = None

    def milliseconds(self, value: object) -> int:
        """Read a time, or raise `ValueError` saying what is wrong with it."""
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


@dataclass(frozen=True, slots=True)
class Said:
    """A message with more than its event holds: what it replies to, or its search keys."""

    event: Event
    main_text: str
    """Its text without checklists, buttons and the like. Earlier versions stored only this."""
    replies_to: str | None
    """The id of an earlier message in the same file."""
    search_keys: Keys | None = None


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str | None = None
    time: str
    speaker: str | None = None
    text: str


class _Exported(BaseModel):
    key: str
    type: EventType
    turn: Annotated[int | None, BeforeValidator(lambda text: parse_key(str(text)))]
    sender: str
    namespace: str
    details: Json


def with_search_keys(record: Any, times: Times, namespace: str) -> Event | Said:
    """The same as `from_record`, with the record's search keys if it has any."""
    event = from_record(record, times, namespace)
    given = next((value for name, value in record.items() if name.strip().lower() == "search_keys"), None)
    parts = [part for part in (given if isinstance(given, list) else [given]) if part is not None]
    if any(isinstance(part, bool | list | dict) for part in parts):
        raise ValueError('"search_keys" is wrong. Write words, as in "pet dog" or ["pet", "dog"]')
    words = " ".join(cleaned(" ".join(map(str, parts))).replace("\0", " ").split())
    if len(words) > MAX_CHARACTERS:
        raise ValueError(f'"search_keys" has more than {MAX_CHARACTERS:,} characters. Keep about twenty words')
    ends = record.get("search_keys_from") if event.details.former_keys else None
    seen = tuple(filter(None, (parse_key(str(end)) for end in ends[:2]))) if isinstance(ends, list) else ()
    return Said(event, event.content, None, Keys(words, seen if len(seen) == 2 else ())) if words else event


def from_record(record: Any, times: Times, namespace: str) -> Event:
    """Make the record's event, or raise `ValueError` saying what is wrong with it."""
    if not isinstance(record, dict):
        raise ValueError('it is not an object. Write {"id": …, "time": …, "speaker": …, "text": …}')
    fields = {name.strip().lower(): value for name, value in cleaned(record).items()}
    try:
        said = _Record.model_validate(fields)
        if ours := _Exported.model_validate(fields) if fields.keys() >= _Exported.model_fields.keys() else None:
            details = DETAILS[ours.type].model_validate(ours.details, extra="forbid")
    except ValidationError as error:
        fault = error.errors()[0]
        why = "is missing" if fault["type"] == "missing" else f"is wrong ({fault['msg']})"
        raise ValueError(f'"{fault["loc"][0]}" {why}. A message has id, time, speaker and text') from None
    time, speaker, source_id = times.milliseconds(said.time), said.speaker or "", said.id or None
    if not ours:
        return Event(EventType.INPUT, time, said.text, namespace=namespace, speaker=speaker, source_id=source_id)
    changes: Json = {"former_keys": (*details.former_keys, ours.key)}
    if ours.type is EventType.RESULT and not details.sources:  # it may be from before results recorded them
        changes["sources"] = tuple(filter(None, map(parse_key, old_provenance.cited_by(speaker, said.text))))
        changes["outside"] = details.outside or old_provenance.is_outside(speaker)
    details = details.model_copy(update=changes)
    return Event(ours.type, time, said.text, 0, ours.turn, ours.namespace, speaker, ours.sender, source_id, details)


def cleaned(value: Any) -> Any:
    """The value without halves of surrogate pairs and without the bot's secrets, as with a live message."""
    if isinstance(value, dict):
        return {well_formed(name): cleaned(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(cleaned, value))
    return redact(well_formed(value)) if isinstance(value, str) else value
