"""An owner's view of conversations over HTTP: the web adapter's sessions, and the console's lists and timelines."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from bot.builtin.operations import Operations
from bot.builtin.sessions import personal_data, posts
from bot.builtin.sessions.changes import Cursors
from bot.builtin.sessions.live import Live
from bot.builtin.sessions.migrations import MIGRATIONS
from bot.core.config import Config
from bot.core.feature import Erasure, ExportFile, Feature
from bot.core.host import Context, Host
from bot.core.storage import Tx
from bot.kit.background import every
from bot.runtime.local import LocalAdapter

if TYPE_CHECKING:
    from fastapi import APIRouter

TRIM_SECONDS = 3600


class Sessions(Feature):
    migrations = MIGRATIONS
    requires = (Operations,)
    live: Live

    def __init__(self, config: Config) -> None:
        super().__init__("sessions")
        self.cursors, self._has_posts = Cursors(), False

    async def start(self, host: Host) -> None:
        self.live = Live(host)
        for name in host.config.adapters:
            if isinstance(adapter := host.adapter(name), LocalAdapter) and adapter.wants_timeline:
                adapter.timeline, self._has_posts = self.live, True
                if await host.store.read(posts.kept_since, name) is None:
                    await host.store.write(posts.begin_keeping, name)

    async def serve(self, host: Host) -> None:
        if self._has_posts:
            await every(host.clock, TRIM_SECONDS, partial(host.store.persist, posts.trim))

    async def stop(self, host: Host) -> None:
        await self.live.close()

    def erase_rows(self, tx: Tx, erasure: Erasure) -> None:
        personal_data.erase(tx, erasure)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        return await ctx.host.store.read(personal_data.export, ctx) if whole else ()

    def routes(self) -> "APIRouter":
        from fastapi import APIRouter

        from bot.builtin.sessions import chat_routes, list_routes, routes

        router = APIRouter()
        for each in routes.sessions, list_routes.router, chat_routes.router:
            router.include_router(each)
        return router
