"""Which skills a caller can use: what the owner allows, what the chat has chosen, and what the prompt has room for."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, cast

from cachetools import LRUCache

from bot import Conversation, Role, Store, Tx
from bot.features.skills.config import NAME, SkillsPolicy
from bot.features.skills.finding import count_fitting, index
from bot.features.skills.library import Catalogue
from bot.features.skills.needs import Needs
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
    """Those that the owner, the caller's role and the kind of chat allow, and that can run here."""
    choices: dict[str, Choice]
    """Whether each of them is on, off or pinned."""
    pinned: tuple[Skill, ...]
    index: str
    unlisted: int
    """How many the index shortened or left out."""
    switched_off: str
    """The index of those that could be switched on, as far as there is room."""
    abridged: frozenset[str]
    """Those that either index shortened or left out."""
    unusable: dict[str, Needs]
    """Those that would be allowed, each with what it lacks here."""

    @property
    def enabled(self) -> list[Skill]:
        return [skill for name, skill in self.skills.items() if self.choices[name] != "off"]

    @property
    def findable(self) -> list[Skill]:
        """Those that the model may be told of."""
        return [skill for skill in self.skills.values() if skill.model_invocable]

    def line(self, skill: Skill) -> str:
        return skill.line + (" [switched off here]" if self.choices[skill.name] == "off" else "")


@lru_cache(maxsize=256)
def available_skills(
    catalogue: Catalogue,
    policy: SkillsPolicy,
    role: Role,
    in_group: bool,
    budget: int,
    chosen: Chosen | None,
    installed: frozenset[str],
) -> AvailableSkills:
    """Work out what a caller sees. Most conversations share one cached result.

    With `chosen` None, everything is on. `installed` are the programs that only this conversation has.
    """
    allowed = {slug(name) for name in policy.allowed if policy.mode == "specific"}
    skills = {
        name: skill
        for name, skill in catalogue.skills.items()
        if name not in catalogue.disabled
        and (policy.mode == "all" or name in allowed)
        and role >= skill.min_role
        and skill.in_groups in (None, in_group)
    }
    unusable = {
        name: left for name, needs in catalogue.unmet.items() if name in skills and (left := needs.given(installed))
    }
    skills = {name: skill for name, skill in skills.items() if name not in unusable}
    explicit = dict(chosen or ())
    default: Choice = "off" if in_group and chosen is not None else "on"
    choices = {name: explicit.get(name, default) for name in skills}
    wanted = [skill for name, skill in skills.items() if choices[name] == "pinned" and not skill.isolated]
    pinned = wanted[: count_fitting((skill.body for skill in wanted), budget * PINNED_SHARE)]
    listed = [skill for name, skill in skills.items() if choices[name] != "off" and skill.model_invocable]
    on = index(listed, explicit, budget * INDEX_SHARE)  # what was asked for by name keeps its whole line
    off = index(
        [s for name, s in skills.items() if choices[name] == "off"], (), budget * INDEX_SHARE - estimate(on.text)
    )
    return AvailableSkills(
        skills, choices, tuple(pinned), on.text, len(on.abridged), off.text, on.abridged | off.abridged, unusable
    )
