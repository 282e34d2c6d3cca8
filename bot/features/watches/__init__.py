"""Watches: a command, a page or a feed that is checked with no model, and gets a turn only when it changes."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from bot import Config, Context, Conversation, Erasure, ExportFile, Host, Job, Json, Revocation, Tool, Tx, Words
from bot.features.reminders import ListedWithReminders, Reminders, Standing
from bot.features.tasks import Tasks
from bot.features.watches import checking, intervals, store
from bot.features.watches.store import Watch
from bot.features.watches.tools import ASKS_FOR_ONE, watch_tool
from bot.features.web_tools import WebTools
from bot.features.workspace import Workspaces, WorkspaceWriter
from bot.kit.networks import NetworkConfig

if TYPE_CHECKING:
    from fastapi import APIRouter

TIMING = Words("watch, every {gap}", "监视，每 {gap}一次")
FAILING = Words("{timing}, failing", "{timing}，持续失败")
ENDED = Words("Watches ended: {count}", "已结束的监视：{count} 个")


class Watches(ListedWithReminders, WorkspaceWriter):
    """Offers `watch` to whoever may run commands or read pages, and keeps the watches that it sets."""

    config_sections = (NetworkConfig,)
    migrations = store.MIGRATIONS
    requires = (Reminders, Tasks, WebTools, Workspaces)

    def __init__(self, config: Config) -> None:
        super().__init__(store.NAME, tools=[watch_tool(self.new_number)])
        self._checker: checking.Checker | None = None

    async def start(self, host: Host) -> None:
        self._checker = checking.Checker(host)

    async def serve(self, host: Host) -> None:
        assert self._checker
        await self._checker.serve()

    def offer(self, ctx: Context) -> Sequence[Tool]:
        others = (*ctx.host.feature(Tasks).offer(ctx), *ctx.host.feature(WebTools).offer(ctx))
        return (
            self.tools if any(each.name in ("exec", "web_fetch") and ctx.role >= each.role for each in others) else ()
        )

    async def needed_tools(self, ctx: Context) -> Collection[str]:
        asked = any(item.source == "user" and ASKS_FOR_ONE.search(item.text[:2000]) for item in ctx.inputs)
        return ("watch",) if asked else ()

    def routes(self) -> "APIRouter":
        from bot.features.watches.routes import router

        return router

    def run_job(self, tx: Tx, job: Job) -> None:
        checking.fall_due(tx, job)

    def standing(self, tx: Tx, ctx: Context) -> Sequence[Standing]:
        listed = []
        for watch in store.of_conversation(tx, ctx.conversation.id):
            timing = ctx.say(TIMING, gap=intervals.describe(watch.seconds, ctx.language))
            if store.failures(tx, watch) >= checking.FAILURES_TOLD:
                timing = ctx.say(FAILING, timing=timing)
            text = " · ".join(filter(None, (watch.target, watch.prompt)))
            listed.append(Standing(watch.id, watch.sender, timing, text, watch.turn))
        return listed

    def cancel_standing(self, tx: Tx, conversation_id: int, number: int) -> None:
        if (watch := store.get(tx, number)) and watch.conversation_id == conversation_id:
            store.remove(tx, watch)

    def counts(self, tx: Tx) -> Mapping[str, int]:
        return {"watches": store.count(tx)}

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        def listing(tx: Tx) -> list[Json]:
            here = store.of_conversation(tx, ctx.conversation.id)
            return [_exported(tx, watch) for watch in here if whole or watch.sender.address == ctx.sender.address]

        listed = await ctx.host.store.read(listing)
        return [ExportFile("watches.json", json.dumps(listed, ensure_ascii=False, indent=1))] if listed else []

    async def revoke(self, ctx: Context, revoked: Revocation) -> Sequence[str]:
        count = await ctx.host.store.persist(_revoke, revoked)
        return [ctx.say(ENDED, count=count)] if count else []

    def kept_from(self, tx: Tx, conversation: Conversation, keys: Collection[int]) -> Sequence[str]:
        made = [watch for watch in store.of_conversation(tx, conversation.id) if watch.turn in keys]
        return [text for watch in made for text in (watch.target, watch.prompt) if text]

    async def end_writing(self, host: Host, erasure: Erasure) -> str | None:
        """Erase the watches now, and end the conversation's checks, so that none puts back what is about to go."""
        line = await host.store.persist(self.erase_rows, erasure)
        if self._checker:
            await self._checker.catch_up()
        return line

    def erase_rows(self, tx: Tx, erasure: Erasure) -> str | None:
        if not (erasure.everything or erasure.words):  # a watch outlives the expiry of the turn that set it
            return None
        count = sum(_erase(tx, watch, erasure) for watch in store.of_conversation(tx, erasure.conversation.id))
        return ENDED(erasure.conversation.settings.language, count=count) if count else None


def _erase(tx: Tx, watch: Watch, erasure: Erasure) -> bool:
    """Take the erased words out of a watch, and say whether that ended it. A command with words cut out cannot run."""
    if erasure.takes(watch.origin) or erasure.cut(watch.target, watch.turn) != watch.target:
        store.remove(tx, watch)
        return True
    store.clear_due(tx, watch.id)
    store.update(tx, watch.model_copy(update={"prompt": erasure.cut(watch.prompt, watch.turn)}))
    if watch.command and (reading := store.last_reading(tx, watch.id)):  # a page's words are not a person's
        text = erasure.cut_copy("\n".join(reading.lines), reading.sources)
        store.remember(tx, watch, reading.model_copy(update={"lines": tuple(text.splitlines())}))
    return False


def _revoke(tx: Tx, revoked: Revocation) -> int:
    everyones = store.everywhere(tx)
    covered = [each for each in everyones if revoked.covers(tx.conversation(each.conversation_id), each.sender.address)]
    for watch in covered:
        store.remove(tx, watch)
    return len(covered)


def _exported(tx: Tx, watch: Watch) -> Json:
    reading = store.last_reading(tx, watch.id)
    return {
        "number": watch.id,
        "creator": watch.sender.address,
        "command" if watch.command else "url": watch.target,
        "every_seconds": watch.seconds,
        "prompt": watch.prompt,
        "last_reading": "\n".join(reading.lines) if reading and reading.kind != "feed" else None,
    }
