"""The accounts that have been scanned: one file each, which only the bot's user can read."""

import hashlib
import os
import tempfile
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from bot import CardloopError, Config
from bot.kit.secrets import protect
from bot.kit.settings import Url


class Login(BaseModel, frozen=True):
    id: str = Field(min_length=1)
    token: str = Field(pattern=r"^[!-~]+$", repr=False)
    base: Url
    user: str = ""
    """Who scanned. A token from the environment does not say."""


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Logins:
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
        """It replaces that person's earlier login, since a WeChat account binds one bot."""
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
