"""The stand-up: its command, its tool and its daily question."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from bot import (
    Config,
    Context,
    Conversation,
    Erasure,
    ExportFile,
    Feature,
    Job,
    Outgoing,
    Refused,
    Result,
    Revocation,
    Role,
    Tx,
    command,
    tool,
)
from bot.kit.times import local, to_ms
from cardloop_standup import store
from cardloop_standup.config import StandupConfig
from cardloop_standup.store import Update

if TYPE_CHECKING:
    from fastapi import APIRouter

NAME = "standup"


@command("standup", "Show today's stand-up, or join or leave it", usage="[join|leave]", role=Role.MEMBER)
async def standup(ctx: Context, arguments: str) -> str:
    match arguments.strip().lower():
        case "":
            updates = await ctx.host.store.read(store.updates, ctx.conversation.id, ctx.now().date())
            lines = [f"{update.name}{' (blocked)' if update.blocked else ''}: {update.text}" for update in updates]
            return "\n".join(lines) or "No updates yet today."
        case "join":
            first = StandupConfig.of(ctx.host.config).next_after(ctx.now())
            await ctx.schedule(first, NAME, id=ctx.sender.address)
            return f"You are in. I will first ask on {first:%A at %H:%M}."
        case "leave":
            await ctx.host.store.write(lambda tx: tx.unschedule(NAME, ctx.conversation.id, ctx.sender.address))
            return "I will not ask you any more."
    raise Refused("Write /standup, /standup join or /standup leave.")


@tool(level="always", role=Role.MEMBER, resumable=True)
async def record_standup(
    ctx: Context,
    text: Annotated[str, Field(min_length=1, max_length=500, description="What they did and plan, in their words")],
    blocked: Annotated[bool, "Whether something holds them up"] = False,
) -> Result:
    """Record the sender's stand-up update for today, in place of any earlier one."""
    update = Update(
        conversation_id=ctx.conversation.id,
        day=ctx.now().date(),
        person=ctx.sender.address,
        name=ctx.sender.name or ctx.sender.address,
        text=text,
        turn=ctx.turn,
        blocked=blocked,
    )
    await ctx.host.store.write(store.save, update)
    return Result("Recorded.", confirmation="Your update is in today's stand-up.")


class Standup(Feature):
    """Asks each member for an update once a day. Each has one job, whose id is their address."""

    config_sections = (StandupConfig,)
    migrations = store.MIGRATIONS

    def __init__(self, config: Config) -> None:
        super().__init__(NAME, tools=[record_standup], commands=[standup])
        self._settings = StandupConfig.of(config)

    def run_job(self, tx: Tx, job: Job) -> None:
        """Ask one member and schedule the next question. One transaction holds both, so a crash loses neither."""
        conversation, person = tx.conversation(job.conversation_id), job.sender.address
        if tx.role(job.sender, conversation) is None:  # taken out of cardloop.yaml, say, which `revoke` never hears of
            return
        zone = tx.person(person).zone
        now = local(tx.clock.now_ms(), zone)
        tx.schedule(replace(job, due=to_ms(self._settings.next_after(now))))
        is_stale = local(job.due, zone).date() != now.date()  # the bot was down for the rest of that day
        has_answered = any(update.person == person for update in store.updates(tx, conversation.id, now.date()))
        if not (is_stale or has_answered or tx.queues(conversation.id).is_blocked()):
            question = f"Stand-up, {job.sender.name or person}: what did you do, and what is next?"
            tx.send(conversation.id, Outgoing(text=question, origin=job.origin))

    async def prompt(self, ctx: Context) -> str:
        return "People here may be asked for a daily stand-up update. When someone gives theirs, call record_standup."

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        def is_given(person: str) -> bool:
            return whole or person == ctx.sender.address

        jobs = await ctx.host.store.read(lambda tx: tx.jobs(NAME, ctx.conversation.id))
        updates = await ctx.host.store.read(store.updates, ctx.conversation.id)
        lists = {
            "members.json": sorted(job.id for job in jobs if is_given(job.id)),
            "updates.json": [update.shown() for update in updates if is_given(update.person)],
        }
        return [ExportFile(name, json.dumps(items, ensure_ascii=False)) for name, items in lists.items() if items]

    def kept_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        return [update.text for update in store.updates(tx, conversation.id) if update.turn in keys]

    def erase_rows(self, tx: Tx, erasure: Erasure) -> str | None:
        conversation_id, erased = erasure.conversation.id, 0
        for update in store.updates(tx, conversation_id):
            if erasure.takes(update.origin):
                store.remove(tx, update)
                erased += 1
            elif (rest := erasure.cut(update.text, update.turn)) != update.text:  # it repeats the erased words
                store.save(tx, update.model_copy(update={"text": rest}))
        return f"Stand-up updates erased: {erased}." if erased else None

    async def revoke(self, ctx: Context, revoked: Revocation) -> Sequence[str]:
        count = await ctx.host.store.persist(_unschedule_covered, revoked)
        return [f"Stand-up questions stopped: {count}."] if count else []

    def routes(self) -> "APIRouter":
        from cardloop_standup.routes import router  # FastAPI is slow to import, and only the web adapter needs it

        return router


def _unschedule_covered(tx: Tx, revoked: Revocation) -> int:
    covered = [job for job in tx.jobs(NAME) if revoked.covers(tx.conversation(job.conversation_id), job.id)]
    for job in covered:
        tx.unschedule(NAME, job.conversation_id, job.id)
    return len(covered)
