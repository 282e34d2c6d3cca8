"""The WeChat adapter, which keeps a poll running for each account."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from adapters.wechat import media
from adapters.wechat.api import NO_GROUPS, STALE, Api, ApiError, Login, LoginFiles, WeChatConfig, fingerprint, is_group
from adapters.wechat.receiving import Poller, stored_progress
from adapters.wechat.rendering import Part, split
from adapters.wechat.sending import OPEN_MS, MessageSender, Windows
from bot import (
    Adapter,
    Attachment,
    CardloopError,
    ConfigError,
    Conversation,
    Gateway,
    Outgoing,
    Undeliverable,
    Unreachable,
    Words,
)
from bot import Config as BotConfig
from bot.kit.adapters import TaskSet, cancel_all
from bot.kit.secrets import read_secret
from bot.kit.stream import StreamEvent, TurnDone, TurnStarted

WATCH_SECONDS = 1
TYPING_SECONDS = 5
BEYOND_WINDOW = Words(
    "WeChat lets me write only within 24 hours of your last message. Unless you write to me in the day before it is "
    "due, this waits until you next do. /link connects another platform, where it would arrive on time.",
    "微信只允许我在你最后一条消息之后的 24 小时内发消息。如果到期前一天内你没有给我发过消息，"
    "这条提醒会等到你下次发消息时才送达。用 /link 关联其他平台，就能在那里准时收到。",
)


class WeChatAdapter(Adapter[Part]):
    Config = WeChatConfig
    shows_buttons = False
    sends_files = True
    platform = "WeChat"

    def __init__(self, config: WeChatConfig, gateway: Gateway) -> None:
        super().__init__(config, gateway)
        for address in (*gateway.config.access.owners, *gateway.config.access.allow):
            name, _, chat = address.partition(":")
            if name == gateway.name and is_group(chat):
                raise ConfigError(f"Remove {address} from `access`. {NO_GROUPS}")
        self._api, self._windows = Api(config), Windows(gateway)
        self._sender = MessageSender(self._api, gateway, self._windows)
        self._login_files, self._env_logins = LoginFiles(gateway.config, gateway.name), _from_environment(config)
        # Loaded now, because the outbox may be sent before `listen` has begun.
        self._logins = {login.id: login for login in [*self._env_logins, *self._login_files.load()[0]]}
        self._turns_ended: dict[int, asyncio.Future[None]] = {}
        self._typing = TaskSet()

    @classmethod
    async def probe(cls, config: BotConfig, name: str, section: WeChatConfig, running: bool) -> str:
        scanned, faults = LoginFiles(config, name).load()
        logins, api = scanned or _from_environment(section), Api(section)
        for login in logins:
            try:
                await api.call(login.base, login.token, "getconfig", {"ilink_user_id": login.user})
            except ApiError as error:  # any other code is a verdict on the request, so the token was taken
                if error.code == STALE:
                    faults.append(
                        f"The login of {login.user or section.token_env} has expired. Run: cardloop login {name}"
                    )
                elif error.code is None:
                    faults.append(f"{error}. Check the network and the proxy.")
        await api.close()
        if faults or not logins:
            raise ConfigError(" ".join(faults) or f"No account yet. Run: cardloop login {name}")
        return f"WeChat accepts every login ({len(logins)})."

    async def listen(self) -> None:
        polls: dict[Login, tuple[Poller, asyncio.Task[None]]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                faults = await self._reload()
                for login in polls.keys() - self._logins.values():
                    polls.pop(login)[1].cancel()
                for login in self._logins.values():
                    if login not in polls:
                        poller = Poller(self._api, self.gateway, self._windows, login)
                        polls[login] = poller, tasks.create_task(poller.run())
                        await self._retry_parked(login)
                problems = [*faults, *(poller.problem for poller, _ in polls.values() if poller.problem)]
                self.gateway.report(" ".join(problems) or None)
                await self._windows.release_due()
                await self.gateway.clock.sleep(WATCH_SECONDS)

    async def _reload(self) -> list[str]:
        """Notice new and deleted logins, and say what is wrong with them."""
        scanned, faults = await asyncio.to_thread(self._login_files.load)
        for login in self._env_logins if scanned else ():  # a scan ends the same person's older token
            if (await stored_progress(self.gateway, login)).user in {known.user for known in scanned}:
                self._env_logins = []
        self._logins = {login.id: login for login in [*self._env_logins, *scanned]}
        return faults if self._logins else [*faults, f"No account yet. Run: cardloop login {self.gateway.name}"]

    async def _retry_parked(self, login: Login) -> None:
        """Have an account's parked messages tried again.

        What held them may have been the old token, or a throttle before the restart.
        """
        if user := (await stored_progress(self.gateway, login)).user:
            (await self._windows.of(user)).retry_at = self.gateway.clock.now_ms()

    def split(self, message: Outgoing) -> Sequence[Part]:
        return split(message)

    async def send(self, conversation: Conversation, part: Part) -> None:
        if is_group(conversation.chat):
            raise Undeliverable(NO_GROUPS)
        window = await self._windows.of(conversation.chat)
        if not (login := self._logins.get(window.account)):
            raise Unreachable("WeChat lets a bot write only after the person has logged in and written to it")
        await self._sender.send(login, conversation, window, part)

    async def fetch(self, attachment: Attachment) -> bytes:
        return await media.download(self._api, self.gateway.clock, attachment)

    async def delivery_warning(self, conversation: Conversation, at: int) -> str | None:
        window = await self._windows.of(conversation.chat)
        if at - window.opened < OPEN_MS or await self.gateway.forwards(conversation.address):
            return None
        return BEYOND_WINDOW(conversation.settings.language)

    def observe(self, conversation: Conversation, event: StreamEvent) -> None:
        if isinstance(event, TurnStarted | TurnDone) and (ended := self._turns_ended.pop(conversation.id, None)):
            ended.set_result(None)
        if isinstance(event, TurnStarted) and event.message_ids:
            ended = self._turns_ended[conversation.id] = asyncio.get_running_loop().create_future()
            self._typing.start(self._show_typing(conversation.chat, ended))

    async def _show_typing(self, user: str, ended: asyncio.Future[None]) -> None:
        """Show "typing" until the turn ends. It is the only sign of progress, since it alone spends no quota."""
        with suppress(CardloopError):
            window = await self._windows.of(user)
            if not (login := self._logins.get(window.account)):
                return
            call = partial(self._api.call, login.base, login.token)
            found = await call("getconfig", {"ilink_user_id": user, "context_token": window.context_token})
            if ended.done() or not (ticket := found.get("typing_ticket")):
                return
            while not ended.done():
                await call("sendtyping", {"ilink_user_id": user, "typing_ticket": ticket, "status": 1})
                await self.gateway.clock.wait(ended, TYPING_SECONDS)
            await call("sendtyping", {"ilink_user_id": user, "typing_ticket": ticket, "status": 2})

    async def close(self) -> None:
        await cancel_all(self._typing)
        goodbyes = [self._api.call(it.base, it.token, "msg/notifystop", {}, timeout=1) for it in self._logins.values()]
        await asyncio.gather(*goodbyes, return_exceptions=True)
        await self._api.close()


def _from_environment(config: WeChatConfig) -> list[Login]:
    if not (token := read_secret(config.token_env)):
        return []
    try:
        return [Login(id=fingerprint(token), token=token, base=config.api_base)]
    except ValueError:
        raise ConfigError(f"{config.token_env} holds no WeChat token. Unset it and use `cardloop login`.") from None
