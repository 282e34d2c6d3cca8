"""Finds the plugins on disk. Nothing here runs one, and all of it blocks."""

import os
import sys
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from pathlib import Path

from bot import Config, ConfigError
from bot.features.plugins import manifest
from bot.features.plugins.arguments import check_schema
from bot.features.plugins.config import PluginsConfig
from bot.features.plugins.manifest import Manifest
from bot.kit.processes import ProgramConfig
from bot.kit.states import normalise, read_states

BUNDLED = Path(str(files("bot") / "plugins"))


@dataclass(frozen=True, slots=True)
class Plugin:
    id: str
    manifest: Manifest
    command: tuple[str, ...]
    settings: ProgramConfig
    bundled: bool


def scan(config: Config, taken: set[str]) -> tuple[dict[str, Plugin], dict[str, str]]:
    """The plugins by their tool's name, and why each of the others did not load."""
    plugins: dict[str, Plugin] = {}
    settings = {normalise(name): section for name, section in PluginsConfig.of(config).plugins.items()}
    folders = [folder for root in (BUNDLED, config.data_dir / "plugins") for folder in sorted(root.glob("[!.]*/"))]
    unknown = settings.keys() - {normalise(folder.name) for folder in folders}
    problems = dict.fromkeys(sorted(unknown), "The configuration names it, but no plugin has that folder.")
    disabled, _ = read_states(config)
    for folder in folders:
        if (id_ := normalise(folder.name)) in disabled:
            continue
        try:
            if plugin := _load(folder, id_, settings.get(id_) or ProgramConfig()):
                if (name := plugin.manifest.name) in taken or name in plugins:
                    raise ConfigError(f"Another tool is already named {name!r}. Change the name in manifest.json.")
                plugins[name] = plugin
        except (ConfigError, OSError) as error:
            problems[id_] = str(error)
    return plugins, problems


def _load(folder: Path, id_: str, settings: ProgramConfig) -> Plugin | None:
    agent, bundled = folder / "agent", folder.parent == BUNDLED
    if not agent.is_dir() and not (folder / "manifest.json").exists():
        return None  # it may hold only a skill or a page
    if not (file := agent / "manifest.json").is_file():
        raise ConfigError(f"There is no {file}. Put the manifest there, beside its script.")
    with file.open("rb") as stream:
        found = _checked(stream.read(manifest.MAX_BYTES + 1), bundled)
    return Plugin(id_, found, _command(agent, found), settings, bundled)


@lru_cache(maxsize=512)
def _checked(content: bytes, bundled: bool) -> Manifest:
    found = manifest.parse(content)
    if not bundled:  # which spares every start the import of jsonschema
        check_schema(found.parameters)
    return found


def _command(agent: Path, found: Manifest) -> tuple[str, ...]:
    candidates = [file for file in agent.glob("[!.]*") if file.is_file() and file.suffix != ".json"]
    candidates.sort(key=lambda file: (file.stem != agent.parent.name, file.name.startswith("_"), file.name))
    for file in candidates:
        if file.suffix.lower() == ".py":
            return sys.executable, "-u", "-X", "utf8", str(file)
    for file in candidates if found.runtime == "native" else ():
        if os.access(file, os.X_OK):
            return (str(file),)
    other = ", or make a file there executable (chmod +x)" if found.runtime == "native" else ""
    raise ConfigError(f"{agent} has no script. Add {agent.parent.name}.py{other}.")
