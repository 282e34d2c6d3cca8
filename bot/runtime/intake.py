"""Admits platforms' messages to the inbox. Every decision commits with the message that caused it."""

import secrets
from collections.abc import Container, Mapping, Sequence
from functools import lru_cache

from pydantic import JsonValue

from bot.core.chat import MAX_MESSAGE_CHARACTERS, Conversation, Incoming, Input, Membership, Outgoing, Role
from bot.core.config import Config
from bot.core.storage import Tx
from bot.core.words import Language, Words
from bot.kit.secrets import redact
from bot.kit.text import clip, parse_command
from bot.runtime.approvals import Approvals
from bot.runtime.deletions import forget_deleted
from bot.runtime.joining import GROUP_NOT_ALLOWED, Joining, introduce_if_due
from bot.runtime.parked import release_parked
from bot.runtime.rate_limit import RateLimit
from bot.store import conversations, events, grants, groups, inbox, names, outbox, state
from bot.store.access import Access

HOLD_MS = 2000
PASTE_HOLD_MS = 1000
PASTE_CHARACTERS = 1000
LONGEST_HOLD_MS = 60_000
FLOOD_MESSAGES = 500
"""How far someone may be ahead of their rate and lose nothing. A script or a bridge may post hundreds at once."""
PAIRING_MS = 3_600_000
MAX_PAIRINGS = 1000
_CODE_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # none that look alike

PAIRING = Words(
    "This bot is private. To be let in, ask its owner to send it this within an hour:\n\n/allow {code}\n\n"
    "Your address is {address}.",
    "这是私人机器人。如需使用，请让它的主人在一小时内向它发送：\n\n/allow {code}\n\n你的地址是 {address}。",
)
UNCLAIMED = Words(
    "This bot has no owner yet. If you run it, send me the /start line, with its code, that it printed as it started.",
    "这个机器人还没有主人。如果它是你运行的，请把它启动时打印的 /start 命令连同代码一起发给我。",
)
WRONG_CODE = Words(
    "That is not my code. I print a new one each time I start, so copy the newest /start line whole.",
    "代码不对。我每次启动都会打印一个新代码，请完整复制最新的那条 /start 命令。",
)
TOO_FAST = Words(
    "That is far more than {limit} messages a minute, so from this one on I am skipping some. "
    "Wait a few minutes and send them again, or send them as one file.",
    "消息远远超过了每分钟 {limit} 条，从这条起有些被跳过了。请过几分钟再重新发送，或合成一个文件发来。",
)
TOO_LONG = Words(
    "That message has more than {limit:,} characters, so I did not keep it. Send it in parts.",
    "这条消息超过了 {limit:,} 个字符，我没有保存。请分段发送。",
)


class Intake:
    def __init__(self, config: Config, access: Access, commands: Container[str], approvals: Approvals) -> None:
        self._config, self._access, self._commands, self._approvals = config, access, commands, approvals
        self._joining = Joining(access)
        rate = RateLimit(config.access.messages_per_minute, config.access.burst, FLOOD_MESSAGES)
        # A message comes again after a failed commit, and must not be charged again.
        self._judge = lru_cache(maxsize=1000)(lambda message_id, who, time: rate.judge(who, time))

    def accept(
        self, tx: Tx, adapter: str, messages: Sequence[Incoming], cursor: Mapping[str, JsonValue], limited: bool
    ) -> None:
        for message in _comments_held(messages):
            if message.deleted:
                forget_deleted(tx, message)
            elif message.unreadable is None:
                self._admit(tx, adapter, message, limited)
            elif self.admits(tx, message) and inbox.first_sight(tx, adapter, message.id):
                _tell(tx, self._conversation(tx, message), message, message.unreadable)
        for key, value in cursor.items():
            state.put(tx, state.WHOLE_BOT, f"adapter:{adapter}", key, value)

    def admits(self, tx: Tx, message: Incoming) -> bool:
        return self._access.role(tx, message.sender, message.group) is not None

    def joined(self, tx: Tx, adapter: str, membership: Membership) -> None:
        self._joining.accept(tx, adapter, membership, self._language(membership.language))

    def _admit(self, tx: Tx, adapter: str, message: Incoming, limited: bool) -> None:
        name, arguments = parse_command(message.text) or (None, "")
        if not (message.text.strip() or message.attachments):
            return
        if message.edited or not (message.addressed or name in self._commands):
            self._admit_aside(tx, adapter, message, limited)
            return
        if is_claim := name == "start" and arguments != "" and not message.group:
            self._access.claim(tx, message.sender.address, arguments)
        role = self._access.role(tx, message.sender, message.group)
        outside = role is None
        if outside and message.group and self._access.personal_role(tx, message.sender) is Role.OWNER:
            role = Role.OWNER
        if role is None:
            self._offer_pairing(tx, adapter, message, is_claim)
            return
        if not inbox.first_sight(tx, adapter, message.id):
            return
        conversation = self._conversation(tx, message)
        release_parked(tx, conversation, self._config.zone)
        # Commands have their own allowance, so that /stop gets through a flood.
        pace = self._judge(message.id, (message.sender.address, name is None), message.time) if limited else "pass"
        if pace == "warn":
            _tell(tx, conversation, message, TOO_FAST, limit=self._config.access.messages_per_minute)
        if pace in ("warn", "drop"):
            return
        if outside and name not in ("allow", "whoami"):
            _tell(tx, conversation, message, GROUP_NOT_ALLOWED)
        elif len(message.text) > MAX_MESSAGE_CHARACTERS:
            _tell(tx, conversation, message, TOO_LONG, limit=MAX_MESSAGE_CHARACTERS)
        else:
            if not outside:
                introduce_if_due(tx, conversation)
            # A message that is ahead of the rate waits for its share of a minute, and those that follow join its turn.
            wait_ms = LONGEST_HOLD_MS // self._config.access.messages_per_minute if pace == "slow" else 0
            item = _as_input(message, role, tx.clock.now_ms(), wait_ms)
            if name is not None:
                inbox.add(tx, conversation.id, item, is_command=True)
            elif decision := self._approvals.hear(tx, conversation, message, role):
                inbox.add(tx, conversation.id, item.model_copy(update={"text": decision}), is_command=True)
            else:
                inbox.add(tx, conversation.id, _with_quoted_files(tx, conversation, message, item))

    def _admit_aside(self, tx: Tx, adapter: str, message: Incoming, limited: bool) -> None:
        """Store overheard talk or an edit. Nothing was asked, so a refusal is silent."""
        role, now = self._access.role(tx, message.sender, message.group), tx.clock.now_ms()
        if role is None or len(message.text) > MAX_MESSAGE_CHARACTERS:
            return
        if not message.addressed and not (message.group and groups.standing(tx, message.group).listening):
            return
        if not inbox.first_sight(tx, adapter, message.id):
            return
        if (
            message.edited
            and limited
            and self._judge(message.id, (message.sender.address, "edit"), now) in ("warn", "drop")
        ):
            return
        conversation = self._conversation(tx, message)
        introduce_if_due(tx, conversation)
        aside = {"aside": "edit", "attachments": (), "quote": None} if message.edited else {"aside": "overheard"}
        item = _as_input(message, role, now).model_copy(update={"answer": "none", "hold_until": None, **aside})
        inbox.add(tx, conversation.id, item)

    def _offer_pairing(self, tx: Tx, adapter: str, message: Incoming, is_claim: bool) -> None:
        """Give a stranger a code for an owner to allow.

        A stranger's words are never stored, and they get one code an hour however much they send.
        """
        address = message.sender.address
        if message.group or self._config.access.policy != "pairing" or self._access.is_revoked(tx, address):
            return
        code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(8))
        names.forget_strangers(tx)
        if grants.add_pairing(tx, address, code, tx.clock.now_ms() + PAIRING_MS, MAX_PAIRINGS):
            words = PAIRING
            if not self._access.owners(tx):  # most likely its operator, who has pressed the platform's Start button
                words = Words(f"{UNCLAIMED.en}\n\n{PAIRING.en}", f"{UNCLAIMED.zh}\n\n{PAIRING.zh}")
            conversation = self._conversation(tx, message)
            names.note(tx, conversation.id, message.sender.name)  # so that an owner can tell who is asking
            _tell(tx, conversation, message, words, code=code, address=address)
        elif is_claim and not self._access.owners(tx) and (known := conversations.find(tx, message.address)):
            is_new = inbox.first_sight(tx, adapter, message.id)
            if is_new and self._judge(message.id, (address, False), message.time) == "pass":
                _tell(tx, known, message, WRONG_CODE)

    def _conversation(self, tx: Tx, message: Incoming) -> Conversation:
        language = self._language(message.language)
        conversation = conversations.ensure(tx, message.address, message.group, language)
        if message.group and message.group_title:
            names.note(tx, conversations.ensure(tx, message.group, message.group, language).id, message.group_title)
        if message.group not in (None, message.address):
            names.note(tx, conversation.id, message.topic_title)
        return conversation

    def _language(self, tag: str | None) -> Language:
        return self._config.language or ("zh" if (tag or "").lower().startswith("zh") else "en")


def _tell(tx: Tx, conversation: Conversation, message: Incoming, words: Words, **fields: object) -> None:
    text = words(conversation.settings.language, **fields)
    outbox.add(tx, conversation.id, Outgoing(text=text, reply_to=message.message_id, failed=True))


def _comments_held(messages: Sequence[Incoming]) -> list[Incoming]:
    """The messages, where one that came along with forwards or an album waits as they do for the rest."""
    held: list[Incoming] = []
    expecting: set[tuple[str, str]] = set()
    for message in reversed(messages):
        if (who := (message.address, message.sender.address)) in expecting and not message.text.startswith("/"):
            message = message.model_copy(update={"more_coming": True})
        elif message.more_coming and message.addressed and not message.edited:
            expecting.add(who)
        held.append(message)
    return held[::-1]


def _with_quoted_files(tx: Tx, conversation: Conversation, message: Incoming, item: Input) -> Input:
    """The input, with the files of the message that it replies to.

    A stored message is named as a source and not copied, so that erasing it leaves no second file.
    """
    if message.quoted_id:
        for event in events.with_files(tx, conversation.id):
            if event.source_id == message.quoted_id and all(file.ref for file in event.attachments):
                return item.model_copy(update={"sources": (event.key,)})
    return item.model_copy(update={"attachments": (*item.attachments, *message.quoted_attachments)})


def _hold_ms(message: Incoming) -> int:
    """How long the message waits for others that belong to it."""
    if message.more_coming and len(message.text) >= PASTE_CHARACTERS and not message.attachments:
        return PASTE_HOLD_MS  # an app sends the parts of a long text at once
    expects_more = message.more_coming or not message.text.strip()  # a file is often followed by what to do with it
    return HOLD_MS if expects_more else 0


def _as_input(message: Incoming, role: Role, now: int, wait_ms: int = 0) -> Input:
    wait_ms = max(wait_ms, _hold_ms(message))
    return Input(
        text=redact(message.text),
        time=message.time,
        sender=message.sender,
        role=role,
        message_id=message.message_id,
        quote=message.quote and clip(redact(message.quote), MAX_MESSAGE_CHARACTERS),
        quotes_bot=message.quotes_bot,
        quoted_time=message.quoted_time,
        attachments=message.attachments,
        pressed=message.pressed,
        hold_until=now + wait_ms if wait_ms else None,
    )
