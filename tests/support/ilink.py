"""A strict stand-in for iLink (personal WeChat) and its file server, on loopback."""

import asyncio
import base64
import contextlib
import hashlib
import itertools
import os
from collections import defaultdict, deque
from dataclasses import dataclass, field

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

USER, TOKEN = "ana@im.wechat", "stand-in-wechat-token"
MAX_UNITS, QUOTA, WINDOW_MS = 2000, 10, 86_400_000
STALE, REFUSED, INVALID = -14, -2, -3


class Refusal(Exception):
    pass


def require(condition, why, code=INVALID):
    if not condition:
        raise Refusal(code, why)


def encrypt(key, data):
    padding = 16 - len(data) % 16
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(data + bytes([padding]) * padding)


def decrypt(key, data):
    padded = Cipher(algorithms.AES(key), modes.ECB()).decryptor().update(data)
    return padded[: -padded[-1]]


@dataclass
class Sent:
    id: int
    time: int
    context_token: str
    text: str = ""
    file: tuple | None = None  # ("image" or "file", name, bytes)


@dataclass
class Phone:
    """One person, and the bot that they bound by scanning."""

    server: "FakeILink"
    user: str
    token: str
    inbound: list = field(default_factory=list)
    sent: list = field(default_factory=list)
    refused: list = field(default_factory=list)
    typing: list = field(default_factory=list)
    confirmed: int = 0  # how many of `inbound` the bot's cursor has passed
    quota: int = 0
    wrote_at: int = 0

    @property
    def texts(self):
        return [message.text for message in self.sent if message.text]

    def say(self, text, **fields):
        return self.send({"type": 1, "text_item": {"text": text}}, **fields)

    def send(self, *items, **fields):
        """A field given as None is left out."""
        number, self.quota, self.wrote_at = next(self.server.ids), QUOTA, self.server.clock.now_ms()
        usual = {"message_id": number, "from_user_id": self.user, "create_time_ms": self.wrote_at, "message_type": 1}
        message = usual | {"context_token": f"context-{number}", "item_list": list(items)} | fields
        return self.deliver({key: value for key, value in message.items() if value is not None})

    def deliver(self, message):
        """Hand the bot exactly this, such as a message that it has had before."""
        self.inbound.append(message)
        self.server.wake()
        return message


class FakeILink:
    """`phone` is logged in with `token`. With `throttles`, a third send within a second is refused."""

    token = TOKEN

    def __init__(self, clock, *, throttles=False):
        self.clock, self.throttles, self.ids = clock, throttles, itertools.count(2**63)
        self.phones, self.files, self._uploads = [], {}, {}
        self.phone = self.add_phone(USER, TOKEN)
        self.cursors = []  # of each poll
        self.mistakes = []  # requests that break the protocol
        self.faults = defaultdict(deque)  # method -> what its next calls get: an HTTP status, a JSON reply or bytes
        self.statuses = deque()  # what a login's polls get, in turn
        self.login_calls = []
        self._news = asyncio.Event()

    @property
    def config(self):
        """The adapter's section. WECHAT_BOT_TOKEN must hold `token`."""
        return {"api_base": self.url, "cdn_base": f"{self.url}/c2c", "rate_limit": False}

    def add_phone(self, user, token):
        self.phones.append(phone := Phone(self, user, token))
        return phone

    def expire(self, phone):
        phone.token = None
        self.wake()

    def wake(self):
        self._news.set()
        self._news = asyncio.Event()

    def media(self, data, key=None):
        """Put a file on the file server, and return the `media` that names it."""
        key, handle = key or os.urandom(16), f"file+{next(self.ids)}/="
        self.files[handle] = encrypt(key, data)
        return {"encrypt_query_param": handle, "aes_key": base64.b64encode(key.hex().encode()).decode()}

    async def __aenter__(self):
        app = web.Application(client_max_size=50 << 20)
        app.router.add_post("/ilink/bot/get_bot_qrcode", self._qr_code)
        app.router.add_get("/ilink/bot/get_qrcode_status", self._qr_status)
        app.router.add_post("/ilink/bot/{method:.+}", self._handle)
        app.router.add_get("/c2c/download", self._download)
        app.router.add_post("/c2c/upload", self._upload)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def _fault(self, method):
        if not self.faults[method]:
            return None
        match self.faults[method].popleft():
            case int(status):
                return web.Response(status=status)
            case bytes(body):
                return web.Response(body=body)
            case reply:
                return web.json_response(reply)

    async def _qr_code(self, request):
        self.login_calls.append(dict(request.query) | await request.json())
        handle = f"qr-{len(self.login_calls)}"
        return web.json_response({"qrcode": handle, "qrcode_img_content": f"{self.url}/scan/{handle}"})

    async def _qr_status(self, request):
        self.login_calls.append(dict(request.query))
        if {"Authorization", "X-WECHAT-UIN"} & set(request.headers):
            self.mistakes.append("get_qrcode_status: authorization headers")
        if (fault := self._fault("get_qrcode_status")) is not None:
            return fault
        return web.json_response(self.statuses.popleft() if self.statuses else {"status": "wait"})

    async def _download(self, request):
        if (fault := self._fault("download")) is not None:
            return fault
        if "Authorization" in request.headers:
            self.mistakes.append("download: the token was sent to the file server")
        data = self.files.get(request.query.get("encrypted_query_param"))
        return web.Response(status=404) if data is None else web.Response(body=data)

    async def _upload(self, request):
        if (fault := self._fault("upload")) is not None:
            return fault
        promised, data = self._uploads[request.query["encrypted_query_param"]], await request.read()
        plain = decrypt(bytes.fromhex(promised["aeskey"]), data)
        found = request.query["filekey"], len(data), len(plain), hashlib.md5(plain).hexdigest()
        if found != tuple(promised[key] for key in ("filekey", "filesize", "rawsize", "rawfilemd5")):
            return web.Response(status=400, headers={"x-error-message": "not what getuploadurl was told"})
        self.files[handle := f"uploaded-{promised['media_type']}-{next(self.ids)}"] = data
        return web.Response(headers={"x-encrypted-param": handle})

    async def _handle(self, request):
        method, headers, body = request.match_info["method"].removeprefix("msg/"), request.headers, await request.json()
        if (fault := self._fault(method)) is not None:
            return fault
        try:
            phone = next((it for it in self.phones if it.token and headers["Authorization"] == f"Bearer {it.token}"), 0)
            require(phone, "session timeout", STALE)
            require(headers["AuthorizationType"] == "ilink_bot_token", "AuthorizationType")
            require(headers["iLink-App-Id"] == "bot" and headers["iLink-App-ClientVersion"].isdigit(), "iLink-App-*")
            require(0 <= int(base64.b64decode(headers["X-WECHAT-UIN"])) < 2**32, "X-WECHAT-UIN")
            require(body["base_info"]["channel_version"], "base_info")
            return web.json_response(await getattr(self, f"_{method}")(phone, body))
        except Refusal as refusal:
            code, why = refusal.args
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            code, why = INVALID, repr(error)
        if code == INVALID:
            self.mistakes.append(f"{method}: {why}")
        return web.json_response({"errcode" if code == STALE else "ret": code, "errmsg": why})

    async def _getupdates(self, phone, body):
        """The worst case: a poll without a cursor gets everything again."""
        self.cursors.append(cursor := body["get_updates_buf"])
        owner, _, position = cursor.rpartition("#")
        require(owner in ("", phone.user), "another account's cursor")
        phone.confirmed = start = int(position or 0)
        if not phone.inbound[start:]:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), 5)
        require(phone.token, "session timeout", STALE)
        if not (messages := phone.inbound[start:]):
            return {"get_updates_buf": ""}
        return {"ret": 0, "get_updates_buf": f"{phone.user}#{start + len(messages)}", "msgs": messages}

    async def _sendmessage(self, phone, body):
        message, now = body["msg"], self.clock.now_ms()
        [item] = message["item_list"]
        require(message["to_user_id"] == phone.user and message["client_id"], "to_user_id or client_id")
        require((message["message_type"], message["message_state"]) == (2, 2), "message_type or message_state")
        tokens = [given.get("context_token") for given in phone.inbound if isinstance(given, dict)]
        require(message.get("context_token") in tokens, "context_token")
        sent = Sent(next(self.ids), now, message.get("context_token"), **self._content(item))
        too_fast = self.throttles and sum(now - earlier.time < 1000 for earlier in phone.sent) >= 2
        too_long = len(sent.text.encode("utf-16-le")) > 2 * MAX_UNITS
        if phone.quota <= 0 or now - phone.wrote_at > WINDOW_MS or too_fast or too_long:
            phone.refused.append(sent)
            raise Refusal(REFUSED, "prepare failed")
        phone.quota -= 1
        phone.sent.append(sent)
        return {"message_id": sent.id}

    def _content(self, item):
        if item["type"] == 1:
            require(item["text_item"]["text"].strip(), "empty text")
            return {"text": item["text_item"]["text"]}
        kind, media_type = {2: ("image", 1), 4: ("file", 3)}[item["type"]]
        fields = item[f"{kind}_item"]
        handle, key = fields["media"]["encrypt_query_param"], base64.b64decode(fields["media"]["aes_key"])
        data = decrypt(bytes.fromhex(key.decode()), self.files[handle])
        require(handle.startswith(f"uploaded-{media_type}-") and fields["media"]["encrypt_type"] == 1, "media")
        size_is_right = fields.get("mid_size") == len(self.files[handle]) or fields.get("len") == str(len(data))
        require(size_is_right, "mid_size or len")
        return {"file": (kind, fields.get("file_name"), data)}

    async def _getuploadurl(self, phone, body):
        require(body["to_user_id"] == phone.user and body["no_need_thumb"], "to_user_id or no_need_thumb")
        self._uploads[handle := f"upload+{next(self.ids)}"] = body
        return {"upload_param": handle}

    async def _getconfig(self, phone, body):
        require(body["ilink_user_id"] == phone.user, "ilink_user_id")
        return {"ret": 0, "typing_ticket": "ticket"}

    async def _sendtyping(self, phone, body):
        require(body["typing_ticket"] == "ticket" and body["status"] in (1, 2), "typing_ticket or status")
        phone.typing.append(body["status"])
        return {"ret": 0}

    async def _notifystart(self, phone, body):
        return {"ret": 0}

    _notifystop = _notifystart
