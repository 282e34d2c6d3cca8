"""A strict stand-in for WeCom's long connection and its file server, on loopback."""

import base64
import contextlib
import hashlib
import itertools
import json
import os
from collections import defaultdict
from dataclasses import dataclass, field
from urllib.parse import quote

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from bot.testing import until

BOT_ID, SECRET = "bot1", "stand-in-wecom-secret"
INVALID, UNKNOWN_CHAT, WRONG_SECRET = 40058, 93006, 853000
UNKNOWN_REQUEST, RATE_LIMITED, EXPIRED, NOT_SUBSCRIBED = 846605, 846607, 846608, 846609
RESPOND, PUSH = "aibot_respond_msg", "aibot_send_msg"


class Refusal(Exception):
    pass


def require(condition, why, code=INVALID):
    if not condition:
        raise Refusal(code, why)


@dataclass
class Bubble:
    """A message of the bot's. A stream's bubble shows the last of its `versions`."""

    chat: str
    time: int
    versions: list = field(default_factory=list)
    request_id: str | None = None
    finished: bool = True
    file: tuple | None = None  # ("image" or "file", name, bytes)

    @property
    def text(self):
        return self.versions[-1] if self.versions else ""


class FakeWeCom:
    """Use it as `async with`. `config` is the adapter's section, and `SECRET` goes in WECOM_SECRET."""

    def __init__(self, clock):
        self.clock, self.socket = clock, None
        self.bubbles, self.commands = [], []
        self.mistakes = []  # what no correct client would have sent
        self.stream_ms = 360_000
        self.limits_rate = False
        self.files = {}  # handle -> (name, ciphertext, time)
        self.downloads = []
        self._ids, self._faults = itertools.count(1), []
        self._requests, self._streams, self._uploads = {}, {}, {}
        self._sends = defaultdict(list)

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/", self._serve)
        app.router.add_get("/files/{handle}", self._download)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._host = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.config = {"bot_id": BOT_ID, "url": f"ws://{self._host}", "rate_limit": False}
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    # What people do

    async def say(self, user, text=None, *, group=None, **fields):
        """Returns the frame. `fields` add to its body, or replace parts of it."""
        number = next(self._ids)
        where = {"chattype": "group", "chatid": group} if group else {"chattype": "single"}
        body = {"msgid": f"msg{number}", "aibotid": BOT_ID, "from": {"userid": user}} | where
        if text is not None:
            body |= {"msgtype": "text", "text": {"content": f"@Cardloop {text}" if group else text}}
        self._requests[f"req{number}"] = str(group or user), self.clock.now_ms()
        frame = {"cmd": "aibot_msg_callback", "headers": {"req_id": f"req{number}"}, "body": body | fields}
        await self.push(frame)
        return frame

    def media(self, kind, name, data):
        """The fields of a message with that image, file or video."""
        key, padding = os.urandom(32), 32 - len(data) % 32
        encrypted = (
            Cipher(algorithms.AES(key), modes.CBC(key[:16])).encryptor().update(data + bytes([padding]) * padding)
        )
        self.files[handle := str(next(self._ids))] = name, encrypted, self.clock.now_ms()
        media = {"url": f"http://{self._host}/files/{handle}", "aeskey": base64.b64encode(key).decode().rstrip("=")}
        return {"msgtype": kind, kind: media}

    async def push(self, frame):
        """WeCom queues nothing, so this waits for a subscription."""
        await until(lambda: self.connected)
        await self.socket.send_str(frame if isinstance(frame, str) else json.dumps(frame))

    # What they see

    @property
    def connected(self):
        return self.socket is not None and not self.socket.closed

    def texts(self, chat):
        return [bubble.text for bubble in self.bubbles if bubble.chat == chat and bubble.finished]

    async def expect(self, chat, text=""):
        return (await until(lambda: [shown for shown in self.texts(chat) if text in shown]))[-1]

    # What goes wrong

    def fail(self, command, fault, times=1):
        """An error code or HTTP status; or "silence"; or "hang up", which obeys and closes without an answer."""
        self._faults += [(command, fault)] * times

    def recover(self):
        self._faults.clear()

    async def evict(self):
        event = {"msgid": "event", "msgtype": "event", "event": {"eventtype": "disconnected_event"}}
        await self.push({"cmd": "aibot_event_callback", "headers": {"req_id": "evicted"}, "body": event})
        self.socket = None

    # The server

    def _fault(self, command):
        if found := next((fault for fault in self._faults if fault[0] == command), None):
            self._faults.remove(found)
        return found and found[1]

    async def _download(self, request):
        self.downloads.append(handle := request.match_info["handle"])
        name, data, time = self.files[handle]
        if status := self._fault("download") or (self.clock.now_ms() - time > 300_000 and 403):
            return web.Response(status=status)
        return web.Response(body=data, headers={"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"})

    async def _serve(self, request):
        await (socket := web.WebSocketResponse(timeout=0.1)).prepare(request)
        async for message in socket:
            frame = json.loads(message.data)
            self.commands.append(command := frame["cmd"])
            if (fault := self._fault(command)) == "silence":
                continue
            answer = self._answer(socket, frame, fault)
            if fault == "hang up":
                break
            with contextlib.suppress(ConnectionError):
                await socket.send_json(answer | {"headers": frame["headers"]})
        if socket is self.socket:
            self.socket = None
        return socket

    def _answer(self, socket, frame, fault):
        try:
            require(not isinstance(fault, int), "a fault", fault)
            if frame["cmd"] == "aibot_subscribe":
                require(frame["body"] == {"bot_id": BOT_ID, "secret": SECRET}, "credentials", WRONG_SECRET)
                require(socket is not self.socket, "subscribed twice")
                self.socket = socket
                return {"errcode": 0}
            require(socket is self.socket, "not subscribed", NOT_SUBSCRIBED)
            obey = getattr(self, f"_{frame['cmd'].removeprefix('aibot_')}")
            return {"errcode": 0, "errmsg": "ok", "body": obey(frame["headers"]["req_id"], frame.get("body"))}
        except Refusal as refusal:
            code, why = refusal.args
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            code, why = INVALID, repr(error)
        if code in (INVALID, RATE_LIMITED) and not fault:
            self.mistakes.append(f"{frame['cmd']}: {why}")
        return {"errcode": code, "errmsg": why}

    def _ping(self, request_id, body):
        require(body is None, "a ping has no body")

    def _respond_msg(self, request_id, body):
        now, stream = self.clock.now_ms(), body["stream"]
        chat, time = self._requests.get(request_id, (None, 0))
        require(now - time < 86_400_000, "req_id", UNKNOWN_REQUEST)
        require(body["msgtype"] == "stream" and isinstance(stream["finish"], bool), "not a stream")
        bubble = self._streams.get(stream["id"]) or Bubble(chat, now, request_id=request_id, finished=False)
        require(bubble.request_id == request_id, "another message's stream")
        require(not bubble.finished and now - bubble.time < self.stream_ms, "the stream is over", EXPIRED)
        self._count(chat)
        bubble.versions.append(self._checked(stream["content"]))
        bubble.finished = stream["finish"]
        if stream["id"] not in self._streams:
            self._streams[stream["id"]] = bubble
            self.bubbles.append(bubble)

    def _send_msg(self, request_id, body):
        chat, kind = body["chatid"], body["msgtype"]
        require(request_id not in self._requests, "a push needs a fresh req_id")
        require(chat in {chat for chat, _ in self._requests.values()}, "nobody has written there", UNKNOWN_CHAT)
        self._count(chat)
        bubble = Bubble(chat, self.clock.now_ms())
        if kind == "markdown":
            bubble.versions.append(self._checked(body[kind]["content"]))
        else:
            bubble.file = self._uploads[body[kind]["media_id"]]
            require(bubble.file[0] == kind, "uploaded as another type")
        self.bubbles.append(bubble)

    def _upload_media_init(self, request_id, body):
        require(0 < body["total_size"] <= {"image": 10, "file": 20}[body["type"]] << 20, "total_size")
        self._uploads[upload_id := f"upload{next(self._ids)}"] = body, {}
        return {"upload_id": upload_id}

    def _upload_media_chunk(self, request_id, body):
        require(len(data := base64.b64decode(body["base64_data"])) <= 512 << 10, "the chunk is too large")
        self._uploads[body["upload_id"]][1][body["chunk_index"]] = data

    def _upload_media_finish(self, request_id, body):
        promised, chunks = self._uploads.pop(body["upload_id"])
        data = b"".join(chunks[index] for index in range(promised["total_chunks"]))
        require((len(data), hashlib.md5(data).hexdigest()) == (promised["total_size"], promised["md5"]), "size or md5")
        self._uploads[media_id := f"media{next(self._ids)}"] = promised["type"], promised["filename"], data
        return {"media_id": media_id}

    def _checked(self, text):
        require(text.strip() and len(text.encode()) <= 20_480, "blank or too long")
        return text

    def _count(self, chat):
        now, sends = self.clock.now_ms(), self._sends[chat]
        for span, most in ((60_000, 30), (3_600_000, 1000)) if self.limits_rate else ():
            require(sum(now - time < span for time in sends) < most, "too fast", RATE_LIMITED)
        sends.append(now)
