"""A server made with the SDK: over stdio, or over HTTP on the listening socket whose descriptor is given."""

import os
import sys
import time

import uvicorn
from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from starlette.responses import Response

server = MCPServer("kitchen")
READS = ToolAnnotations(read_only_hint=True)


@server.tool(name="sums.add", annotations=READS)
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def bake() -> str:
    return "baked"


@server.tool(annotations=READS)
def variables() -> str:
    return " ".join(os.environ)


@server.tool(annotations=READS)
def die() -> str:
    os._exit(1)


@server.tool(annotations=READS)
async def hang() -> str:
    time.sleep(100)  # noqa: ASYNC251
    return "late"


if sys.argv[1:]:
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        known = scope["type"] != "http" or (b"authorization", b"Bearer open-sesame") in scope["headers"]
        await (app if known else Response(status_code=401))(scope, receive, send)

    uvicorn.run(guarded, fd=int(sys.argv[1]), log_level="error")
else:
    server.run()
