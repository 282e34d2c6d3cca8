"""Turns every error into `{error, message}`: a code for programs, and a cause and remedy for people."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from bot import CardloopError, StoreError
from bot.kit.secrets import redact_diagnostic
from bot.kit.text import clip, well_formed
from bot.kit.web import ApiError

_NOT_JSON = "The body must be a JSON object, sent with Content-Type: application/json."


class Problem(BaseModel):
    error: str
    message: str


HANDLED = (CardloopError, RequestValidationError, HTTPException, Exception)


def problem(status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": code, "message": well_formed(redact_diagnostic(message))}, status, headers)


async def explain(_: Request, error: Exception) -> JSONResponse:
    match error:
        case ApiError():
            return problem(error.status, error.code, str(error))
        case StoreError():
            return problem(503, "store_unavailable", str(error))
        case CardloopError():
            return problem(409, "refused", str(error))
        case RequestValidationError():
            return _invalid(error)
        case HTTPException(status_code=400):  # FastAPI's word for a body that is not text, or is nested too deeply
            return problem(400, "invalid_json", _NOT_JSON)
        case HTTPException(status_code=status):
            message = f"{error.detail}. /openapi.json lists the routes."
            return problem(status, HTTPStatus(status).name.lower(), message, error.headers)
    return problem(500, "internal_error", "The request failed. The bot's log has the details.")


def _invalid(error: RequestValidationError) -> JSONResponse:
    faults = error.errors()[:8]
    if any(fault["type"] == "json_invalid" or fault["loc"] == ("body",) for fault in faults):
        return problem(400, "invalid_json", _NOT_JSON)
    lines = (f"{clip('.'.join(map(str, fault['loc'][1:])), 80)}: {clip(fault['msg'], 400)}" for fault in faults)
    return problem(400, "invalid_request", "; ".join(lines).replace("Value error, ", ""))
