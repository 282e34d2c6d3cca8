"""/listen, which says whether a group's own talk is stored."""

from collections.abc import Sequence

from bot import Config, Context, ExportFile, Feature, Refused, Words, command
from bot.runtime.joining import describe
from bot.store import groups, names

GROUPS_ONLY = Words("/listen is for groups. Send it in one.", "/listen 只用于群聊，请在群里发送。")
USAGE = Words("Send /listen on or /listen off.", "请发送 /listen on 或 /listen off。")
KEPT = Words("What I have already stored stays. /forget erases it.", "已保存的内容仍会保留，可以用 /forget 删除。")
_CHOICES = {"on": True, "off": False, "开": True, "关": False}


@command("listen", Words("Store this group's talk, or stop", "开启或关闭群聊记录"), usage="on|off")
async def listen(ctx: Context, choice: str) -> str:
    if not (group := ctx.conversation.group):
        raise Refused(ctx.say(GROUPS_ONLY))
    if not choice:
        return "\n\n".join(describe(await ctx.host.store.read(groups.standing, group), ctx.language))
    if (listening := _CHOICES.get(choice.lower())) is None:
        raise Refused(ctx.say(USAGE))
    await ctx.require_admin()
    standing = await ctx.host.store.write(groups.change_standing, group, listening=listening)
    return "\n\n".join([*describe(standing, ctx.language), *([] if listening else [ctx.say(KEPT)])])


class Groups(Feature):
    """/listen, and the lines of /status that say what is stored of a group."""

    def __init__(self, config: Config) -> None:
        super().__init__("groups", commands=[listen])

    async def status(self, ctx: Context) -> Sequence[str]:
        group = ctx.conversation.group
        return describe(await ctx.host.store.read(groups.standing, group), ctx.language) if group else ()

    async def export(self, ctx: Context, whole: bool) -> Sequence[ExportFile]:
        name = whole and ctx.conversation.group and await ctx.host.store.read(names.kept, ctx.conversation.id)
        return [ExportFile("name.txt", name)] if name else ()
