"""Reinforcement learning: episodes run on a trainer's model, and every model call can be recorded."""

from collections.abc import Sequence

from bot.core.config import Config
from bot.core.errors import Refused
from bot.core.feature import Erasure, Feature, ModelCall
from bot.core.host import Context, Host
from bot.core.model import Request
from bot.core.words import Words
from bot.features.trajectories import episodes
from bot.features.trajectories.recorder import Recorder

NOT_WRITTEN = Words("⚠️ Trajectories are being lost: {why}", "⚠️ 轨迹未能写入：{why}")


class Trajectories(Feature):
    def __init__(self, config: Config) -> None:
        super().__init__(episodes.NAME)
        self._recording = config.trajectory_dump
        self._recorder = Recorder(config)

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
        """The whole file goes, because each request repeats what came before it."""
        if not erasure.expired:
            await self._recorder.erase(host, erasure.conversation)

    async def status(self, ctx: Context) -> Sequence[str]:
        return [ctx.say(NOT_WRITTEN, why=why)] if (why := self._recorder.problem) else []


def create(config: Config) -> Feature:
    return Trajectories(config)
