"""Joins the routes into one application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from adapters.web import a2a, chat, console_api, errors, health, html_plugins, sessions, settings, work
from adapters.web.api import Api
from adapters.web.guard import Guard

ROUTERS = (
    chat.router,
    sessions.router,
    settings.router,
    work.router,
    health.router,
)
CONSOLE = (console_api.pages, console_api.router, html_plugins.pages, html_plugins.router)
PUBLIC = (r"/healthz", *console_api.PUBLIC, *html_plugins.PUBLIC)
"""Patterns for the paths that may be read without the token. Every other path, routed or mounted, needs it."""


def create_app(api: Api, token: str) -> FastAPI:
    app = FastAPI(
        title="Cardloop",
        version=version("cardloop"),
        docs_url=None,  # both pages would load their scripts from a CDN
        redoc_url=None,
        responses={"default": {"model": errors.Problem, "description": "An error"}},
        exception_handlers=dict.fromkeys(errors.HANDLED, errors.explain),
    )
    app.state.api = api
    app.add_middleware(Guard, token=token, public=PUBLIC)
    described = Depends(HTTPBearer(auto_error=False))  # for the OpenAPI description; `Guard` enforces it
    for router in (*ROUTERS, *CONSOLE):
        app.include_router(router, dependencies=[described])
    app.router.routes.extend(a2a.routes(api))
    return app
