"""Serves the HTTP API for as long as the bot runs."""

import asyncio
import errno
import logging
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import uvicorn
from pydantic import Field

from adapters.web.app import create_app
from bot import AdapterConfig, ConfigError, Gateway, LocalAdapter
from bot import Config as BotConfig
from bot.kit.secrets import protect, read_secret
from bot.kit.settings import Variable
from bot.kit.web import Api

log = logging.getLogger(__name__)

TOKEN_FILE, PORT_FILE = "web-token", ".agent_port"
MAX_CONNECTIONS = 1000


class WebConfig(AdapterConfig):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=8765, ge=0, le=65535)
    token_env: Variable = "CARDLOOP_TOKEN"
    rate_limit: Literal[False] = False


class WebAdapter(LocalAdapter):
    Config = WebConfig
    platform = "the bot's web console"
    wants_timeline = True

    def __init__(self, config: WebConfig, gateway: Gateway) -> None:
        super().__init__(gateway)
        self._settings, self._folder = config, gateway.config.data_dir
        self._api = Api(self)
        self._running: tuple[_Server, asyncio.Task[None]] | None = None

    @classmethod
    async def probe(cls, config: BotConfig, name: str, section: WebConfig, running: bool) -> str | None:
        if running:  # it has the port
            return None
        _bind(section, name).close()
        return f"Port {section.port} is free on {section.host}."

    async def listen(self) -> None:
        """Start the server. It outlives this call, so that open streams see their turns end as the bot stops."""
        host, token = self._settings.host, self._token()
        options = uvicorn.Config(
            create_app(self._api, token),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=1,
        )
        server, listening = _Server(options), _bind(self._settings, self.gateway.name)
        serving = asyncio.create_task(server.serve([listening]))
        self._running, self._api.active = (server, serving), True
        try:
            port = listening.getsockname()[1]
            (self._folder / PORT_FILE).write_text(str(port))
            log.info("The HTTP API is at http://%s:%d", f"[{host}]" if ":" in host else host, port)
            await asyncio.shield(serving)
        finally:
            self._api.active = False

    async def close(self) -> None:
        await super().close()
        if self._running:
            server, serving = self._running
            server.should_exit = True
            await asyncio.wait([serving])
            (self._folder / PORT_FILE).unlink(missing_ok=True)

    def _token(self) -> str:
        if token := read_secret(variable := self._settings.token_env):
            return token
        file = self._folder / TOKEN_FILE
        try:
            protect(token := _stored_token(file))
        except (OSError, ValueError) as error:
            raise ConfigError(f"Cannot use {file} ({type(error).__name__}). Remove it, or set {variable}.") from None
        log.info("%s is not set, so the HTTP API uses the token in %s", variable, file)
        return token


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Capture none: signals belong to the program that runs the bot."""
        yield


def _bind(settings: WebConfig, name: str) -> socket.socket:
    host, port, section = settings.host, settings.port, f"adapters.{name}"
    try:
        listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            remedy = f"Stop the program that has it, or set {section}.port to another."
            raise ConfigError(f"Port {port} is already in use on {host}. {remedy}") from None
        raise ConfigError(f"Cannot listen on {host}: {error.strerror}. Check {section}.host and port.") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small frame waits for an ACK
    return listening


def _stored_token(file: Path) -> str:
    file.touch(0o600)
    file.chmod(0o600)
    if not (token := file.read_text("utf-8-sig").strip()):
        file.write_text(token := secrets.token_urlsafe(32))
    return token
