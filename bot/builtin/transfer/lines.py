"""JSON Lines: `id`, `time`, `speaker` and `text` from anywhere, and the rest of an event from our own export."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from bot.builtin.transfer.times import Times
from bot.core.events import DETAILS, Event, EventType
from bot.core.model import Json
from bot.kit.secrets import redact
from bot.kit.text import parse_key, well_formed
from bot.store import old_provenance


class _Said(BaseModel):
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


def from_record(record: Any, times: Times, namespace: str) -> Event:
    """Raises `ValueError` saying what is wrong with it."""
    if not isinstance(record, dict):
        raise ValueError('it is not an object. Write {"id": …, "time": …, "speaker": …, "text": …}')
    fields = {name.strip().lower(): value for name, value in _cleaned(record).items()}
    try:
        said = _Said.model_validate(fields)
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


def _cleaned(value: Any) -> Any:
    """As with a live message: no half of a surrogate pair, and none of the bot's secrets."""
    if isinstance(value, dict):
        return {well_formed(name): _cleaned(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_cleaned, value))
    return redact(well_formed(value)) if isinstance(value, str) else value
