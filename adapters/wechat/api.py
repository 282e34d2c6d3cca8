"""The client of iLink, WeChat's API for bots, with its settings and the logins that it calls with."""

import base64
import hashlib
import json
import os
import secrets
import tempfile
from pathlib import Path
from typing import Any

import aiohttp
from pydantic import BaseModel, Field, ValidationError, model_validator

from bot import AdapterConfig, CardloopError, Config, Json
from bot.kit.secrets import protect, redact_diagnostic
from bot.kit.settings import Url, Variable
from bot.kit.text import clip

REQUEST_SECONDS, CONNECT_SECONDS = 15, 10
REFUSED, STALE = -2, -14
NO_GROUPS = (
    "Personal WeChat has no groups for bots: only the person who scanned the QR code can talk to one. "
    "WeCom (企业微信) has them; see docs/wechat.md#wecom."
)
# The version of Tencent's own client whose protocol this speaks.
_BASE_INFO = {"channel_version": "2.4.9", "bot_agent": "Cardloop/1.0"}
_APP = {"iLink-App-Id": "bot", "iLink-App-ClientVersion": str(2 << 16 | 4 << 8 | 9)}


class WeChatConfig(AdapterConfig):
    token_env: Variable = "WECHAT_BOT_TOKEN"
    api_base: Url = "https://ilinkai.weixin.qq.com"
    cdn_base: Url = "https://novac2c.cdn.weixin.qq.com/c2c"

    @model_validator(mode="before")
    @classmethod
    def _no_groups(cls, given: Any) -> Any:
        if isinstance(given, dict) and any("group" in str(key).lower() for key in given):
            raise ValueError(NO_GROUPS)
        return given


def is_group(chat: str) -> bool:
    return chat.lower().endswith("chatroom") or chat.startswith("-")


class ApiError(CardloopError):
    """A failed call. `code` is iLink's own. It is None when no verdict came, so that trying again may work."""

    def __init__(self, why: str, code: int | None = None) -> None:
        super().__init__(redact_diagnostic(why))
        self.code = code


class TimedOut(ApiError):
    pass


class Api:
    def __init__(self, config: WeChatConfig) -> None:
        self.config = config
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=0)  # each account's poll holds a connection
            self._session = aiohttp.ClientSession(connector=connector, trust_env=True)
        return self._session

    async def call(self, base: str, token: str, method: str, body: Json, timeout: float = REQUEST_SECONDS) -> Json:
        return await self.request(base, method, body | {"base_info": _BASE_INFO}, token=token, timeout=timeout)

    async def request(
        self, base: str, path: str, body: Json | None, *, token: str = "", timeout: float = REQUEST_SECONDS
    ) -> Json:
        """Make one request. Without a body it is a GET. Every failure is an `ApiError`."""
        headers = dict(_APP)
        if body is not None:
            uin = base64.b64encode(str(secrets.randbits(32)).encode()).decode()
            headers |= {"AuthorizationType": "ilink_bot_token", "X-WECHAT-UIN": uin}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        verb, url = "GET" if body is None else "POST", f"{base}/ilink/bot/{path}"
        limit = aiohttp.ClientTimeout(total=timeout, connect=CONNECT_SECONDS)
        try:
            async with self.session.request(verb, url, json=body, headers=headers, timeout=limit) as response:
                if response.status != 200:
                    code = {401: STALE, 400: 400, 413: 413}.get(response.status)
                    raise ApiError(f"WeChat answered with HTTP {response.status}", code)
                return _parse_reply(await response.read())
        except aiohttp.ClientError as error:  # first, since a connection that never opens is a TimeoutError too
            raise ApiError(f"WeChat cannot be reached ({type(error).__name__})") from None
        except TimeoutError:
            raise TimedOut("WeChat did not answer in time") from None

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _parse_reply(body: bytes) -> Json:
    """Parse a reply, and raise the error in it. Errors come under HTTP 200, in either of two fields."""
    try:
        reply = json.loads(body.decode(errors="replace"), strict=False)  # or one odd byte would cost a whole poll
        codes = [int(reply.get(name) or 0) for name in ("ret", "errcode")]
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise ApiError("the reply did not come from an iLink server") from None
    if code := STALE if STALE in codes else codes[0] or codes[1]:
        raise ApiError(f"WeChat's error {code}: {clip(str(reply.get('errmsg') or 'no reason given'), 200)}", code)
    return dict(reply)


class Login(BaseModel, frozen=True):
    """One account's token, and the server that it is for."""

    id: str = Field(min_length=1)
    token: str = Field(pattern=r"^[!-~]+$", repr=False)
    base: Url
    user: str = ""
    """Who scanned. A token from the environment does not say."""


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class LoginFiles:
    """The accounts that have been scanned: one file each, which only the bot's user can read."""

    def __init__(self, config: Config, adapter: str) -> None:
        self._folder = config.data_dir / "logins" / adapter

    def load(self) -> tuple[list[Login], list[str]]:
        """The logins, and what is wrong with the files that hold none."""
        found, faults = [], []
        for file in sorted(self._folder.glob("*.json")):
            try:
                found.append(login := Login.model_validate_json(file.read_bytes()))
                protect(login.token)
            except OSError as error:
                faults.append(f"Cannot read {file}: {error.strerror}. Log in as the user who runs the bot.")
            except ValidationError:
                faults.append(f"{file} is damaged. Delete it and log in again.")
        return found, faults

    def save(self, login: Login) -> Path:
        """Write the login's file. It replaces that person's earlier login, since a WeChat account binds one bot."""
        file = self._folder / f"{fingerprint(login.user)}.json"
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("wb", dir=self._folder, delete=False) as new:  # its mode is 0600
                new.write(login.model_dump_json().encode())
                new.flush()
                os.fsync(new.fileno())
            Path(new.name).replace(file)
        except OSError as error:
            raise CardloopError(f"Cannot write {file}: {error.strerror}. Check data_dir and log in again.") from None
        return file
