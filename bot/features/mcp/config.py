"""The MCP servers, as the configuration gives them."""

from typing import Annotated, Self

from pydantic import model_validator

from bot.kit.processes import ProgramConfig
from bot.kit.settings import Name, OneOrMany, Section, Url, Variable


class McpServerConfig(ProgramConfig):
    """One server: a command to start, or a URL to connect to."""

    command: str | None = None
    args: Annotated[tuple[str, ...], OneOrMany] = ()
    url: Url | None = None
    token_env: Variable | None = None
    tools: Annotated[tuple[str, ...], OneOrMany] = ("*",)

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command to start or a url to connect to")
        if (self.args or self.env or self.pass_env) if self.url else self.token_env:
            raise ValueError("args, env and pass_env go with a command, and token_env with a url. Remove the others")
        return self


class McpConfig(Section):
    mcp: dict[Name, McpServerConfig] = {}
