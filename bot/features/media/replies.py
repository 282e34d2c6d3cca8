"""Finds the photos and files of the stored messages that a turn's messages reply to."""

from bot import CardloopError, Context, Input, Note
from bot.features.workspace import saved_path


async def replied_to(ctx: Context) -> dict[int, Input]:
    """Those messages by their keys, each with what locates its files."""
    if not (keys := [key for item in ctx.inputs if item.source == "user" and item.quote for key in item.sources]):
        return {}
    found = await ctx.host.store.read(lambda tx: tx.history(ctx.conversation.id).get(keys))
    return {
        key: Input(text="", time=event.time, message_id=event.source_id, attachments=event.attachments)
        for key, event in found.items()
        if event.attachments
    }


async def note(ctx: Context) -> Note:
    """Tell the model where those files are."""
    lines, messages, prompts = [], await replied_to(ctx), ctx.host.prompts
    for item in messages.values():
        for file in (file for file in item.attachments if file.kind != "sticker"):
            try:
                lines.append(prompts.get("media-replied.md", path=await saved_path(ctx, item, file)))
            except CardloopError as error:
                lines.append(prompts.get("media-replied-missing.md", why=error))
    return Note("\n".join(lines), tuple(messages))
