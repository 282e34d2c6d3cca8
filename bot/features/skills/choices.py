"""Which skills a caller can use: what the owner allows, what the chat has chosen, and what the prompt has room for."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, cast

from cachetools import LRUCache

from bot import Conversation, Role, Store, Tx
from bot.features.skills.config import NAME, SkillsPolicy
from bot.features.skills.library import Catalogue
from bot.features.skills.skill import Skill, slug
from bot.kit.tokens import estimate

CHANGED = "skill-choices"
MAX_CACHED = 10_000
INDEX_SHARE = 0.05
PINNED_SHARE = 0.2

Choice = Literal["on", "off", "pinned"]
Chosen = frozenset[tuple[str, Choice]]


class Choices:
    """Which skills each conversation has switched on, off or pinned. A topic's choices are its group's."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache: LRUCache[int, Chosen] = LRUCache(MAX_CACHED)
        store.subscribe(CHANGED, self._forget)

    async def of(self, conversation: Conversation) -> Chosen:
        cache = self._cache
        if (chosen := cache.get(conversation.id)) is None:
            chosen = cache[conversation.id] = frozenset((await self._store.read(_read, conversation)).items())
        return chosen

    async def set(self, conversation: Conversation, name: str, choice: Choice) -> None:
        def write(tx: Tx) -> None:
            holder = tx.open_conversation(conversation.group or conversation.address, conversation.group)
            tx.state(NAME, holder.id).set("choices", {**_read(tx, conversation), name: choice})
            tx.announce(CHANGED, holder.id)

        await self._store.write(write)
        self._forget(conversation.id)  # the announcement may come after the caller has looked again

    def _forget(self, _: int) -> None:
        """Empty the whole cache, for the topics' sake. A read under way fills the old one, which does no harm."""
        self._cache = LRUCache(MAX_CACHED)


def _read(tx: Tx, conversation: Conversation) -> dict[str, Choice]:
    holder = tx.find_conversation(conversation.group) if conversation.group else conversation
    return cast(dict[str, Choice], (holder and tx.state(NAME, holder.id).get("choices")) or {})


@dataclass(frozen=True, slots=True)
class AvailableSkills:
    """The skills as one caller sees them."""

    skills: dict[str, Skill]
    """Those that the owner, the caller's role and the kind of chat allow."""
    choices: dict[str, Choice]
    """Whether each of them is on, off or pinned."""
    pinned: tuple[Skill, ...]
    index: str
    unlisted: int
    """How many the index had no room for."""
    switched_off: str
    """The index of those that could be switched on, as far as there is room."""

    @property
    def enabled(self) -> list[Skill]:
        return [skill for name, skill in self.skills.items() if self.choices[name] != "off"]


@lru_cache(maxsize=256)
def available_skills(
    catalogue: Catalogue, policy: SkillsPolicy, role: Role, in_group: bool, budget: int, chosen: Chosen | None
) -> AvailableSkills:
    """Work out what a caller sees. With `chosen` None, everything is on. Most conversations share one cached result."""
    allowed = {slug(name) for name in policy.allowed if policy.mode == "specific"}
    skills = {
        name: skill
        for name, skill in catalogue.skills.items()
        if name not in catalogue.disabled
        and (policy.mode == "all" or name in allowed)
        and role >= skill.min_role
        and skill.in_groups in (None, in_group)
    }
    explicit = dict(chosen or ())
    default: Choice = "off" if in_group and chosen is not None else "on"
    choices = {name: explicit.get(name, default) for name in skills}
    wanted = [skill for name, skill in skills.items() if choices[name] == "pinned" and not skill.isolated]
    pinned = wanted[: count_fitting((skill.body for skill in wanted), budget * PINNED_SHARE)]
    listed = [skill for name, skill in skills.items() if choices[name] != "off" and skill.model_invocable]
    listed.sort(key=lambda skill: skill.name not in explicit)  # what was asked for by name keeps its place
    shown = count_fitting((skill.line for skill in listed), budget * INDEX_SHARE)
    index = "\n".join(skill.line for skill in listed[:shown])
    off = [skill.line for name, skill in skills.items() if choices[name] == "off"]
    off = off[: count_fitting(off, budget * INDEX_SHARE - estimate(index))]
    return AvailableSkills(skills, choices, tuple(pinned), index, len(listed) - shown, "\n".join(off))


def count_fitting(texts: Iterable[str], tokens: float) -> int:
    """How many of the first texts fit."""
    count = 0
    for text in texts:
        if (tokens := tokens - estimate(f"{text}\n")) < 0:
            break
        count += 1
    return count
