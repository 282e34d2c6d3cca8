"""The settings of `web_search` and `web_fetch`."""

from bot.kit.networks import NetworkConfig
from bot.kit.settings import Url


class WebToolsConfig(NetworkConfig):
    search: bool = True
    searxng: Url | None = None
    fetch: bool = True
    guests: bool = False
