"""`cardloop login wechat`: shows a QR code, and saves the login that scanning it gives."""

from contextlib import aclosing, suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import click
import segno
from pydantic import ValidationError

from adapters.wechat.api import Api, ApiError, Login, LoginFiles, WeChatConfig
from bot import CardloopError, Clock, Config, ConfigError, Json, Store, load_adapter
from bot.kit.cli import open_data

MAX_CODES = 3
TIMEOUT_MS = 480_000
POLL_SECONDS = 35


async def log_in(config_file: Path | None, name: str, clock: Clock | None = None) -> None:
    async with open_data(config_file) as (config, store), aclosing(_Scan(_section(config, name), clock)) as scan:
        logins = LoginFiles(config, name)
        if not (login := await scan.run([known.token for known in logins.load()[0]])):
            click.echo("That WeChat account is connected already, so nothing has changed.")
            return
        address = f"{name}:{login.user}"
        await store.persist(lambda tx: tx.let_in(address))  # first, or a running bot would ask them to pair
        click.echo(f"Connected {address}. Its token is in {logins.save(login)}.")
        await _offer_ownership(store, address)
        click.echo("Now send the bot a message in WeChat: it cannot write first. If it is not running: cardloop run")


def _section(config: Config, name: str) -> WeChatConfig:
    section = load_adapter(config, name)[1] if name in config.adapters else None
    if not isinstance(section, WeChatConfig):
        raise ConfigError(
            f"There is no WeChat adapter named {name!r}, and only WeChat has a login. Put `adapters: {{wechat: {{}}}}` "
            "in cardloop.yaml, then run: cardloop login wechat"
        )
    return section


async def _offer_ownership(store: Store, address: str) -> None:
    """If the bot has no owner, ask whether this account is to be it: whoever scanned may be only a friend."""
    if await store.read(lambda tx: tx.owners()):
        return
    with suppress(click.Abort):  # nobody is at the keyboard
        if click.confirm("The bot has no owner. Is this your own account, to be its owner?", default=None):
            await store.persist(lambda tx: tx.let_in(address, as_owner=True))
            return
    click.echo("\nIt is a member. `cardloop run` prints a code that makes its sender the owner.")


class _Scan:
    def __init__(self, config: WeChatConfig, clock: Clock | None) -> None:
        self._api, self._clock, self._base = Api(config), clock or Clock(), config.api_base
        self._deadline = self._clock.now_ms() + TIMEOUT_MS

    async def aclose(self) -> None:
        await self._api.close()

    async def run(self, held: list[str]) -> Login | None:
        """Show codes until one is confirmed, and return its login.

        None if the account is bound to one of the `held` tokens.
        """
        for _ in range(MAX_CODES):
            reply = await self._outcome(await self._show_code(held))
            if reply["status"] == "confirmed":
                return self._login(reply)
            if reply["status"] == "binded_redirect":
                return None
            click.echo("That code has expired." if reply["status"] == "expired" else "Too many wrong digits.")
        raise CardloopError(f"None of {MAX_CODES} QR codes was confirmed. Run the command again.")

    async def _show_code(self, held: list[str]) -> str:
        self._base = self._api.config.api_base
        try:
            reply = await self._api.request(self._base, "get_bot_qrcode?bot_type=3", {"local_token_list": held[:10]})
        except ApiError as error:
            raise CardloopError(f"No QR code came: {error}. Check the network and api_base.") from None
        if not (reply.get("qrcode") and (url := reply.get("qrcode_img_content"))):
            raise CardloopError("WeChat's reply held no QR code. Try again later.")
        segno.make_qr(str(url)).terminal(compact=True)
        click.echo(f"Scan this with WeChat, or open {url}")
        return str(reply["qrcode"])

    async def _outcome(self, code: str) -> Json:
        """Poll until the code is confirmed or ends, and return that reply."""
        query, last = {"qrcode": code}, None
        while self._clock.now_ms() < self._deadline:
            try:
                path = f"get_qrcode_status?{urlencode(query)}"
                reply = await self._api.request(self._base, path, None, timeout=POLL_SECONDS)
            except ApiError as error:
                if error.code is not None:
                    raise CardloopError(f"The login failed: {error}. Run the command again.") from None
                reply = {"status": "wait"}
            match status := reply.get("status"):
                case "confirmed" | "binded_redirect" | "expired" | "verify_code_blocked":
                    return reply
                case "scaned" if last != status:  # sic
                    query.pop("verify_code", None)
                    click.echo("Scanned. Confirm on the phone.")
                case "scaned_but_redirect" if host := reply.get("redirect_host"):
                    self._base = f"{urlsplit(self._base).scheme}://{host}"
                case "need_verifycode":
                    again = "Those were wrong. " if "verify_code" in query else ""
                    query["verify_code"] = click.prompt(f"{again}The digits shown on the phone").strip()
            last = status
            await self._clock.sleep(1)
        raise CardloopError("The login was not confirmed in time. Run the command again.")

    def _login(self, reply: Json) -> Login:
        fields = {"id": reply.get("ilink_bot_id"), "token": reply.get("bot_token"), "user": reply.get("ilink_user_id")}
        with suppress(ValidationError):
            if (login := Login.model_validate(fields | {"base": reply.get("baseurl") or self._base})).user:
                return login
        raise CardloopError("WeChat confirmed the login but left out its token or its ids. Run the command again.")
