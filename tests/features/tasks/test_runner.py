"""A kind of task whose work is a coroutine in the bot."""

import asyncio
import json

import pytest

from bot import Context, Feature, ToolError, tool
from bot.features.tasks import InProcessRunner, Settle, Tasks
from bot.testing import call, until
from tests.features.tasks.shell import reports, statuses


class Renderer(InProcessRunner):
    def __init__(self):
        super().__init__("The render was interrupted.")
        self.pictures = asyncio.Queue()

    async def start(self, ctx, task):
        self.launch(task, self._render())

    def output(self, task):
        return "half a picture"

    async def _render(self):
        if not (picture := await self.pictures.get()):
            raise ToolError("Out of ink.")
        return Settle("completed", picture)


class Renders(Feature):
    requires = (Tasks,)

    def __init__(self):
        @tool(level="always", resumable=True)
        async def render(ctx: Context):
            """Render a picture."""
            return await Tasks.of(ctx.host).manager.run(ctx, "render", "A picture", {}, key="one", wait=False)

        super().__init__("renders", tools=[render])

    async def start(self, host):
        self.runner = Renderer()
        Tasks.of(host).manager.register("render", self.runner)

    async def stop(self, host):
        await self.runner.close()


@pytest.mark.parametrize(("picture", "reported"), [("a heron", "a heron"), ("", "Out of ink.")])
async def test_its_end_is_reported_once(start, picture, reported):
    bot = await start(renders := Renders())
    await bot.ana.use("render")
    renders.runner.pictures.put_nowait(picture)
    assert await until(lambda: reports(bot, reported)) == ["external_input"]
    assert statuses(bot) == ["completed" if picture else "failed"]


async def test_cancelling_it_gives_what_it_has_produced(start):
    bot = await start(Renders())
    task_id = json.loads(await bot.ana.use("render"))["task_id"]
    assert "half a picture" in await bot.ana.use("list_tasks")
    result = json.loads(await bot.ana.use("cancel_task", task_id=task_id))
    assert (result["status"], result["output"]) == ("cancelled", "half a picture")


async def test_a_restart_ends_it(start):
    bot = await start(Renders(), tasks={"on_exit": "keep"})
    await bot.ana.use("render")
    await bot.restart()
    await until(lambda: reports(bot, "The render was interrupted."))
    assert statuses(bot) == ["dead"]


async def test_a_sub_agent_waits_for_a_task_of_any_kind(start):
    painter = {"agent": "painter", "description": "Paints", "async": False}
    bot = await start(renders := Renders(), agents={"main": {"tools": [painter]}, "painter": {"tools": ["render"]}})
    bot.model.script(call("painter", request="Paint"), call("render"), lambda seen: seen.results[0], "Done.")
    await bot.ana.send("Go")
    await until(lambda: any(task.held for task in Tasks.of(bot.host).manager.active(1)))
    renders.runner.pictures.put_nowait("a heron")
    await bot.ana.expect("Done.")
    assert json.loads(bot.model.last.results[0])["output"] == "a heron"
    assert "external_input" not in reports(bot, "a heron")
