"""What the bot says, and to whom, when it is added to a group."""

from bot.core.chat import NOBODY, Conversation, Membership, Outgoing, Role
from bot.core.storage import Db
from bot.core.words import Language, Words, clip
from bot.runtime.access import Access
from bot.runtime.rate_limit import RateLimit
from bot.store import conversations, groups, inbox, outbox

HELLO = Words("Hello! Mention me or reply to me, and I will answer.", "大家好！@我或回复我的消息，我就会回答。")
LISTENING = Words(
    "I store the talk that I can see here, so you can ask me about it later. An admin can stop that with /listen off.",
    "我会保存在本群能看到的聊天，方便你们以后问我。管理员可以用 /listen off 关闭。",
)
NOT_LISTENING = Words(
    "I store only what is said to me here. An admin can have me store the group's talk too with /listen on.",
    "在本群我只保存对我说的话。管理员可以用 /listen on 让我也保存群里的聊天。",
)
GROUP_NOT_ALLOWED = Words(
    "I am not switched on in this group. Send /allow here to let its members use me.",
    "本群尚未启用我。在这里发送 /allow，群成员就可以使用了。",
)
ADDED = Words(
    "{name} ({sender}) added me to the group “{title}”. I stay silent there and store nothing, unless you send:"
    "\n\n/allow {group}",
    "{name}（{sender}）把我加入了群“{title}”。我不会在那里发言或保存内容，除非你发送：\n\n/allow {group}",
)


class Joining:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._notices = RateLimit(per_minute=1, burst=5)  # anyone can make groups and add the bot

    def accept(self, db: Db, adapter: str, membership: Membership, language: Language) -> None:
        if not inbox.first_sight(db, adapter, membership.id):
            return
        group = conversations.ensure(db, membership.group, membership.group, language)
        standing = groups.change_standing(db, group.address, blind_spot=membership.blind_spot)
        if not membership.added:
            return
        groups.change_standing(db, group.address, introduction_due=True)
        if self._access.role(db, NOBODY, group.address) is not None:
            introduce_if_due(db, group)
        elif self._access.personal_role(db, membership.by) is Role.OWNER:
            outbox.add(db, group.id, Outgoing(text=GROUP_NOT_ALLOWED(group.settings.language)))
        elif not (standing.owners_told or self._access.is_revoked(db, membership.by.address)):
            self._tell_owners(db, adapter, membership, language)

    def _tell_owners(self, db: Db, adapter: str, membership: Membership, language: Language) -> None:
        owners = [owner for owner in self._access.owners(db) if owner.startswith(f"{adapter}:")]
        if not owners or self._notices.judge(adapter, db.clock.now_ms()) != "pass":
            return
        groups.change_standing(db, membership.group, owners_told=True)
        name, title = (clip(" ".join(text.split()), 64) for text in (membership.by.name, membership.title))
        for owner in owners:
            chat = conversations.ensure(db, owner, None, language)
            fields = {"name": name, "sender": membership.by.address, "title": title, "group": membership.group}
            outbox.add(db, chat.id, Outgoing(text=ADDED(chat.settings.language, **fields)))


def introduce_if_due(db: Db, conversation: Conversation) -> None:
    """A group that was allowed only after it added the bot hears this when the bot first stores its words."""
    if conversation.group and groups.standing(db, conversation.group).introduction_due:
        standing = groups.change_standing(db, conversation.group, introduction_due=False)
        language = conversation.settings.language
        outbox.add(db, conversation.id, Outgoing(text="\n\n".join([HELLO(language), *describe(standing, language)])))


def describe(standing: groups.Standing, language: Language) -> list[str]:
    """What the bot stores in a group, and what keeps it from that."""
    if not standing.listening:
        return [NOT_LISTENING(language)]
    return [words(language) for words in (LISTENING, standing.blind_spot) if words]
