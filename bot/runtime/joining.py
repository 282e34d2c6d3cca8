"""What the bot says, and to whom, when it is added to a group."""

from bot.core.chat import NOBODY, Conversation, Membership, Outgoing, Role
from bot.core.storage import Tx
from bot.core.words import Language, Words
from bot.kit.text import clip
from bot.runtime.rate_limit import RateLimit
from bot.store import conversations, groups, inbox, names, outbox
from bot.store.access import Access

HELLO = Words("Hello! Mention me or reply to me, and I will answer.", "大家好！@我或回复我的消息，我就会回答。")
LISTENING = Words(
    "I store the talk that I can see here, and the text of documents, so you can ask me about it later. "
    "An admin can stop that with /listen off.",
    "我会保存在本群能看到的聊天和文档内容，方便你们以后问我。管理员可以用 /listen off 关闭。",
)
NOT_LISTENING = Words(
    "I store only what is said to me here. An admin can have me store the group's talk too with /listen on.",
    "在本群我只保存对我说的话。管理员可以用 /listen on 让我也保存群里的聊天。",
)
GROUP_NOT_ALLOWED = Words(
    "I am not switched on in this group. Send /allow here to let its members use me.",
    "本群尚未启用我。在这里发送 /allow，群成员就可以使用了。",
)
NO_LONGER_PRIVATE = Words(
    "Others can now be in this chat, so I treat it as a group, and use nothing here from our private talk. "
    "To go on with that, start a new private chat with me.",
    "其他人现在也能进入这个聊天，所以我把它当作群聊，不会在这里使用我们私聊的任何内容。如需继续私聊，请另外和我新建一个私聊。",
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

    def accept(self, tx: Tx, adapter: str, membership: Membership, language: Language) -> None:
        if not inbox.first_sight(tx, adapter, membership.id):
            return
        group = conversations.ensure(tx, membership.group, membership.group, language)
        names.note(tx, group.id, membership.title)
        standing = groups.change_standing(tx, group.address, blind_spot=membership.blind_spot)
        if not membership.added:
            return
        if membership.was_private and self._access.personal_role(tx, membership.by) is not None:
            outbox.add(tx, group.id, Outgoing(text=NO_LONGER_PRIVATE(group.settings.language)))
        groups.change_standing(tx, group.address, introduction_due=True)
        if self._access.role(tx, NOBODY, group.address) is not None:
            introduce_if_due(tx, group)
        elif self._access.personal_role(tx, membership.by) is Role.OWNER:
            outbox.add(tx, group.id, Outgoing(text=GROUP_NOT_ALLOWED(group.settings.language)))
        elif not (standing.owners_told or self._access.is_revoked(tx, membership.by.address)):
            self._tell_owners(tx, adapter, membership, language)

    def _tell_owners(self, tx: Tx, adapter: str, membership: Membership, language: Language) -> None:
        owners = [owner for owner in self._access.owners(tx) if owner.startswith(f"{adapter}:")]
        if not owners or self._notices.judge(adapter, tx.clock.now_ms()) != "pass":
            return
        groups.change_standing(tx, membership.group, owners_told=True)
        name, title = (clip(" ".join(text.split()), 64) for text in (membership.by.name, membership.title))
        for owner in owners:
            chat = conversations.ensure(tx, owner, None, language)
            fields = {"name": name, "sender": membership.by.address, "title": title, "group": membership.group}
            outbox.add(tx, chat.id, Outgoing(text=ADDED(chat.settings.language, **fields)))


def introduce_if_due(tx: Tx, conversation: Conversation) -> None:
    """Have the bot introduce itself, if it has yet to.

    A group that was allowed only after it added the bot hears this when the bot first stores its words.
    """
    if conversation.group and groups.standing(tx, conversation.group).introduction_due:
        standing = groups.change_standing(tx, conversation.group, introduction_due=False)
        language = conversation.settings.language
        outbox.add(tx, conversation.id, Outgoing(text="\n\n".join([HELLO(language), *describe(standing, language)])))


def describe(standing: groups.Standing, language: Language) -> list[str]:
    """What the bot stores in a group, and what keeps it from that."""
    if not standing.listening:
        return [NOT_LISTENING(language)]
    return [words(language) for words in (LISTENING, standing.blind_spot) if words]
