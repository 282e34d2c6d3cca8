import asyncio

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer as LoopbackServer

from bot import CardloopError, Clock
from bot.kit.adapters import DownloadError, TaskSet, cancel_all, open_download, retry_download


class Pauses(Clock):
    def __init__(self):
        self.taken = []

    async def sleep(self, seconds):
        self.taken.append(seconds)


async def test_a_task_is_held_until_it_ends_or_is_cancelled():
    tasks = TaskSet()
    quick, slow = tasks.start(asyncio.sleep(0)), tasks.start(asyncio.Event().wait())
    await quick
    assert list(tasks) == [slow]
    await cancel_all([*tasks, None])
    assert slow.cancelled() and list(tasks) == []


async def test_a_download_is_tried_again_after_the_pause_that_was_asked_for():
    clock, errors = Pauses(), [DownloadError("busy", after=7), DownloadError("busy")]

    async def attempt():
        if errors:
            raise errors.pop(0)
        return b"data"

    assert await retry_download(clock, attempt, "{why}") == b"data" and clock.taken == [7, 2]


@pytest.mark.parametrize(("status", "pauses"), [(404, []), (503, [1, 2])])
async def test_giving_up_names_the_status_and_not_the_url(status, pauses):
    async def refuse(request):
        return web.Response(status=status)

    async def attempt():
        async with open_download(session, str(server.make_url("/signed"))) as response:
            return await response.read()

    app, clock = web.Application(), Pauses()
    app.router.add_get("/signed", refuse)
    async with LoopbackServer(app) as server, ClientSession() as session:
        with pytest.raises(CardloopError, match=f"^No file: HTTP {status}$") as raised:
            await retry_download(clock, attempt, "No file: {why}")
    assert clock.taken == pauses and raised.value.__context__ is None
