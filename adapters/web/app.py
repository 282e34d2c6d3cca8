"""Joins the adapter's own routes and the features' into one application."""

import logging
import re
from collections.abc import Sequence
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI
from fastapi.routing import RouteContext, iter_route_contexts
from fastapi.security import HTTPBearer

from adapters.web import chat, pages
from adapters.web.errors import HANDLED, Problem, explain
from adapters.web.guard import Guard, answers
from bot import ConfigError, Feature
from bot.kit.secrets import redact_diagnostic
from bot.kit.web import Api

log = logging.getLogger(__name__)

_DESCRIBED = [Depends(HTTPBearer(auto_error=False))]  # for the OpenAPI description; `Guard` enforces it


def create_app(api: Api, token: str) -> FastAPI:
    """Build the application. Raises `ConfigError`, naming the feature, if one's routes cannot be served."""
    app = FastAPI(
        title="Cardloop",
        version=version("cardloop"),
        docs_url=None,  # both pages would load their scripts from a CDN
        redoc_url=None,
        responses={"default": {"model": Problem, "description": "An error"}},
        exception_handlers=dict.fromkeys(HANDLED, explain),
    )
    app.state.api = api
    for router in (chat.router, pages.router):
        app.include_router(router, dependencies=_DESCRIBED)
    served = [(route, "the web adapter") for route in iter_route_contexts(app.routes)]
    for feature in api.host.features:
        routes = _mount(app, feature)
        for route in routes:
            _require_free(route, feature, served)
        served += [(route, f"the feature {feature.name}") for route in routes]
    app.add_middleware(Guard, token=token, routes=[route for route, _ in served])
    return app


def _mount(app: FastAPI, feature: Feature) -> list[RouteContext]:
    """Add the feature's routes to the application, and return them."""
    try:
        if (router := feature.routes()) is None:
            return []
        if not isinstance(router, APIRouter):
            raise TypeError(f"routes() must return an APIRouter, not {type(router).__name__}")
        app.include_router(router, dependencies=_DESCRIBED)
        return list(iter_route_contexts(router.routes))
    except Exception as error:
        if not isinstance(error, ConfigError):
            log.exception("The feature %s could not give its routes.", feature.name)
        why = error if isinstance(error, ConfigError) else f"{type(error).__name__}: {error}. Mend or remove it."
        raise ConfigError(redact_diagnostic(f"The feature {feature.name} cannot be served over HTTP. {why}")) from None


def _require_free(route: RouteContext, feature: Feature, served: Sequence[tuple[RouteContext, str]]) -> None:
    """Refuse a route whose requests an earlier one would take."""
    path = route.path or ""
    for method in sorted(route.methods or ["GET"]):
        for other, owner in served:
            is_same = _shape(other.path or "") == _shape(path) and method in (other.methods or [method])
            if is_same or answers(other, method, path):
                raise ConfigError(
                    f"The feature {feature.name} claims {method} {path}, but {owner} has {other.path}. "
                    "Give the route another path, or remove the feature."
                )


def _shape(path: str) -> str:
    """The path without its parameters' names."""
    return re.sub(r"{\w+", "{", path)
