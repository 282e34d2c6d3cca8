"""Prompts are Markdown files. One in `prompt_dir` replaces the packaged file of the same name."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from string import Template

from bot.core.errors import ConfigError


class Prompts:
    def __init__(self, folder: Path, overrides: Path) -> None:
        self._roots: tuple[Traversable, ...] = (overrides, files("bot") / "resources" / "prompts")
        self._folder = folder
        self._cache: dict[str, str] = {}

    def get(self, name: str, /, **fields: object) -> str:
        """The prompt as it was when first used, with each `$field` filled in."""
        if name not in self._cache:
            self._cache[name] = self.read(name)
        return Template(self._cache[name]).safe_substitute(fields) if fields else self._cache[name]

    def read(self, name: str) -> str:
        """The prompt as it is now. `name` may also be a path, starting at the configuration's folder."""
        for root in (*self._roots, self._folder):
            if (file := root / name).is_file():
                try:
                    return file.read_text(encoding="utf-8-sig").strip()
                except (OSError, UnicodeError) as error:
                    raise ConfigError(f"Cannot read the prompt {file}: {error}. Save it as readable UTF-8.") from None
        raise ConfigError(
            f"The prompt {name} is in neither {self._roots[0]} nor {self._folder}. Create it, or correct its name."
        )
