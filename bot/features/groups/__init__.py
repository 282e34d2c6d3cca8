"""/listen, which says whether a group's own talk is stored; and the erasure of a message's edits along with it."""

from collections.abc import Sequence
from dataclasses import replace

from bot.core.command import command
from bot.core.config import Config
from bot.core.errors import Refused
from bot.core.feature import Erasure, Feature
from bot.core.host import Context, Host
from bot.core.storage import Db
from bot.core.words import Words
from bot.features.erasure.everywhere import erase_rows
from bot.runtime.joining import describe
from bot.store import groups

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
    async def start(self, host: Host) -> None:
        self._features = host.features

    async def status(self, ctx: Context) -> Sequence[str]:
        group = ctx.conversation.group
        return describe(await ctx.host.store.read(groups.standing, group), ctx.language) if group else ()

    def erase_rows(self, db: Db, erasure: Erasure) -> None:
        if erasure.expired:  # an edit has its original's time, and so expires with it
            return
        going = {event.key: event for event in erasure.events}
        others = {
            version.key: version
            for event in erasure.events
            for version in groups.versions(db, erasure.conversation.id, event)
            if version.key not in going
        }
        if others:
            erase_rows(db, self._features, replace(erasure, events=list((going | others).values())))


def create(config: Config) -> Feature:
    return Groups("groups", commands=[listen])
