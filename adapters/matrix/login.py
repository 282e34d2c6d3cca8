"""Signs in, as the same device for as long as the homeserver knows it."""

import logging
from contextlib import suppress

from adapters.matrix.api import Api, MatrixError, object_at, path, text_at
from adapters.matrix.state import State
from bot import ConfigError
from bot.kit.secrets import protect

log = logging.getLogger(__name__)

LOGIN = "login"
DEVICE = "device/"
"""Begins the keys of all that belongs to one device, and is useless to the next."""


async def sign_in(api: Api, state: State) -> str:
    """Give `api` a token that works, and return its device's id."""
    config, known = api.config, state.get(LOGIN) or {}
    if known and known["user"] != config.user:
        log.warning("The Matrix account was %s. Its rooms and keys are dropped; the history stays.", known["user"])
        state.clear("")
        known = {}
    if config.token_env:
        device = await device_of_token(api)
        if device != known.get("device"):
            await _refuse_used_device(api, device)
    else:
        device = await _resume_or_log_in(api, known.get("token"), known.get("device"))
    if device != known.get("device"):
        state.clear(DEVICE)
    login = {"user": config.user, "device": device, "token": None if config.token_env else api.token}
    if login != known:
        state.put(LOGIN, login)
    return device


async def try_credentials(api: Api) -> None:
    """Check the password or the token, and leave no device behind."""
    if api.config.token_env:
        await device_of_token(api)
    else:
        await _log_in(api, None)
        with suppress(MatrixError):
            await api("POST", path("logout"), {})


async def device_of_token(api: Api) -> str:
    config, api.token = api.config, api.config.secret()
    if not (api.token.isascii() and api.token.isprintable()):
        raise ConfigError(f"{config.token_env} does not hold an access token. Copy it again, on one line.")
    try:
        me = await api("GET", path("account", "whoami"))
    except MatrixError as error:
        if error.status not in (401, 403) or not error.code:
            raise
        raise ConfigError(
            f"The homeserver rejected the token in {config.token_env} ({error}). It is wrong, or was revoked. "
            f"Put a new one in {config.token_env}, or use password_env, and restart. Nothing stored is lost."
        ) from None
    _require_own(api, text_at(me, "user_id"))
    if not (device := text_at(me, "device_id")):
        raise ConfigError(
            f"The token in {config.token_env} has no device, which encryption needs. "
            "Get one by logging in, and not from the admin API. Or use password_env."
        )
    return device


async def _resume_or_log_in(api: Api, token: str | None, device: str | None) -> str:
    if not (token and device):
        return await _log_in(api, None)
    protect(token)
    api.token = token
    try:
        await api("GET", path("account", "whoami"))
    except MatrixError as error:
        if error.status != 401 or not error.code:
            raise
        log.warning("The bot's Matrix session has ended (%s). It logs in again with its password.", error)
        # After a soft logout the device still exists. After any other, people's apps have seen it deleted.
        return await _log_in(api, device if error.body.get("soft_logout") else None)
    return device


async def _log_in(api: Api, device: str | None) -> str:
    config, api.token = api.config, ""
    request = {
        "type": "m.login.password",
        "identifier": {"type": "m.id.user", "user": config.user},
        "password": config.secret(),
        "initial_device_display_name": "Cardloop",
    }
    try:
        session = await api("POST", path("login"), request | ({"device_id": device} if device else {}))
    except MatrixError as error:
        if not error.is_refusal and not (error.status == 401 and error.code):
            raise
        raise ConfigError(
            f"The homeserver refused the login of {config.user} ({error}). Check that ID, and the password in "
            f"{config.password_env}. If the homeserver has no password login, use token_env."
        ) from None
    _require_own(api, text_at(session, "user_id"))
    api.token = text_at(session, "access_token")
    protect(api.token)
    return text_at(session, "device_id")


def _require_own(api: Api, user: str) -> None:
    if user != api.config.user:
        raise ConfigError(f"The homeserver says that this account is {user!r}, not {api.config.user}. Correct `user`.")


async def _refuse_used_device(api: Api, device: str) -> None:
    """Stop before new keys replace those of a device that another program, or a lost database, has used."""
    user = api.config.user
    if object_at(await api("POST", path("keys", "query"), {"device_keys": {user: []}}), "device_keys", user, device):
        raise ConfigError(
            f"The token in {api.config.token_env} belongs to the device {device}, whose encryption keys this bot does "
            "not have. Restore the bot's backup, or get a token from a new login that no app uses, or use password_env."
        )
