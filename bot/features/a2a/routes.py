"""Each served agent's card and JSON-RPC route."""

import logging
from collections.abc import Sequence
from importlib.metadata import version

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import DefaultServerCallContextBuilder, create_jsonrpc_routes
from a2a.types import AgentCard
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from fastapi import APIRouter
from google.protobuf.json_format import ParseDict
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from bot.features.a2a.config import Served
from bot.features.a2a.executor import Executor
from bot.kit.web import api_of


class _ContextBuilder(DefaultServerCallContextBuilder):
    """Hands the running bot to the executor with each call."""

    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["api"] = api_of(request)
        return context


def router_for(executors: Sequence[Executor]) -> APIRouter:
    logging.getLogger("a2a").setLevel(logging.CRITICAL)  # its errors quote the requests that caused them
    return APIRouter(routes=[route for executor in executors for route in _routes(executor)])


def _routes(executor: Executor) -> list[Route]:
    name, settings, path = executor.name, executor.settings, f"/a2a/{executor.name}"

    async def card(request: Request) -> JSONResponse:
        return JSONResponse(agent_card_to_dict(_card(name, settings, f"{request.base_url}a2a/{name}")))

    handler = DefaultRequestHandler(executor, executor.tasks, _card(name, settings, path))
    places = [path, ""] if executor.is_entry else [path]
    cards = [Route(f"{place}{AGENT_CARD_WELL_KNOWN_PATH}", card) for place in places]
    return [*cards, *create_jsonrpc_routes(handler, path, _ContextBuilder())]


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
