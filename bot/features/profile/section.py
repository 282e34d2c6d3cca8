"""The profile's section of the system prompt."""

import re
from collections.abc import Sequence
from typing import get_args

from cachetools import LRUCache

from bot import Context, Host
from bot.features.profile import store
from bot.features.profile.entries import Editor, author_in
from bot.features.profile.store import Memory, Scope
from bot.kit.text import clip, format_key
from bot.kit.tokens import estimate

MAX_TOKENS = 1200
MAX_LINE_LENGTH = 300
MAX_CACHED = 2000
RECHECK_MS = 1000


def editor_of(ctx: Context) -> Editor:
    return Editor(ctx.conversation, author_in(ctx.conversation, ctx.sender.address), ctx.agent.memory.path, ctx.zone)


def line(memory: Memory, length: int = MAX_LINE_LENGTH) -> str:
    # Brackets mark ids and keys, so a speaker's name may not have any.
    speaker = clip(" ".join(re.sub(r"[<>()\[\]]", " ", memory.speaker).split()), 32)
    who = f" from {speaker} ({memory.author})" if memory.author else ""
    source = f" [{format_key(memory.sources[-1])}]" if memory.sources else ""
    return f"- {memory.name} ({memory.priority}){who}: {clip(' '.join(memory.text.split()), length)}{source}"


def fitting(memories: Sequence[Memory], tokens: int) -> list[Memory]:
    """The entries that fit in `tokens`, in their order. Traits and requirements are chosen first, then the newest."""
    newest_first = reversed(memories)
    chosen = set()
    for memory in sorted(newest_first, key=lambda memory: memory.priority in ("secondary", "key_fact")):
        if (tokens := tokens - estimate(line(memory)) - 1) < 0:
            break
        chosen.add(memory.name)
    return [memory for memory in memories if memory.name in chosen]


class Sections:
    """Keeps recent conversations' sections, so that an ordinary turn need not read the store."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._cached: LRUCache[tuple[int, int], str] = LRUCache(MAX_CACHED)
        self._revision = self._checked = 0
        host.store.subscribe(store.CHANGED, lambda _: self._drop_all())  # a person's entries span conversations

    async def of(self, ctx: Context) -> str:
        await self._notice_other_processes()
        tokens = min(MAX_TOKENS, ctx.budget // 10)
        cached, key = self._cached, (ctx.conversation.id, tokens)
        if (section := cached.get(key)) is None:
            section = cached[key] = self._render(ctx, await self._host.store.read(editor_of(ctx).readable), tokens)
        return section

    def _drop_all(self) -> None:
        self._cached = LRUCache(MAX_CACHED)  # a new one, so that a read which is under way fills only the old

    async def _notice_other_processes(self) -> None:
        if abs((now := self._host.clock.now_ms()) - self._checked) >= RECHECK_MS:
            self._checked = now
            if (revision := await self._host.store.read(store.revision)) != self._revision:
                self._revision = revision
                self._drop_all()

    def _render(self, ctx: Context, memories: Sequence[Memory], tokens: int) -> str:
        if not memories:
            return ""
        shown = fitting(memories, tokens)
        lines = [line(memory) for scope in get_args(Scope) for memory in shown if memory.scope == scope]
        if len(shown) < len(memories):
            lines.append(self._host.prompts.get("profile-more.md"))
        name = "profile-group.md" if ctx.conversation.group else "profile.md"
        return self._host.prompts.get(name, entries="\n".join(lines))
