"""Serves agents over A2A. The SDK is imported only if one is to be served."""

import re
from importlib.util import find_spec

from starlette.routing import Route

from bot import ConfigError
from bot.features.subagents.config import SubAgentConfig
from bot.kit.extras import install_command
from bot.kit.web import Api


def routes(api: Api) -> list[Route]:
    served = {name: a2a for name, agent in api.host.config.agents.items() if (a2a := SubAgentConfig.of(agent).a2a)}
    if not served:
        return []
    if not find_spec("a2a"):
        raise ConfigError(f"Serving an agent needs the `a2a` extra. Run: {install_command('a2a')}")
    if unfit := next((name for name in served if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)), None):
        raise ConfigError(f"The served agent {unfit!r} is named in a URL. Use 1 to 64 letters, digits, _ or -.")
    from bot.features.subagents.a2a.endpoint import endpoint

    return [route for name, settings in served.items() for route in endpoint(api, name, settings)]
