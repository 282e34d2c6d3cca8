"""The one WebSocket that WeCom allows a bot: subscription, heartbeat, acknowledgements, reconnection and limits."""

import asyncio
import logging
import secrets
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any
from weakref import WeakValueDictionary

from aiohttp import ClientError, ClientSession, ClientWebSocketResponse, ClientWSTimeout, WSMsgType

from adapters.wecom.frames import Frame
from bot import AdapterConfig, Clock, ConfigError, Gateway, RetryLater
from bot.kit.adapters import cancel_all
from bot.kit.background import backoff
from bot.kit.settings import OneOrMany, Url, Variable

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 30
ANSWER_SECONDS = 20
RATE_LIMITED_SECONDS = 20
MAX_FRAME_BYTES = 1 << 20
BUSY, NOT_SUBSCRIBED = -1, 846609
RATE_LIMITED = (45009, 846607)
BAD_CREDENTIALS = (40058, 93019, 853000)
EVICTED = (
    "Another program has connected as this bot, and WeCom allows one. This one stays disconnected and holds its "
    "messages. Stop the other, or give each its own bot, then restart."
)

MINUTE_MS, HOUR_MS = 60_000, 3_600_000
LIMITS = {MINUTE_MS: 30, HOUR_MS: 1000}
# WeCom does not say whether a stream's refreshes count, so they do here, and leave room for messages.
PREVIEW_LIMITS = {MINUTE_MS: 20, HOUR_MS: 600}


class WeComConfig(AdapterConfig):
    bot_id: str
    secret_env: Variable = "WECOM_SECRET"
    url: Url = "wss://openws.work.weixin.qq.com"
    name: str | None = None
    admins: Annotated[tuple[str, ...], OneOrMany] = ()


class Refusal(Exception):
    """WeCom did not take a frame, and would not if it were sent again."""

    def __init__(self, code: int) -> None:
        super().__init__(f"WeCom refused with error {code}.")  # its own words may quote the frame
        self.code = code


def _rejected(config: WeComConfig, code: int) -> ConfigError:
    return ConfigError(
        f"WeCom rejected bot_id or the secret in {config.secret_env} (error {code}). "
        "Copy both from the bot's page in the admin console, where API mode must use a long connection."
    )


async def try_credentials(config: WeComConfig, secret: str) -> None:
    """Try the credentials by subscribing and hanging up. That evicts whoever is connected as this bot."""
    frame = {"cmd": "aibot_subscribe", "body": {"bot_id": config.bot_id.strip(), "secret": secret}}
    try:
        async with (
            asyncio.timeout(ANSWER_SECONDS),
            ClientSession(trust_env=True) as session,
            session.ws_connect(config.url.replace("wss:", "https:", 1)) as socket,
        ):
            await socket.send_json(frame | {"headers": {"req_id": secrets.token_hex(12)}})
            code = Frame.parse(await socket.receive_str()).errcode
    except (ClientError, OSError, TypeError, ValueError) as error:
        raise ConfigError(f"No answer from WeCom ({type(error).__name__}). Check the network and url.") from None
    if code in BAD_CREDENTIALS:
        raise _rejected(config, code)
    if code:
        raise ConfigError(f"WeCom refused with error {code}. Try again in a minute.")


class Connection:
    def __init__(self, config: WeComConfig, secret: str, gateway: Gateway, session: ClientSession) -> None:
        self._config, self._secret, self._gateway, self._session = config, secret, gateway, session
        self._socket: ClientWebSocketResponse | None = None
        self._tried = asyncio.Event()
        self._evicted = False
        self._awaited: dict[str, asyncio.Future[Frame | None]] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, receive: Callable[[Frame, int], None]) -> None:
        """Stay connected, and hand each message's frame and its size to `receive`. It returns only when evicted."""
        clock, failures = self._gateway.clock, 0
        while True:
            started, why = clock.now_ms(), "it was closed"
            try:
                await self._connect(receive)
            except (ClientError, OSError, RetryLater, Refusal) as error:
                if isinstance(error, Refusal) and error.code in BAD_CREDENTIALS:
                    raise _rejected(self._config, error.code) from None
                why = str(error) or type(error).__name__
            finally:
                self._tried.set()
            if self._evicted:  # reconnecting would evict the other in turn, and each would get half the messages
                return self._gateway.report(EVICTED)
            self._gateway.report(f"No connection to WeCom ({why}). Trying again; what people send now may be lost.")
            failures = 1 if clock.now_ms() - started > 60_000 else failures + 1
            await clock.sleep(backoff(failures, longest=30))

    async def request(self, command: str, body: dict[str, Any], request_id: str | None = None) -> dict[str, Any]:
        """Send a command, and return the body of its acknowledgement. It raises `Refusal` or `RetryLater`."""
        await self._tried.wait()
        if self._socket is None:
            raise RetryLater("There is no connection to WeCom.", after=60 if self._evicted else None)
        return await self._exchange(self._socket, {"cmd": command, "body": body}, request_id)

    async def _connect(self, receive: Callable[[Frame, int], None]) -> None:
        url = self._config.url.replace("wss:", "https:", 1)  # so that HTTPS_PROXY applies
        async with asyncio.timeout(ANSWER_SECONDS):
            socket = await self._session.ws_connect(
                url, max_msg_size=MAX_FRAME_BYTES, timeout=ClientWSTimeout(ws_close=1)
            )
        tasks = asyncio.create_task(self._read(socket, receive)), asyncio.create_task(self._keep_subscribed(socket))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            self._socket = None
            await cancel_all(tasks)
            await socket.close()
            for answer in self._awaited.values():
                if not answer.done():
                    answer.set_result(None)

    async def _keep_subscribed(self, socket: ClientWebSocketResponse) -> None:
        credentials = {"bot_id": self._config.bot_id.strip(), "secret": self._secret}
        await self._exchange(socket, {"cmd": "aibot_subscribe", "body": credentials})
        self._socket = socket
        self._tried.set()
        self._gateway.report(None)
        while True:
            await self._gateway.clock.sleep(HEARTBEAT_SECONDS)
            with suppress(Refusal, RetryLater):  # a fault that matters has closed the socket
                await self._exchange(socket, {"cmd": "ping"})

    async def _read(self, socket: ClientWebSocketResponse, receive: Callable[[Frame, int], None]) -> None:
        async for message in socket:
            if message.type is WSMsgType.ERROR:
                raise ConnectionError(str(message.data))
            try:
                frame = Frame.parse(message.data)
            except (ValueError, RecursionError):
                log.warning("%s: skipped a frame that cannot be read.", self._gateway.name)
                continue
            if frame.evicts:
                self._evicted = True
                return
            if frame.cmd == "aibot_msg_callback":
                receive(frame, len(message.data))
            elif not frame.cmd and (answer := self._awaited.get(frame.request_id)) and not answer.done():
                answer.set_result(frame)

    async def _exchange(
        self, socket: ClientWebSocketResponse, frame: dict[str, Any], request_id: str | None = None
    ) -> dict[str, Any]:
        request_id = request_id or secrets.token_hex(12)
        # All replies to a message share its id, so only one of them may await an acknowledgement.
        async with self._locks.setdefault(request_id, asyncio.Lock()):
            awaited = self._awaited[request_id] = asyncio.get_running_loop().create_future()
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    await socket.send_json(frame | {"headers": {"req_id": request_id}})
                    answer = await awaited
            except (ClientError, OSError):
                answer = None
            finally:
                del self._awaited[request_id]
            if answer is None:
                await socket.close()  # or a late acknowledgement would pass for the next frame's
                raise RetryLater("WeCom did not answer.")
        if answer.errcode == NOT_SUBSCRIBED:
            await socket.close()
            raise RetryLater("WeCom has dropped the subscription.")
        if answer.errcode in RATE_LIMITED:
            raise RetryLater("WeCom's rate limit was reached.", after=RATE_LIMITED_SECONDS)
        if answer.errcode == BUSY:
            raise RetryLater("WeCom is busy.")
        if answer.errcode:
            raise Refusal(answer.errcode)
        return answer.body or {}


class Pacer:
    """Keeps each chat within WeCom's limits: 30 sends a minute and 1,000 an hour."""

    def __init__(self, clock: Clock, *, enabled: bool) -> None:
        self._clock, self._enabled = clock, enabled
        self._sent: OrderedDict[str, deque[int]] = OrderedDict()  # the chat that has been quiet longest comes first

    def take(self, chat: str, *, preview: bool = False) -> None:
        """Count a send, or raise `RetryLater`."""
        if not self._enabled:
            return
        now = self._clock.now_ms()
        while self._sent and next(iter(self._sent.values()))[-1] <= now - HOUR_MS:
            self._sent.popitem(last=False)
        times = self._sent.setdefault(chat, deque(maxlen=LIMITS[HOUR_MS]))
        if times and times[-1] > now:  # the clock was set back, and nobody should wait for it to catch up
            times.clear()
        for span, limit in (PREVIEW_LIMITS if preview else LIMITS).items():
            if len(times) >= limit and (wait := times[-limit] + span - now) > 0:
                raise RetryLater("Waiting for WeCom's limit on messages to one chat.", after=wait / 1000)
        times.append(now)
        self._sent.move_to_end(chat)
