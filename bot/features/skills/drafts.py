"""Skills that the model has written. Each waits until an owner has seen it, and what it would replace, and accepts."""

import asyncio
import difflib
import hashlib
import os
import unicodedata
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import BaseModel, TypeAdapter

from bot import Button, Context, Erasure, Origin, Outgoing, Refused, Role, ToolError, Tx, Words
from bot.features.skills.config import NAME
from bot.features.skills.library import Library, discover
from bot.features.skills.skill import FILE_NAME, BrokenSkill, parse, slug

MAX_DRAFT_LENGTH = 12_000
MAX_PER_CHAT = 3
MAX_WAITING = 60
NEW = Words("A draft of the new skill {name}:", "新技能 {name} 的草稿：")
REPLACES = Words(
    "This draft REPLACES the skill {name}. Lines that start with - would be lost:",
    "这份草稿会覆盖技能 {name}，以 - 开头的行将被删除：",
)
HOW = Words(
    "/skills accept {id} installs it for every chat; /skills discard {id} drops it.",
    "/skills accept {id} 为所有会话安装，/skills discard {id} 丢弃。",
)
ACCEPT, DISCARD = Words("Accept", "接受"), Words("Discard", "丢弃")
INSTALLED, DISCARDED = Words("Installed {name}.", "已安装 {name}。"), Words("Discarded {name}.", "已丢弃 {name}。")
OWNERS_ONLY = Words("Only an owner can decide on a draft.", "只有主人可以处理草稿。")
NONE_WAITING = Words("No draft is waiting.", "没有待处理的草稿。")
NO_DRAFT = Words(
    "There is no such draft, or what it replaces has changed. /skills drafts shows them as they are now.",
    "没有这份草稿，或它要覆盖的内容已有改动。/skills drafts 可以查看最新情况。",
)


class Draft(BaseModel, frozen=True):
    """A proposed SKILL.md, and the conversation that it came from."""

    conversation: int
    name: str
    text: str
    origin: Origin | None = None


_DRAFTS = TypeAdapter(list[Draft])


def _read(tx: Tx) -> list[Draft]:
    return _DRAFTS.validate_python(tx.state(NAME).get("drafts") or [])


def _write(tx: Tx, drafts: list[Draft]) -> None:
    tx.state(NAME).set("drafts", _DRAFTS.dump_python(drafts) or None)


def _add(tx: Tx, draft: Draft) -> None:
    others = [each for each in _read(tx) if (each.conversation, each.name) != (draft.conversation, draft.name)]
    if len(others) >= MAX_WAITING or sum(each.conversation == draft.conversation for each in others) >= MAX_PER_CHAT:
        raise ToolError("Too many drafts are waiting. Tell the person that an owner must first send /skills drafts.")
    _write(tx, [*others, draft])


def of_conversation(tx: Tx, conversation_id: int) -> list[Draft]:
    return [draft for draft in _read(tx) if draft.conversation == conversation_id]


def erase(tx: Tx, erasure: Erasure) -> int:
    """Drop the drafts that erased turns wrote, and cut erased words out of the rest. Says how many were dropped."""
    drafts, kept = _read(tx), []
    for draft in drafts:
        if draft.conversation != erasure.conversation.id:
            kept.append(draft)
        elif not erasure.takes(draft.origin):
            turn = draft.origin.turn if draft.origin else None
            name, text = slug(erasure.cut(draft.name, turn)), erasure.cut(draft.text, turn)
            kept.append(draft.model_copy(update={"name": name, "text": text}))
    _write(tx, kept)
    return len(drafts) - len(kept)


class Drafts:
    """Takes drafts from the model, shows them to an owner, and installs those that are accepted."""

    def __init__(self, library: Library) -> None:
        self._library = library

    async def draft_skill(
        self,
        ctx: Context,
        name: Annotated[str, "A word or two, joined by hyphens"],
        description: Annotated[str, "One line that says when to use it"],
        body: Annotated[str, "Its instructions, in Markdown"],
        run_as: Annotated[Literal["inline", "subagent"], "subagent runs it apart from this chat's history"] = "inline",
        allowed_tools: Annotated[str, "The only tools that it may use, separated by commas. By default any"] = "",
    ) -> str:
        """Propose a new or rewritten skill. An owner must accept it."""
        fields = {"name": slug(name), "description": description, "run_as": run_as, "allowed_tools": allowed_tools}
        header = yaml.safe_dump({k: v for k, v in fields.items() if v}, sort_keys=False, allow_unicode=True, width=1000)
        draft = Draft(
            conversation=ctx.conversation.id,
            name=slug(name),
            text=f"---\n{header}---\n\n{body.strip()}\n",
            origin=ctx.origin,
        )
        if not body.strip() or len(draft.text) > MAX_DRAFT_LENGTH:
            raise ToolError(f"A draft needs a body, and may have {MAX_DRAFT_LENGTH} characters in all.")
        if any(unicodedata.category(c) in ("Cc", "Cf") and c not in "\n\t\u200d" for c in draft.text):
            raise ToolError("The draft has invisible characters, which its reader could not check. Remove them.")
        try:
            parse(draft.text, Path(FILE_NAME), draft.name)
        except BrokenSkill as why:
            raise ToolError(f"The draft is not valid: {why}") from None
        if (known := self._library.catalogue.skills.get(draft.name)) and known.scope != "project":
            raise ToolError(f"The {known.scope} skill {known.name} would hide this one. Choose another name.")
        if await asyncio.to_thread(self._is_category, draft):
            raise ToolError(f"A folder of other skills is named {draft.name}. Choose another name.")
        review = await asyncio.to_thread(self._review, ctx, draft)
        await ctx.host.store.persist(_add, draft)
        if ctx.role is not Role.OWNER:
            return "The draft is waiting for an owner. It is not installed."
        await ctx.send(review)
        return "The draft is in the chat, with buttons. It is not installed until the owner accepts it."

    async def waiting(self, ctx: Context) -> list[Draft]:
        """The drafts that this caller may see here. A group is never shown what was drafted elsewhere."""
        drafts = await ctx.host.store.read(_read) if ctx.role is Role.OWNER else []
        return [draft for draft in drafts if not ctx.conversation.group or draft.conversation == ctx.conversation.id]

    async def show_next(self, ctx: Context) -> Outgoing:
        if not (drafts := await self.waiting(ctx)):
            raise Refused(ctx.say(NONE_WAITING if ctx.role is Role.OWNER else OWNERS_ONLY))
        return await asyncio.to_thread(self._review, ctx, drafts[0])

    async def decide(self, ctx: Context, draft_id: str, accepted: bool) -> str:
        drafts = await self.waiting(ctx)
        draft = await asyncio.to_thread(next, (each for each in drafts if self._id(each) == draft_id), None)
        if draft is None:
            raise Refused(ctx.say(NO_DRAFT if ctx.role is Role.OWNER else OWNERS_ONLY))
        if accepted:
            await asyncio.to_thread(self._install, draft)
        await ctx.host.store.persist(lambda tx: _write(tx, [each for each in _read(tx) if each != draft]))
        return ctx.say(INSTALLED if accepted else DISCARDED, name=draft.name)

    def _file(self, draft: Draft) -> Path:
        known = self._library.catalogue.skills.get(draft.name)
        return known.file if known and known.scope == "project" else self._library.folder / draft.name / FILE_NAME

    def _is_category(self, draft: Draft) -> bool:
        """Whether the draft's folder holds other skills, which a SKILL.md there would hide."""
        file = self._file(draft)
        return not file.exists() and any(discover(file.parent, None))

    def _replaced(self, draft: Draft) -> str:
        file = self._file(draft)
        return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""

    def _id(self, draft: Draft, replaced: str | None = None) -> str:
        """A hash of the draft and of the text that it replaces, so an edit since the review is never lost unseen."""
        both = (draft.text, self._replaced(draft) if replaced is None else replaced)
        return hashlib.blake2s("\0".join(both).encode(), digest_size=6).hexdigest()

    def _review(self, ctx: Context, draft: Draft) -> Outgoing:
        heading, shown = NEW, draft.text
        if replaced := self._replaced(draft):
            changes = difflib.unified_diff(replaced.splitlines(), shown.splitlines(), n=MAX_DRAFT_LENGTH, lineterm="")
            heading, shown = REPLACES, "\n".join(list(changes)[3:])
        draft_id = self._id(draft, replaced)
        buttons = (
            Button(label=ctx.say(ACCEPT), command=f"/skills accept {draft_id}"),
            Button(label=ctx.say(DISCARD), command=f"/skills discard {draft_id}"),
        )
        text = "\n\n".join([ctx.say(heading, name=draft.name), shown.rstrip(), ctx.say(HOW, id=draft_id)])
        return Outgoing(text=text, buttons=(buttons,))

    def _install(self, draft: Draft) -> None:
        file = self._file(draft)
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_name(f".{file.name}.new")
        with partial.open("w", encoding="utf-8") as stream:
            stream.write(draft.text)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(file)
        self._library.scan()
