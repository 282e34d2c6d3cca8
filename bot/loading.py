"""Finds the features, and builds from them the configuration's keys and the database's tables."""

import logging
import os
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any

from bot.bundled import BUNDLED
from bot.core.config import Config, extended_config
from bot.core.config_file import read_config
from bot.core.errors import CardloopError, ConfigError
from bot.core.feature import Feature, Features, Finding, in_start_order
from bot.core.host import Context, Host
from bot.core.words import Words
from bot.kit.secrets import redact_diagnostic
from bot.kit.settings import Section
from bot.presets import AgentPreset, WithPresets
from bot.store.database import Database

log = logging.getLogger(__name__)

REMEDY = "Mend or uninstall its package."
BROKEN = Words("⚠️ The installed feature {name} did not load.", "⚠️ 已安装的功能 {name} 未能加载。")


class Broken(Feature):
    """Stands in for an installed feature that could not be loaded, and says why."""

    def __init__(self, name: str, why: str) -> None:
        super().__init__(name)
        self.why = f"{why.removesuffix('.')}. {REMEDY}"

    async def status(self, ctx: Context) -> Sequence[str]:
        return ctx.problem_lines(BROKEN, {self.name: self.why})

    def check(self, config: Config) -> Iterable[Finding]:
        yield Finding("tools", "FAIL", f"The installed feature {self.name} does not load. {self.why}")


def config_sections(features: Sequence[Feature] = (), *, installed: bool = True) -> list[type[Section]]:
    """The sections of the configuration that the bundled features, the installed ones and these declare."""
    owners = [*map(resolve_name, BUNDLED), *features]
    for entry in _entry_points() if installed else ():
        with suppress(Exception, SystemExit):  # creating the feature reports it
            owners.append(_load(entry))
    return list(dict.fromkeys(section for owner in owners for section in getattr(owner, "config_sections", ())))


def config_model(features: Sequence[Feature] = (), *, installed: bool = True) -> type[Config]:
    """The configuration's model, with the features' sections."""
    return extended_config((WithPresets, AgentPreset, *config_sections(features, installed=installed)))


def load_config(path: str | os.PathLike[str] | None = None, features: Sequence[Feature] = ()) -> Config:
    """Read and check `path`, or else the first of ./cardloop.yaml and the user's own. Having neither is fine."""
    try:
        config = read_config(partial(config_model, features), path)
    except ConfigError as error:
        raise ConfigError("\n".join([str(error), *_import_failures()])) from None
    _read_sections(config, config_sections(features))
    return config


def bundled_features(config: Config) -> list[Feature]:
    return [resolve_name(name)(config) for name in BUNDLED]


def installed_features(config: Config) -> list[Feature]:
    """The features of installed packages. One that cannot be created is `Broken`."""
    return [_create_installed(entry, config) for entry in _entry_points()]


async def load_features(store: Database, config: Config, given: Sequence[Feature] = ()) -> list[Feature]:
    """The bundled features, the installed ones and those given, each with its tables up to date.

    One that is given takes the place of an installed one with the same name.
    """
    names = {feature.name for feature in given}
    installed = [feature for feature in installed_features(config) if feature.name not in names]
    _read_sections(config, [section for feature in (*installed, *given) for section in feature.config_sections])
    return await prepare(store, [*bundled_features(config), *installed, *given], optional=installed)


async def prepare(store: Database, features: Sequence[Feature], optional: Sequence[Feature] = ()) -> list[Feature]:
    """Check what they require, and run their migrations. An optional one that fails comes back as `Broken`."""
    ready = list(features)
    for feature in in_start_order(features):
        try:
            _check(feature, ready)
            await store.migrate(feature.name, feature.migrations)
        except ConfigError as error:
            if feature not in optional:
                raise
            log.error("%s", error)
            ready[ready.index(feature)] = Broken(feature.name, str(error))
    return ready


def _read_sections(config: Config, sections: Iterable[type[Section]]) -> None:
    """Check the sections under `features` now, or a mistake would show only when its feature first reads it."""
    for section in sections:
        if section.__place__.startswith("features."):
            section.of(config)


def _check(feature: Feature, loaded: Sequence[Feature]) -> None:
    for required in feature.requires:
        if not any(isinstance(other, required) for other in loaded):
            raise ConfigError(f"The feature {feature.name} requires {required.__name__}, which is not loaded.")
    stores_by_name = feature.migrations or Features([feature]).defining("run_job")
    if stores_by_name and any(other.name == feature.name for other in loaded[: loaded.index(feature)]):
        raise ConfigError(f"Two features are named {feature.name}, and would share their migrations and jobs.")


def _entry_points() -> list[EntryPoint]:
    return sorted(entry_points(group="cardloop.features"), key=lambda entry: entry.name)


def _load(entry: EntryPoint) -> Any:
    _check_declarations(loaded := entry.load())
    return loaded


def _check_declarations(owner: object) -> None:
    """Raise `TypeError` unless what a feature or its class declares has the right shape."""
    for name, kind in ("requires", Feature), ("config_sections", Section):
        given = getattr(owner, name, ())
        if not (isinstance(given, tuple | list) and all(isinstance(x, type) and issubclass(x, kind) for x in given)):
            raise TypeError(f"{name} must be a tuple of {kind.__name__} classes")
    if not isinstance(getattr(owner, "migrations", ()), tuple | list):
        raise TypeError("migrations must be a tuple of steps")


def _import_failures() -> Iterator[str]:
    """A line for each installed feature whose keys are unknown because it cannot be imported."""
    for entry in _entry_points():
        try:
            _load(entry)
        except (Exception, SystemExit) as error:
            why = redact_diagnostic(f"{type(error).__name__}: {error}")
            yield f"The installed feature {entry.name} did not load ({why}), so its keys are unknown. {REMEDY}"


def _create_installed(entry: EntryPoint, config: Config) -> Feature:
    try:
        if not isinstance(feature := _load(entry)(config), Feature):
            raise TypeError(f"{entry.value} must return a Feature, not {type(feature).__name__}")
        _check_declarations(feature)
        feature.start = partial(_start, entry.name, feature.start)  # type: ignore[method-assign]
    except (Exception, SystemExit) as error:
        log.exception("The installed feature %s did not load.", entry.name)
        return Broken(entry.name, f"{type(error).__name__}: {error}")
    return feature


async def _start(name: str, start: Callable[[Host], Awaitable[None]], host: Host) -> None:
    """Start an installed feature. By now its commands and hooks are in place, so the bot cannot go on without it."""
    try:
        await start(host)
    except CardloopError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        why = redact_diagnostic(f"{type(error).__name__}: {error}, at {frame.filename}:{frame.lineno}")
        raise ConfigError(f"The installed feature {name} failed to start ({why}). {REMEDY}") from None
