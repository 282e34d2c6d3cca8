"""Tells apart the messages that one turn answered together, such as a forwarded thread."""

from collections.abc import Sequence

from bot.core.events import Event, InputDetails


def other_messages(event: Event, turn: Sequence[Event]) -> set[int]:
    """The keys of the turn's inputs that stay when the event goes. A turn of one message has none."""
    said = [each for each in {each.key: each for each in [event, *turn]}.values() if each.is_persons]
    messages = [each for each in said if not _is_transcript(each)]
    if len(messages) < 2:
        return set()
    links = [{each.key, *_spoken_in(each, said)} for each in said if _is_transcript(each)]
    going = {event.key}.union(*(link for link in links if event.key in link))
    return {each.key for each in said} - going.union(*(link for link in links if link & going))


def _spoken_in(transcript: Event, said: Sequence[Event]) -> list[int]:
    """The key of the message with its voice note, which has the same time. If that is in doubt, all that may be it."""
    same_time = sorted((each for each in said if each.time == transcript.time), key=lambda each: each.key)
    notes = [each.key for each in same_time for file in each.attachments if file.kind == "voice"]
    transcripts = [each.key for each in same_time if _is_transcript(each)]
    return [notes[transcripts.index(transcript.key)]] if len(notes) == len(transcripts) else notes


def _is_transcript(event: Event) -> bool:
    return isinstance(event.details, InputDetails) and event.details.voice_note is not None
