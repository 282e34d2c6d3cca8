"""Joins the routes into one application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from adapters.web import chat, console_api, health, html_plugins, sessions, settings
from adapters.web.errors import HANDLED, Problem, explain
from adapters.web.guard import Guard
from bot.features.subagents import a2a
from bot.kit.web import Api

ROUTERS = (
    chat.router,
    sessions.router,
    settings.agent,
    health.router,
)
CONSOLE = (console_api.pages, console_api.console, html_plugins.pages, html_plugins.router)
PUBLIC = (r"/healthz", *console_api.PUBLIC, *html_plugins.PUBLIC)
"""Patterns for the paths that may be read without the token. Every other path, routed or mounted, needs it."""


def create_app(api: Api, token: str) -> FastAPI:
    app = FastAPI(
        title="Cardloop",
        version=version("cardloop"),
        docs_url=None,  # both pages would load their scripts from a CDN
        redoc_url=None,
        responses={"default": {"model": Problem, "description": "An error"}},
        exception_handlers=dict.fromkeys(HANDLED, explain),
    )
    app.state.api = api
    app.add_middleware(Guard, token=token, public=PUBLIC)
    described = Depends(HTTPBearer(auto_error=False))  # for the OpenAPI description; `Guard` enforces it
    of_features = filter(None, (feature.routes() for feature in api.host.features))
    for router in (*ROUTERS, *CONSOLE, *of_features):
        app.include_router(router, dependencies=[described])
    app.router.routes.extend(a2a.routes(api))
    return app
