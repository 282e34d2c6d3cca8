"""Reinforcement learning: episodes run on a trainer's model, and every model call can be recorded."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bot import Config, Context, Erasure, ExportFile, Feature, Host, LocalAdapter, ModelCall, Refused, Request, Words
from bot.features.trajectories import episodes
from bot.features.trajectories.recorder import Recorder
from bot.kit.settings import LocalPath, Section

if TYPE_CHECKING:
    from fastapi import APIRouter

NOT_WRITTEN = Words("⚠️ Trajectories are being lost: {why}", "⚠️ 轨迹未能写入：{why}")


class TrajectoriesConfig(Section):
    trajectory_dump: bool = False
    trajectory_dir: LocalPath | None = None


class Trajectories(Feature):
    config_sections = (TrajectoriesConfig,)

    def __init__(self, config: Config) -> None:
        super().__init__(episodes.NAME)
        settings = TrajectoriesConfig.of(config)
        self._recording = settings.trajectory_dump
        self._recorder = Recorder(config, settings.trajectory_dir or config.data_dir / "trajectories")

    async def start(self, host: Host) -> None:
        for name in host.config.adapters:
            if isinstance(adapter := host.adapter(name), LocalAdapter):
                adapter.polled.add(episodes.PREFIX)  # a trainer reads the history, and need never listen

    async def serve(self, host: Host) -> None:
        if self._recording:
            await self._recorder.keep_flushing()

    async def stop(self, host: Host) -> None:
        await self._recorder.flush()

    async def before_model(self, ctx: Context, request: Request) -> Request | None:
        if self._recording:
            self._recorder.expect(ctx.conversation)
        if not episodes.session_id(ctx.conversation.address):
            return None
        if not ctx.child and (ctx.turn is None or ctx.inputs[0].idle_only):
            # A trainer rewards an episode's last call, which must not be a summary or a meditation.
            raise Refused("An RL session makes no background model calls.", quiet=True)
        return await episodes.divert(ctx, request)

    async def after_model(self, ctx: Context, call: ModelCall) -> None:
        if self._recording:
            await self._recorder.add(ctx, call)

    async def erase_files(self, host: Host, erasure: Erasure) -> None:
        """Remove the conversation's whole file, because each request repeats what came before it."""
        if not erasure.expired:
            await self._recorder.erase(host, erasure.conversation)

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        """Export nothing: its state is an RL trainer's key, and not the person's."""
        return ()

    async def status(self, ctx: Context) -> Sequence[str]:
        return [ctx.say(NOT_WRITTEN, why=why)] if (why := self._recorder.problem) else []

    def routes(self) -> "APIRouter":
        from bot.features.trajectories.routes import router

        return router
