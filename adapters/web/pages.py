"""Serves the console's files. They hold no data, so they need no token."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, RedirectResponse

from bot.kit.web import MEDIA_TYPES, OPEN, ApiError

FOLDER = Path(str(files("adapters.web") / "console"))
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        "frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/", openapi_extra=OPEN)
@router.get("/console", openapi_extra=OPEN)
async def home() -> Response:
    return RedirectResponse("console/")


@router.get("/console/", openapi_extra=OPEN)
@router.get("/console/{name}", openapi_extra=OPEN)
def console_file(name: str = "index.html") -> Response:
    if not (file := next((each for each in FOLDER.iterdir() if each.name == name), None)):
        raise ApiError(404, "not_found", "The console has no such file. Open /console/.")
    return FileResponse(file, media_type=MEDIA_TYPES.get(file.suffix), headers=HEADERS)
