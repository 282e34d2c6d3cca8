"""One served agent's card and JSON-RPC route."""

import logging
from importlib.metadata import version

from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes
from a2a.types import AgentCard
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from google.protobuf.json_format import ParseDict
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from bot.features.subagents.a2a.executor import Executor
from bot.features.subagents.config import Served
from bot.features.subagents.feature import SubAgents
from bot.kit.web import Api


def endpoint(api: Api, name: str, settings: Served) -> list[Route]:
    logging.getLogger("a2a").setLevel(logging.CRITICAL)  # its errors quote the requests that caused them
    path = f"/a2a/{name}"

    async def card(request: Request) -> JSONResponse:
        return JSONResponse(agent_card_to_dict(_card(name, settings, f"{request.base_url}a2a/{name}")))

    executor = Executor(api, name, settings)
    api.host.feature(SubAgents).on_erasure.append(executor.erase)
    handler = DefaultRequestHandler(executor, executor.tasks, _card(name, settings, path))
    places = [path, ""] if name == api.host.config.entry else [path]
    cards = [Route(f"{place}{AGENT_CARD_WELL_KNOWN_PATH}", card) for place in places]
    return [*cards, *create_jsonrpc_routes(handler, path)]


def _card(name: str, settings: Served, url: str) -> AgentCard:
    described = {"name": name, "description": settings.description}
    card = described | {
        "version": version("cardloop"),
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": True},
        "securitySchemes": {"token": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"token": {}}}],
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": name, "tags": ["chat"], **described}],
    }
    return ParseDict(card, AgentCard())
