"""Listens on the data folder's socket, and keeps the terminals that attach to it."""

import asyncio
import logging
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

from bot import Config, Feature, Host
from bot.features.attach.session import Session
from bot.kit.attaching import SOCKET_FILE, socket_address

log = logging.getLogger(__name__)

FAREWELL_SECONDS = 1


class Attach(Feature):
    def __init__(self, config: Config) -> None:
        super().__init__("attach")
        self._sessions: dict[asyncio.Task[None], Session] = {}

    async def serve(self, host: Host) -> None:
        data_dir = host.config.data_dir
        try:
            bound = _bind(data_dir)
        except OSError as error:  # some shared and network file systems hold no sockets
            log.warning("`cardloop chat` cannot attach, as no socket can be made in %s: %s", data_dir, error)
            return
        server = None
        try:
            server = await asyncio.start_unix_server(partial(self._admit, host), sock=bound, start_serving=False)
            await server.start_serving()
            await asyncio.Event().wait()  # `serve_forever` would wait, when cancelled, for every terminal to leave
        finally:
            (server or bound).close()
            with suppress(OSError):
                (data_dir / SOCKET_FILE).unlink()

    async def stop(self, host: Host) -> None:
        if not (sessions := dict(self._sessions)):
            return
        for session in sessions.values():
            session.say_goodbye()
        await asyncio.wait(sessions, timeout=FAREWELL_SECONDS)
        for session in sessions.values():
            session.hang_up()
        await asyncio.wait(sessions)

    def _admit(self, host: Host, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        session = Session(host, reader, writer)
        self._sessions[task := asyncio.create_task(session.run())] = session
        task.add_done_callback(self._sessions.pop)


def _bind(data_dir: Path) -> socket.socket:
    """Make the socket. Nobody can connect until it listens, and by then it is private."""
    (file := data_dir / SOCKET_FILE).unlink(
        missing_ok=True
    )  # this bot holds the run lock, so one that is there is stale
    bound = socket.socket(socket.AF_UNIX)
    try:
        with socket_address(data_dir) as address:
            bound.bind(address)
        file.chmod(0o600)
    except OSError:
        bound.close()
        raise
    return bound
