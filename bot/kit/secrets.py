"""Credentials come from the environment, and are masked in whatever leaves for a log, a model or a chat."""

import os
import re
from pathlib import Path

from bot.core.errors import ConfigError

MASK = "[secret]"
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s:@]{0,256}:[^/\s@]{1,256}(?=@)")
# Masking a placeholder such as `ollama` or `postgres` would mangle ordinary text, and hide nothing.
_ORDINARY = re.compile(r".{0,7}|[a-z]{8,12}")
_known: set[str] = set()


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def is_ordinary(value: str) -> bool:
    return bool(_ORDINARY.fullmatch(value))


def protect(value: str) -> None:
    if not is_ordinary(value):
        _known.add(value)


def protect_environment() -> None:
    """Mask every variable that is named like a secret, whether or not the bot uses it."""
    for name, value in os.environ.items():
        if is_secret_name(name):
            protect(value.strip())


def read_secret(variable: str) -> str | None:
    value = os.environ.get(variable, "").strip()
    protect(value)
    return value or None


def require_secret(variable: str, purpose: str) -> str:
    if value := read_secret(variable):
        return value
    raise ConfigError(f"{variable} is not set. Put {purpose} in that environment variable, or in the .env file.")


def unset_secret(variable: str | None, folder: Path) -> str | None:
    """What to tell the owner if the variable is named and has no value. `folder` is the configuration's."""
    is_missing = variable and not read_secret(variable)
    return f"{variable} is not set. Put it in the environment, or in {folder / '.env'}." if is_missing else None


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def redact_diagnostic(text: str) -> str:
    """For errors and logs, which may also quote a proxy's URL."""
    return _URL_CREDENTIALS.sub(MASK, redact(text))
