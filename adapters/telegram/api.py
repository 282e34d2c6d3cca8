"""The client of the Bot API, its settings, and how its chats are named."""

import json
import re
from contextlib import aclosing, suppress
from typing import Annotated, Any, Generic, NamedTuple, Self, TypeVar, cast
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from aiogram import Bot
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.exceptions import (
    ClientDecodeError,
    TelegramAPIError,
    TelegramBadRequest,
    TelegramNetworkError,
    TelegramRetryAfter,
)
from aiogram.methods import GetFile, TelegramMethod
from aiohttp import ClientTimeout
from pydantic import AfterValidator

from bot import AdapterConfig, Attachment, CardloopError, Clock, ConfigError
from bot.kit.adapters import TRANSFER_SECONDS, DownloadError, failure_name, retry_download
from bot.kit.http import read_capped
from bot.kit.secrets import redact_diagnostic, require_secret
from bot.kit.settings import Url, Variable

T = TypeVar("T")

REQUEST_SECONDS = 30
OWN_WEBHOOK = "webhook"  # in the adapter's state: the URL that this bot last gave Telegram
_JSON = {"Content-Type": "application/json"}
_TOKEN = re.compile(r"[0-9]{1,20}:[A-Za-z0-9_-]{8,}")
_CHAT = re.compile(r"(-?[0-9]{1,20})(?:/([0-9]{1,10}))?")

MAX_DOWNLOAD_BYTES = 20 << 20
MAX_RETRY_SECONDS = 60  # the turn is waiting
DOWNLOAD_FAILED = "Telegram did not hand the file over ({why}). Send it again."
TOO_BIG = "Telegram lets a bot download at most 20 MB. Send a smaller file, or send it in parts."


def _host_and_port(value: str) -> str:
    match = re.fullmatch(r"(?:([\w.-]+|\[[0-9a-fA-F:]+\]):)?([0-9]{1,5})", value.strip())
    if not match or not 0 < int(match[2]) < 65536:
        raise ValueError("write a port, or a host and a port, such as 127.0.0.1:8088")
    return f"{match[1] or '127.0.0.1'}:{match[2]}"


class TelegramConfig(AdapterConfig):
    token_env: Variable = "TELEGRAM_BOT_TOKEN"
    api_base: Url = "https://api.telegram.org"
    proxy: Url | None = None
    webhook_url: Url | None = None
    webhook_listen: Annotated[str, AfterValidator(_host_and_port)] = "127.0.0.1:8088"
    webhook_secret_env: Variable = "TELEGRAM_WEBHOOK_SECRET"


class Place(NamedTuple):
    """A chat, or one topic in it."""

    chat_id: int
    topic: int | None = None

    @classmethod
    def parse(cls, chat: str) -> Self | None:
        match = _CHAT.fullmatch(chat)
        return cls(int(match[1]), int(match[2]) if match[2] else None) if match else None

    @property
    def is_group(self) -> bool:
        return self.chat_id < 0

    def address(self, adapter: str) -> str:
        return f"{adapter}:{self.chat_id}/{self.topic}" if self.topic else f"{adapter}:{self.chat_id}"

    def group(self, adapter: str) -> str | None:
        return f"{adapter}:{self.chat_id}" if self.is_group else None


class RawMethod(TelegramMethod[T], Generic[T]):
    """A method that is plain JSON both ways, which spares every turn building a form and validating the reply."""

    __returning__ = Any


class _Session(AiohttpSession):
    async def make_request(self, bot: Bot, method: TelegramMethod[T], timeout: int | None = None) -> T:
        if not isinstance(method, RawMethod):
            return await super().make_request(bot, method, timeout)
        url, body = self.api.api_url(bot.token, method.__api_method__), method.model_dump_json(exclude_none=True)
        session = await self.create_session()
        async with session.post(url, data=body.encode(), headers=_JSON, timeout=ClientTimeout(timeout)) as response:
            content = await response.text()
        with suppress(ValueError, LookupError, TypeError):
            if response.status == 200 and (reply := json.loads(content))["ok"]:
                return cast(T, reply["result"])
        return cast(T, self.check_response(bot, method, response.status, content).result)  # raises what it means


class Api:
    def __init__(self, config: TelegramConfig) -> None:
        self.config = config
        token = require_secret(config.token_env, "the bot's token from @BotFather")
        if not _TOKEN.fullmatch(token):
            raise ConfigError(
                f"{config.token_env} does not hold a Telegram bot token. "
                "Copy the whole token from @BotFather: digits, a colon, then about 35 more characters."
            )
        try:
            self._session = _Session(_proxy(config), api=TelegramAPIServer.from_base(config.api_base))
        except ValueError:
            raise ConfigError(
                "Telegram's proxy (the adapter's `proxy`, or else HTTPS_PROXY or ALL_PROXY) cannot be used. "
                "Write it as http://host:port or socks5://host:port."
            ) from None
        self._bot = Bot(token, self._session)

    async def __call__(self, method: TelegramMethod[T], timeout: int = REQUEST_SECONDS) -> T:
        """Call a method. Every failure is a `TelegramAPIError` whose `message` holds no secret."""
        try:
            return await self._session.make_request(self._bot, method, timeout)
        except TelegramAPIError as error:
            error.message = redact_diagnostic(error.message or "no reason given")
            raise error from None  # its cause may quote the URL, which holds the token
        except ClientDecodeError:
            raise TelegramNetworkError(method, "the reply did not come from a Bot API server") from None
        except Exception as error:  # aiogram lets a proxy's errors through, and they have no common base
            raise TelegramNetworkError(method, redact_diagnostic(f"{type(error).__name__}: {error}")) from None

    async def download(self, clock: Clock, attachment: Attachment) -> bytes:
        """Fetch a file that someone sent, or raise `CardloopError` saying why not."""
        if (attachment.size or 0) > MAX_DOWNLOAD_BYTES:
            raise CardloopError(TOO_BIG)
        data, is_cut = await retry_download(clock, lambda: self._read_file(attachment.ref or ""), DOWNLOAD_FAILED)
        if is_cut:
            raise CardloopError(TOO_BIG)
        return data

    async def _read_file(self, file_id: str) -> tuple[bytes, bool]:
        try:
            file = await self(GetFile(file_id=file_id))
            url = self._session.api.file_url(self._bot.token, file.file_path or "")
            async with aclosing(self._session.stream_content(url, None, TRANSFER_SECONDS)) as chunks:
                return await read_capped(chunks, MAX_DOWNLOAD_BYTES)
        except TelegramRetryAfter as error:
            raise DownloadError(error.message, after=min(error.retry_after, MAX_RETRY_SECONDS)) from None
        except TelegramBadRequest as error:
            if "too big" in error.message:
                raise CardloopError(TOO_BIG) from None
            raise DownloadError(error.message, final=True) from None
        except TelegramAPIError as error:
            raise DownloadError(error.message) from None
        except Exception as error:
            raise DownloadError(failure_name(error)) from None

    async def close(self) -> None:
        # The session's own `close` adds a pause that aiohttp no longer needs.
        await (await self._session.create_session()).close()


def _proxy(config: TelegramConfig) -> str | None:
    """The proxy from the settings, or else from the environment, which aiogram ignores."""
    server, proxy = urlsplit(config.api_base), config.proxy
    if not proxy and not proxy_bypass(server.netloc):
        proxies = getproxies()
        proxy = proxies.get(server.scheme) or proxies.get("all")
    if not proxy:
        return None
    # aiogram always lets the proxy resolve names, but does not know that spelling of the scheme.
    return proxy.replace("socks5h://", "socks5://") if "://" in proxy else f"http://{proxy}"
