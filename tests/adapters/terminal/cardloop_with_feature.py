"""The `cardloop` command, plus a tool that needs approval and a ping that a test can set off."""

import asyncio

import bot.loading
from bot import Bot, Context, Feature, Outgoing, command, tool
from bot.cli import main
from bot.kit.cli import config_option


@tool
async def deploy(target: str) -> str:
    """Deploy."""
    return f"deployed to {target}"


@command("subscribe", "Ping me when the file `ping` appears")
async def subscribe(ctx: Context, text: str) -> str:
    subscribers.put_nowait(ctx.conversation.id)
    return "Subscribed"


class Pings(Feature):
    async def serve(self, host):
        conversation_id = await subscribers.get()
        while not (host.config.folder / "ping").exists():
            await host.clock.sleep(0.05)
        await host.send(conversation_id, Outgoing(text="Tea is ready"))


@main.command()
@config_option
def host(config_file):
    async def serve():
        async with Bot.from_config(config_file) as running:
            print("running", flush=True)
            await running.serve_forever()

    asyncio.run(serve())


subscribers = asyncio.Queue()
bundled = bot.loading.bundled_features
bot.loading.bundled_features = lambda config: [*bundled(config), Pings("pings", tools=[deploy], commands=[subscribe])]
main()
