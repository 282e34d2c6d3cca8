"""The features that installed Python packages add, through the entry-point group `cardloop.features`."""

import logging
from collections.abc import Sequence
from importlib.metadata import entry_points

from bot.core.config import Config
from bot.core.feature import Feature
from bot.core.host import Context
from bot.core.words import Words
from bot.features.plugins.problems import status_lines

log = logging.getLogger(__name__)

BROKEN = Words("⚠️ The installed feature {name} did not load.", "⚠️ 已安装的功能 {name} 未能加载。")


class _Broken(Feature):
    def __init__(self, name: str, why: str) -> None:
        super().__init__(name)
        self._why = why

    async def status(self, ctx: Context) -> Sequence[str]:
        return status_lines(ctx, BROKEN, {self.name: self._why})


def installed(config: Config) -> list[Feature]:
    features = []
    for entry in sorted(entry_points(group="cardloop.features"), key=lambda entry: entry.name):
        try:
            if not isinstance(feature := entry.load()(config), Feature):
                raise TypeError(f"{entry.value} must return a Feature, not {type(feature).__name__}")
        except (Exception, SystemExit) as error:
            log.exception("The installed feature %s did not load.", entry.name)
            feature = _Broken(entry.name, f"{type(error).__name__}: {error}. Mend or uninstall its package.")
        features.append(feature)
    return features
