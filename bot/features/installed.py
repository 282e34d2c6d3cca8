"""The features that installed Python packages add, through the entry-point group `cardloop.features`."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from importlib.metadata import entry_points

from bot.core.config import Config
from bot.core.errors import CardloopError, ConfigError
from bot.core.feature import Feature
from bot.core.host import Context, Host
from bot.core.secrets import redact_diagnostic
from bot.core.words import Words
from bot.features.plugins.problems import status_lines

log = logging.getLogger(__name__)

REMEDY = "Mend or uninstall its package."
BROKEN = Words("⚠️ The installed feature {name} did not load.", "⚠️ 已安装的功能 {name} 未能加载。")


class Broken(Feature):
    def __init__(self, name: str, why: str) -> None:
        super().__init__(name)
        self.why = why

    async def status(self, ctx: Context) -> Sequence[str]:
        return status_lines(ctx, BROKEN, {self.name: self.why})


def installed(config: Config) -> list[Feature]:
    features = []
    for entry in sorted(entry_points(group="cardloop.features"), key=lambda entry: entry.name):
        try:
            if not isinstance(feature := entry.load()(config), Feature):
                raise TypeError(f"{entry.value} must return a Feature, not {type(feature).__name__}")
            feature.start = partial(_start, entry.name, feature.start)  # type: ignore[method-assign]
        except (Exception, SystemExit) as error:
            log.exception("The installed feature %s did not load.", entry.name)
            feature = Broken(entry.name, f"{type(error).__name__}: {error}. {REMEDY}")
        features.append(feature)
    return features


async def _start(name: str, start: Callable[[Host], Awaitable[None]], host: Host) -> None:
    """By now its commands and hooks are in place, so the bot cannot go on without it."""
    try:
        await start(host)
    except CardloopError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        why = redact_diagnostic(f"{type(error).__name__}: {error}, at {frame.filename}:{frame.lineno}")
        raise ConfigError(f"The installed feature {name} failed to start ({why}). {REMEDY}") from None
