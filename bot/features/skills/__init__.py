from bot.core.config import Config
from bot.core.feature import Feature


def create(config: Config) -> Feature:
    return Feature("skills")
