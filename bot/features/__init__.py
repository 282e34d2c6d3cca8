"""What the bot can do. Each of these uses the same interface as a third party's feature."""

from bot.core.config import Config
from bot.core.feature import Feature


def built_in(config: Config) -> list[Feature]:
    # Imported here, so that a command which needs one feature's code does not load them all.
    from bot.features import about, admission, control, settings

    return [about.FEATURE, control.FEATURE, settings.FEATURE, admission.FEATURE]
