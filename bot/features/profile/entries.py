"""The rules for changing a profile: whose entries may be touched, how many there may be, and what they cite."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import count

from bot import CardloopError, Conversation, Event, Origin, Tx
from bot.features.profile import clauses, store
from bot.features.profile.store import Memory, Priority, Scope
from bot.kit.secrets import redact
from bot.kit.text import well_formed

MAX_ENTRIES = 500
MAX_PER_MEMBER = 50
MAX_CENTRAL = 10
MAX_TEXT_LENGTH = 2000
MAX_NAME_LENGTH = 48
_RESERVED = ("memory", "all")  # the index of an export, and /memory forget all
_MONTH = re.compile(r"^\d{4}-\d\d: ")


class NotKept(CardloopError):
    """The entry breaks a rule, and nothing has changed."""


def name_for(text: str) -> str:
    """An entry's name, made of this text. It is safe as a file's name, and the same however the text is typed."""
    name = re.sub(r"\W+", "-", unicodedata.normalize("NFKC", text).casefold()).strip("-")[:MAX_NAME_LENGTH].rstrip("-")
    return f"{name}-note" if name in _RESERVED else name


def undated(text: str) -> str:
    return _MONTH.sub("", text)


def author_in(conversation: Conversation, sender: str) -> str:
    """The author of the sender's entries. Only a group tells authors apart."""
    return sender if conversation.group else ""


def check(memory: Memory, others: Sequence[Memory]) -> None:
    """Raise `NotKept` unless the entry may join the others."""
    own = [other for other in others if other.author == memory.author]
    alike = sum(other.priority == memory.priority for other in own)
    if not memory.name or not memory.text:
        raise NotKept("it needs a text, and a name with a letter or digit")
    if len(memory.text) > MAX_TEXT_LENGTH:
        raise NotKept(f"it has more than {MAX_TEXT_LENGTH:,} characters. Shorten or split it")
    if len(others) >= MAX_ENTRIES or (memory.author and len(own) >= MAX_PER_MEMBER):
        raise NotKept("the memory is full. Remove some entries first")
    if alike >= (limit := {"cardinal": 1, "central": MAX_CENTRAL}.get(memory.priority, MAX_ENTRIES)):
        raise NotKept(f"the {memory.priority} layer holds at most {limit}. Remove one first")


@dataclass(frozen=True, slots=True)
class Editor:
    """Changes what one person's words have put in a profile, on behalf of one agent."""

    conversation: Conversation
    author: str
    namespace: str
    zone: tzinfo

    def readable(self, tx: Tx) -> list[Memory]:
        return [memory for memory in store.visible(tx, self.conversation) if self._may_read(memory)]

    def own(self, tx: Tx) -> list[Memory]:
        return [memory for memory in self.readable(tx) if memory.author == self.author]

    def find(self, tx: Tx, name: str) -> Memory | None:
        return next((memory for memory in self.own(tx) if memory.name == name_for(name)), None)

    def remember(
        self, tx: Tx, name: str, text: str, sources: Sequence[Event], priority: Priority | None, scope: Scope | None
    ) -> Memory:
        """Store an entry. One of the same name is replaced, and gives its layer and scope unless others are named."""
        if not sources or sources[0].key < store.first_source(tx, self.conversation, self.author):
            raise NotKept("the person has removed memories since saying this")
        everything, own = store.visible(tx, self.conversation), {memory.name: memory for memory in self.own(tx)}
        text = undated(redact(well_formed(text)).strip())
        name = _free_name(name_for(redact(name)) or name_for(text), {other.name for other in everything} - set(own))
        old = own.get(name) or Memory(name=name, text="")
        priority, scope = priority or old.priority, scope or old.scope
        keys = tuple(event.key for event in sources)
        by_clause = clauses.attribute(text, keys, _clauses_of(old)) if old.sources else ()
        if priority == "key_fact" and text:
            text = f"{datetime.fromtimestamp(sources[-1].time / 1000, self.zone):%Y-%m}: {text}"
        memory = Memory(
            name=name,
            text=text,
            priority=priority,
            type="feedback" if priority == "requirement" else old.type,
            scope="conversation" if self.conversation.group and scope == "global" else scope,
            namespace=self.namespace if scope == "feature" else "",
            author=self.author,
            speaker=sources[-1].speaker if self.author else "",
            sources=tuple(sorted({*old.sources, *keys})),  # the new text may carry some of the old
            clause_sources=by_clause,
            origin=Origin(conversation=self.conversation.id, turn=sources[-1].turn, person=sources[-1].sender),
        )
        replaced = {name, *(other.name for other in own.values() if other.priority == priority == "cardinal")}
        check(memory, [other for other in everything if other.name not in replaced])
        store.remove(tx, self.conversation, replaced)
        store.put(tx, self.conversation, memory)
        return memory

    def _may_read(self, memory: Memory) -> bool:
        return memory.scope != "feature" or memory.namespace == self.namespace


def remove_for_good(tx: Tx, conversation: Conversation, memories: Sequence[Memory], turn: int | None = None) -> None:
    """Remove entries, so that nothing said before `turn`, or else before now, can bring them back."""
    said_before = turn or tx.history(conversation.id).next_key()
    store.remove(tx, conversation, [memory.name for memory in memories])
    for author in {memory.author for memory in memories}:
        store.bar_sources(tx, conversation, author, said_before)


def divide(tx: Tx, conversation: Conversation, memory: Memory, erased: Collection[int]) -> tuple[Memory | None, str]:
    """What is left of an entry without these sources, if anything, and the text that it loses."""
    said = {key: event.content for key, event in tx.history(conversation.id).get(memory.sources).items()}
    parts = _clauses_of(memory)
    kept = [part for part in parts if clauses.stays(*part, erased, said)]
    lost = "".join(part[0] for part in parts if part not in kept)
    if not kept:
        return None, lost
    month = memory.text.removesuffix(undated(memory.text))
    changes = {
        "text": month + clauses.join([clause for clause, _ in kept]),
        "sources": tuple(key for key in memory.sources if key not in erased),
        "clause_sources": tuple(tuple(key for key in sources if key not in erased) for _, sources in kept),
    }
    return memory.model_copy(update=changes), lost


def cut_from(tx: Tx, conversation: Conversation, cut: Callable[[str, int | None], str]) -> None:
    """Cut words out of the entries that later turns have made of them."""
    for memory in store.visible(tx, conversation):
        if not (origin := memory.origin) or origin.conversation != conversation.id:
            continue
        written = origin.turn or memory.sources[-1]
        if (text := cut(memory.text, written)) != memory.text or cut(memory.name, written) != memory.name:
            reword(tx, conversation, memory.model_copy(update={"text": text}), cut)


def reword(tx: Tx, conversation: Conversation, memory: Memory, cut: Callable[[str, int | None], str]) -> None:
    """Store an entry that has lost words. Its name is often made of its text, and so loses them too."""
    store.remove(tx, conversation, [memory.name])
    name = _free_name(name_for(cut(memory.name, None)), {other.name for other in store.visible(tx, conversation)})
    store.put(tx, conversation, memory.model_copy(update={"name": name}))


def _clauses_of(memory: Memory) -> list[tuple[str, clauses.Sources]]:
    return clauses.with_sources(undated(memory.text), memory.clause_sources, memory.sources)


def _free_name(name: str, taken: set[str]) -> str:
    if name not in taken:
        return name
    stem = name[: MAX_NAME_LENGTH - 4].rstrip("-")
    return next(numbered for number in count(2) if (numbered := f"{stem}-{number}") not in taken)
