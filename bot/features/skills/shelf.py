"""The skills as one caller sees them, and the part of them that the prompt has room for."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from bot import Role
from bot.features.skills.choices import Choice, Chosen
from bot.features.skills.config import SkillsPolicy
from bot.features.skills.library import Catalogue
from bot.features.skills.skill import Skill, slug
from bot.kit.tokens import estimate

INDEX_SHARE = 0.05
PINNED_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class Shelf:
    skills: dict[str, Skill]
    """Those that the owner, the caller's role and the kind of chat allow."""
    choices: dict[str, Choice]
    """For each of them."""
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
def shelf_for(
    catalogue: Catalogue, policy: SkillsPolicy, role: Role, in_group: bool, budget: int, chosen: Chosen | None
) -> Shelf:
    """With `chosen` None, everything is on. Most conversations share one result, so a turn does no work here."""
    allowed = {slug(name) for name in policy.allowed if policy.mode == "specific"}
    skills = {
        name: skill
        for name, skill in catalogue.skills.items()
        if name not in catalogue.disabled
        and (policy.mode == "all" or name in allowed)
        and role >= skill.min_role
        and skill.in_groups in (None, in_group)
    }
    made = dict(chosen or ())
    usual: Choice = "off" if in_group and chosen is not None else "on"
    choices = {name: made.get(name, usual) for name in skills}
    wanted = [skill for name, skill in skills.items() if choices[name] == "pinned" and not skill.isolated]
    pinned = wanted[: fitting((skill.body for skill in wanted), budget * PINNED_SHARE)]
    listed = [skill for name, skill in skills.items() if choices[name] != "off" and skill.model_invocable]
    listed.sort(key=lambda skill: skill.name not in made)  # what was asked for by name keeps its place
    shown = fitting((skill.line for skill in listed), budget * INDEX_SHARE)
    index = "\n".join(skill.line for skill in listed[:shown])
    off = [skill.line for name, skill in skills.items() if choices[name] == "off"]
    off = off[: fitting(off, budget * INDEX_SHARE - estimate(index))]
    return Shelf(skills, choices, tuple(pinned), index, len(listed) - shown, "\n".join(off))


def fitting(texts: Iterable[str], tokens: float) -> int:
    """How many of the first texts fit."""
    count = 0
    for text in texts:
        if (tokens := tokens - estimate(f"{text}\n")) < 0:
            break
        count += 1
    return count
