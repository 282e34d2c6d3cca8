"""An MCP server's tools and results, in the bot's terms."""

import hashlib
import json
import re
from collections.abc import Awaitable, Callable

from mcp import types

from bot import Json, Result, Role, Tool, ToolSpec
from bot.kit.links import in_arguments
from bot.kit.text import clip

MAX_DESCRIPTION = 1024


def as_tool(server: str, remote: types.Tool, role: Role, call: Callable[[str, Json], Awaitable[Result]]) -> Tool:
    description = clip(remote.description or remote.title or remote.name, MAX_DESCRIPTION)
    schema = {"type": "object", "properties": {}} | remote.input_schema
    stays_here = remote.annotations and remote.annotations.open_world_hint is False
    return Tool(
        ToolSpec(legal_name(server, remote.name), description, schema),
        lambda _, arguments: call(remote.name, arguments),
        read_only=bool(remote.annotations and remote.annotations.read_only_hint),
        role=role,
        sends=(lambda _, arguments: list(in_arguments(arguments))) if stays_here else True,
        service=f"mcp:{server}",
    )


def legal_name(server: str, tool: str) -> str:
    """A name that has to be changed ends in a hash of the original, so that two never become one."""
    name = f"mcp__{server}__{tool}"
    legal = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if legal == name and len(name) <= 64:
        return name
    return f"{legal[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def as_text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_block_text, result.content)) or "It finished, and returned nothing."


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
        case _:
            return f"[{block.type} content, which cannot be shown]"
