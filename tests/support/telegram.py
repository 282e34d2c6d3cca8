"""A strict stand-in for the Bot API on loopback. Chats with a positive id are private; the rest are groups."""

import asyncio
import contextlib
import itertools
import json
import re
import time
import urllib.parse
from dataclasses import dataclass, field
from http import HTTPStatus

from aiogram.types import ChatMemberAdministrator
from aiohttp import ClientSession, web

from bot.testing import until

BOT = {"id": 4242, "is_bot": True, "first_name": "Cardloop", "username": "card_bot"}
TOKEN = f"{BOT['id']}:{'A' * 35}"
_JSON_FIELDS = (
    "link_preview_options",
    "entities",
    "caption_entities",
    "reply_parameters",
    "reply_markup",
    "commands",
    "allowed_updates",
)
_RIGHTS = {name: False for name, each in ChatMemberAdministrator.model_fields.items() if each.is_required()}
_ENTITIES = re.compile(r"(?<!\w)(?:(?P<bot_command>/\w+(?:@\w+)?)|(?P<mention>@\w+))", re.ASCII)


class Refusal(Exception):
    def __init__(self, status, description=None, **parameters):
        self.status, self.description, self.parameters = status, description or HTTPStatus(status).phrase, parameters


@dataclass
class Sent:
    """A message of the bot's, as it looks now. `params` is the call that last set it."""

    chat_id: int
    message_id: int
    text: str
    params: dict
    buttons: dict = field(default_factory=dict)  # label -> callback data
    file: tuple | None = None  # ("photo" or "document", name, bytes)


def units(text):
    return len(text.encode("utf-16-le")) // 2


def user(user_id):
    return {"id": user_id, "is_bot": False, "first_name": f"User{user_id}"}


def chat_of(chat_id):
    return {"id": chat_id} | ({"type": "private"} if chat_id > 0 else {"type": "supergroup", "title": "Group"})


def require(condition, why):
    if not condition:
        raise Refusal(400, f"Bad Request: {why}")


class FakeTelegram:
    """Use it as `async with`. Point `api_base` at `url`, and put `token` in the environment."""

    token = TOKEN

    def __init__(self, clock=None):
        self.clock = clock  # dates the messages; the real time if None
        self.pending = []  # updates that the bot has not confirmed
        self.calls = []  # (method, params) of every request, refused ones included
        self.sent = []
        self.files = {}  # file id -> bytes
        self.admins = set()  # (chat, user)
        self.members = {}  # by (chat, user), the fields of a ChatMember
        self.blocked = set()  # chats
        self.forbidden = set()  # (group, "text messages" or "photos" or "documents")
        self.migrated = {}  # old chat -> new chat
        self.privacy_mode = True
        self.webhook = {"url": ""}  # the parameters of setWebhook
        self.webhook_trouble = {}  # further fields of WebhookInfo
        self.menus = {}  # language code or None -> commands
        self.unanswered = set()  # button presses
        self._messages = {}  # (chat, message id) -> everyone's messages, as on the wire
        self._faults = []
        self._ids, self._update_ids = itertools.count(1), itertools.count(1000)
        self._allowed, self._polls, self._news = [], 0, asyncio.Event()

    async def __aenter__(self):
        app = web.Application(client_max_size=50_000_000)
        app.router.add_get("/file/bot{token}/files/{id}", self._download)
        app.router.add_post("/bot{token}/{method}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    # What people do

    def say(self, user_id, text="", *, chat=None, topic=None, reply_to=None, **extra):
        """Returns the message's id. `extra` holds further fields of the Bot API's Message."""
        chat = chat or user_id
        entities = [
            {"type": match.lastgroup, "offset": units(text[: match.start()]), "length": len(match[0])}
            for match in _ENTITIES.finditer(text)
        ]
        content = {"text": text, "entities": entities} if text else {}
        if reply_to:
            content["reply_to_message"] = dict(self._messages[chat, reply_to])
        message = self._post(chat, topic, user(user_id), content | extra)
        self.push("message", message)
        return message["message_id"]

    def upload(self, user_id, name, data, **extra):
        """Send a document. Returns the message's id."""
        self.files[file_id := f"file{next(self._ids)}"] = data
        document = {"file_id": file_id, "file_unique_id": file_id, "file_name": name, "file_size": len(data)}
        return self.say(user_id, document=document, **extra)

    def press(self, user_id, message, label):
        self.unanswered.add(query_id := str(next(self._ids)))
        query = {"id": query_id, "from": user(user_id), "chat_instance": "1", "data": message.buttons[label]}
        self.push("callback_query", query | {"message": self._messages[message.chat_id, message.message_id]})

    def block(self, user_id, blocked=True):
        (self.blocked.add if blocked else self.blocked.discard)(user_id)
        states = [{"status": "member", "user": BOT}, {"status": "kicked", "user": BOT, "until_date": 0}]
        change = {"old_chat_member": states[not blocked], "new_chat_member": states[blocked]}
        self.push("my_chat_member", {"chat": chat_of(user_id), "from": user(user_id), "date": self._now()} | change)

    def edit(self, chat, message_id, text):
        message = self._messages[chat, message_id]
        self.push("edited_message", message | {"text": text, "entities": [], "edit_date": self._now()})

    def set_status(self, chat, status, *, by, was="left"):
        """Someone adds the bot to a group ("member"), promotes it ("administrator") or removes it ("left")."""
        (self.blocked.add if status == "left" else self.blocked.discard)(chat)
        old, new = (_RIGHTS | {"status": name, "user": BOT} for name in (was, status))
        change = {"old_chat_member": old, "new_chat_member": new}
        self.push("my_chat_member", {"chat": chat_of(chat), "from": user(by), "date": self._now()} | change)

    async def deliver(self):
        """Post the pending updates to the webhook, up to the first that is not taken. Returns the last status."""
        headers = {"X-Telegram-Bot-Api-Secret-Token": self.webhook["secret_token"]}
        async with ClientSession(headers=headers) as session:
            while self.pending:
                async with session.post(self.webhook["url"], json=self.pending[0]) as response:
                    if response.status != 200:
                        return response.status
                self.pending.pop(0)
        return 200

    def push(self, kind, payload):
        """Queue any update, unless the bot's `allowed_updates` leaves its kind out."""
        if kind in (self._allowed or [kind]):
            self.pending.append({"update_id": next(self._update_ids), kind: payload})
            self._wake()

    # What they see

    def texts(self, chat):
        return [message.text for message in self.sent if message.chat_id == chat]

    async def expect(self, chat, text=""):
        """The newest message of the bot's in that chat, past or future, that contains `text`."""
        return await until(lambda: next((m for m in self.sent[::-1] if m.chat_id == chat and text in m.text), None))

    def called(self, method):
        return [params for name, params in self.calls if name == method]

    # What goes wrong

    def fail(self, method, status, description=None, *, times=1, **parameters):
        """Refuse the next calls of `method`. A description that starts with "<" is sent as a bare web page."""
        self._faults += [(method, Refusal(status, description, **parameters))] * times
        self._wake()

    def recover(self):
        self._faults.clear()

    # The server

    def _now(self):
        return self.clock.now_ms() // 1000 if self.clock else int(time.time())

    def _wake(self):
        self._news.set()
        self._news = asyncio.Event()

    def _post(self, chat, topic, sender, content):
        message = {"message_id": next(self._ids), "date": self._now(), "chat": chat_of(chat), "from": sender}
        if topic:
            message |= {"message_thread_id": int(topic), "is_topic_message": True}
        return self._messages.setdefault((chat, message["message_id"]), message | content)

    def _inject(self, method):
        if fault := next((fault for fault in self._faults if fault[0] == method), None):
            self._faults.remove(fault)
            raise fault[1]

    async def _handle(self, request):
        method = request.match_info["method"]
        if request.content_type == "application/json":  # as for Telegram, it is the same as a form
            params = {
                key: value if key in _JSON_FIELDS else str(value) for key, value in (await request.json()).items()
            }
        else:
            form = await request.post()
            params = {key: json.loads(value) if key in _JSON_FIELDS else value for key, value in form.items()}
        self.calls.append((method, params))
        try:
            if request.match_info["token"] != self.token:
                raise Refusal(401)
            self._inject(method)
            if not (handler := getattr(self, f"_api_{method}", None)):
                raise Refusal(404)
            result = await handler(params)
        except Refusal as refusal:
            if refusal.description.startswith("<"):
                return web.Response(text=refusal.description, status=refusal.status, content_type="text/html")
            body = {"ok": False, "error_code": refusal.status, "description": refusal.description}
            return web.json_response(body | {"parameters": refusal.parameters}, status=refusal.status)
        return web.json_response({"ok": True, "result": True if result is None else result})

    async def _download(self, request):
        try:
            self._inject("download")
        except Refusal as refusal:
            return web.Response(status=refusal.status)
        if request.match_info["token"] != self.token:
            return web.Response(status=404)
        return web.Response(body=self.files[request.match_info["id"]])

    def _chat(self, params):
        if (chat := int(params["chat_id"])) in self.blocked:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if chat in self.migrated:
            raise Refusal(400, "Bad Request: group chat was upgraded", migrate_to_chat_id=self.migrated[chat])
        return chat

    def _content(self, params):
        text = params.get("text", "")
        require(units(text) <= 4096, "message is too long")
        require("parse_mode" not in params and len(params.get("entities", ())) <= 100, "ENTITIES_TOO_LONG")
        for entity in params.get("entities", ()):
            require(0 <= entity["offset"] < entity["offset"] + entity["length"] <= units(text), "can't parse entities")
            require(re.match("https?://|tg://", entity.get("url", "tg://")), "entity URL is invalid: Wrong HTTP URL")
        keys = [key for row in params.get("reply_markup", {}).get("inline_keyboard", ()) for key in row]
        require(all(0 < len(key["callback_data"].encode()) <= 64 for key in keys), "BUTTON_DATA_INVALID")
        return text, {key["text"]: key["callback_data"] for key in keys}

    async def _api_getMe(self, params):
        return BOT | {"can_read_all_group_messages": not self.privacy_mode}

    async def _api_setWebhook(self, params):
        require(re.fullmatch(r"[A-Za-z0-9_-]{1,256}", params["secret_token"]), "secret token is invalid")
        self.webhook, self._allowed = params, params.get("allowed_updates", self._allowed)

    async def _api_getWebhookInfo(self, params):
        info = {"url": self.webhook["url"], "has_custom_certificate": False, "pending_update_count": len(self.pending)}
        return info | self.webhook_trouble

    async def _api_deleteWebhook(self, params):
        self.webhook = {"url": ""}
        if params.get("drop_pending_updates") == "true":
            self.pending.clear()

    async def _api_getUpdates(self, params):
        if self.webhook["url"]:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self._polls = mine = self._polls + 1
        self._allowed = params.get("allowed_updates", self._allowed)
        self.pending = [update for update in self.pending if update["update_id"] >= int(params.get("offset", 0))]
        self._wake()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(int(params.get("timeout", 0))):
                while not self.pending and self._polls == mine:
                    await self._news.wait()
                    self._inject("getUpdates")
        if self._polls != mine:
            raise Refusal(409, "Conflict: terminated by other getUpdates request")
        return self.pending[:100]

    async def _api_sendMessage(self, params):
        chat, (text, buttons) = self._chat(params), self._content(params)
        require(text.strip(), "message text is empty")
        require((chat, "text messages") not in self.forbidden, "not enough rights to send text messages to the chat")
        if (reply := params.get("reply_parameters")) and not reply.get("allow_sending_without_reply"):
            require((chat, reply["message_id"]) in self._messages, "message to be replied not found")
        message = self._post(chat, params.get("message_thread_id"), BOT, {"text": text})
        self.sent.append(Sent(chat, message["message_id"], text, params, buttons))
        return message

    async def _api_getFile(self, params):
        require((file_id := params["file_id"]) in self.files, "invalid file_id")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"files/{file_id}"}

    async def _api_sendDocument(self, params, kind="document"):
        upload = params[params[kind].removeprefix("attach://")]
        with upload.file as file:
            data = file.read()
        caption = {"text": params.get("caption", ""), "entities": params.get("caption_entities", ())}
        chat, (text, buttons) = self._chat(params), self._content(params | caption)
        require(units(text) <= 1024, "message caption is too long")
        require((chat, f"{kind}s") not in self.forbidden, f"not enough rights to send {kind}s to the chat")
        require(data, "file must be non-empty")
        require(kind == "document" or data.startswith((b"\x89PNG", b"\xff\xd8")), "IMAGE_PROCESS_FAILED")
        message = self._post(chat, params.get("message_thread_id"), BOT, {"caption": text})
        file = (kind, urllib.parse.unquote(upload.filename), data)
        self.sent.append(Sent(chat, message["message_id"], text, params, buttons, file))
        return message

    async def _api_sendPhoto(self, params):
        return await self._api_sendDocument(params, "photo")

    async def _api_editMessageText(self, params):
        key, (text, buttons) = (self._chat(params), int(params["message_id"])), self._content(params)
        sent = next((message for message in self.sent if (message.chat_id, message.message_id) == key), None)
        require(sent, "message to edit not found")
        require((text, buttons) != (sent.text, sent.buttons), "message is not modified")
        sent.text, sent.buttons, sent.params, self._messages[key]["text"] = text, buttons, params, text
        return self._messages[key]

    async def _api_sendMessageDraft(self, params):
        require(self._chat(params) > 0 and int(params["draft_id"]), "drafts need a private chat and a draft_id")
        self._content(params)

    async def _api_sendChatAction(self, params):
        require(self._chat(params) and params["action"], "wrong parameter action in request")

    async def _api_answerCallbackQuery(self, params):
        require(params["callback_query_id"] in self.unanswered, "query is too old or query ID is invalid")
        self.unanswered.remove(params["callback_query_id"])

    async def _api_setMyCommands(self, params):
        for command in params["commands"]:
            require(re.fullmatch("[a-z0-9_]{1,32}", command["command"]), "BOT_COMMAND_INVALID")
            require(0 < len(command["description"]) <= 256, "command description is invalid")
        self.menus[params.get("language_code")] = params["commands"]

    async def _api_getChatMember(self, params):
        if fields := self.members.get((self._chat(params), member := int(params["user_id"]))):
            return fields | {"user": user(member)}
        require(member == BOT["id"], "CHAT_ADMIN_REQUIRED")
        status = "administrator" if (self._chat(params), member) in self.admins else "member"
        return _RIGHTS | {"status": status, "user": BOT}

    async def _api_getChatAdministrators(self, params):
        require((chat := self._chat(params)) < 0, "there are no administrators in the private chat")
        admins = [admin for group, admin in self.admins if group == chat]
        return [{"status": "creator", "user": user(admin), "is_anonymous": False} for admin in admins]
