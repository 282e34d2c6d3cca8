"""Scales large images down, a few at a time, each in a child process."""

import asyncio
import sys

from bot import CardloopError, Context, Words
from bot.features.media import shrink
from bot.kit import processes

SECONDS = 30
AT_ONCE = 2
TOO_MANY_PIXELS = Words(
    "It has too many pixels to scale down. Send a smaller one.", "它的像素太多，无法缩小，请发送小一些的。"
)
DAMAGED = Words(
    "It must be scaled down, but seems to be damaged. Send it again, or a smaller one.",
    "它需要缩小，但文件似乎已损坏。请重新发送，或发送小一些的。",
)
NOT_STARTED = Words("I could not scale it down ({why}). Send a smaller one.", "我无法缩小它（{why}），请发送小一些的。")


class Scaler:
    def __init__(self) -> None:
        self._places = asyncio.Semaphore(AT_ONCE)

    async def scaled(self, ctx: Context, data: bytes, max_bytes: int) -> bytes:
        """The image as an upright JPEG of at most that size. A `CardloopError` is in words for the person."""
        command = [sys.executable, "-P", shrink.__file__, str(max_bytes)]
        environment = processes.environment(processes.ProgramConfig())
        try:
            async with self._places:
                output = processes.Output(max_bytes + processes.MAX_OUTPUT)
                done = await processes.run(command, seconds=SECONDS, stdin=data, env=environment, output=output)
        except OSError as error:
            raise CardloopError(ctx.say(NOT_STARTED, why=error.strerror)) from error
        if done.failure:
            is_huge = done.timed_out or done.code == shrink.TOO_MANY_PIXELS
            raise CardloopError(ctx.say(TOO_MANY_PIXELS if is_huge else DAMAGED))
        return done.stdout
