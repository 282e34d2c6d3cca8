"""A program that runs a sandbox and is its only way to the network: an HTTP proxy to public addresses.

The sandbox has a network of its own, with nothing but a loopback interface, so a job that ignores the proxy reaches
nothing. The proxy's listening socket is made inside that network, and its outgoing connections outside.
It starts for every such command, so of the bot it imports only `bot.kit.networks`.
"""

import asyncio
import ctypes
import fcntl
import json
import os
import socket
import subprocess
import sys
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress
from ipaddress import ip_network
from pathlib import Path
from typing import TypedDict
from urllib.parse import SplitResult, urlsplit

from bot import ToolError
from bot.kit.networks import permitted_addresses

PORT = 31280
SETTINGS_VARIABLE = "CARDLOOP_PROXY"  # not an argument, which anyone on the host could read
CONNECT_SECONDS = 10
MAX_CONNECTIONS = 256
MAX_COMPLAINTS = 5
NS_GET_USERNS = 0xB701
_HOP_HEADERS = (b"connection:", b"keep-alive:", b"proxy-")


class Settings(TypedDict):
    allowed: list[str]
    """Networks that may be reached although they are not public."""
    upstream: str | None
    """The proxy that this one goes through."""
    refusal: str | None
    """If set, every request is refused with it."""
    mark: str
    """The file to create before anything from the network reaches the job."""


class Proxy:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._allowed = settings, [ip_network(each) for each in settings["allowed"]]
        self._mark = Path(settings["mark"])
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self._complaints: set[str] = set()

    async def serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with self._slots:
                try:
                    url, head = _read_request(await reader.readuntil(b"\r\n\r\n"))
                    far_reader, far_writer = await self._connect(url.hostname or "", url.port or 80)
                except ToolError as refusal:
                    self._refuse(writer, str(refusal))
                    return
                with closing(far_writer):
                    self._mark.touch()
                    if head:
                        far_writer.write(head)
                    else:
                        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def _connect(self, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
        if refusal := self._settings["refusal"]:
            raise ToolError(refusal)
        addresses, upstream = await permitted_addresses(host, self._allowed), self._settings["upstream"]
        # Only to the addresses that were checked: a second look-up could give another answer.
        for address in [host] if upstream else map(str, addresses):
            with suppress(OSError):
                async with asyncio.timeout(CONNECT_SECONDS):
                    if upstream:
                        return await asyncio.open_connection(sock=await _tunnel(upstream, address, port))
                    return await asyncio.open_connection(address, port)
        raise ToolError(f"Cannot connect to {host}, port {port}{', through web.proxy' if upstream else ''}.")

    def _refuse(self, writer: StreamWriter, why: str) -> None:
        """Refuse a request. The reason joins the job's output, because few programs show what a proxy answers."""
        if why not in self._complaints and len(self._complaints) < MAX_COMPLAINTS:
            self._complaints.add(why)
            print(f"[sandbox] {why}", file=sys.stderr, flush=True)
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")


def _read_request(head: bytes) -> tuple[SplitResult, bytes]:
    """Where to connect, and what to send there first: nothing for a tunnel."""
    first, *headers = head.removesuffix(b"\r\n\r\n").split(b"\r\n")
    with suppress(ValueError):
        method, target, version = first.decode("ascii").split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if url.hostname and len(url.hostname) < 256 and url.port != 0:
            if method == "CONNECT":
                return url, b""
            if url.scheme == "http":
                path = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
                kept = [header for header in headers if not header.lower().startswith(_HOP_HEADERS)]
                # One request a connection, because the next could be meant for another server.
                return url, b"\r\n".join([f"{method} {path} {version}".encode(), *kept, b"Connection: close\r\n\r\n"])
    raise ToolError("The network is reached through an HTTP proxy, which takes http:// requests and CONNECT.")


async def _tunnel(upstream: str, host: str, port: int) -> socket.socket:
    from python_socks import ProxyError
    from python_socks.async_.asyncio import Proxy as Upstream

    try:
        return await Upstream.from_url(upstream.replace("socks5h:", "socks5:", 1), rdns=True).connect(host, port)
    except ProxyError as error:
        raise ConnectionError from error


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except OSError:
        writer.close()


def _listen_beside(process: int) -> socket.socket:
    """A listening socket in that process's network. A child makes it, because nothing can leave a user namespace."""
    ours, theirs = socket.socketpair()
    if (helper := os.fork()) == 0:
        try:
            network = os.open(f"/proc/{process}/ns/net", os.O_RDONLY)
            owner = fcntl.ioctl(network, NS_GET_USERNS)
            is_ours = os.path.samestat(os.fstat(owner), Path("/proc/self/ns/user").stat())
            for namespace in [network] if is_ours else [owner, network]:
                if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            listener = socket.create_server(("", PORT))  # its loopback interface may not be up yet
            socket.send_fds(theirs, [b"."], [listener.fileno()])
        except OSError as error:
            theirs.send(str(error).encode())
        finally:
            os._exit(0)
    theirs.close()
    with ours:
        complaint, descriptors, *_ = socket.recv_fds(ours, 1000, 1)
    os.waitpid(helper, 0)
    if not descriptors:
        raise OSError(complaint.decode())
    return socket.socket(fileno=descriptors[0])


async def _serve_until_it_ends(sandbox: subprocess.Popen[bytes], listener: socket.socket | None, proxy: Proxy) -> None:
    if listener:
        await asyncio.start_server(proxy.serve, sock=listener)
    code = await asyncio.to_thread(sandbox.wait)
    os._exit(code if code >= 0 else 128 - code)  # without waiting for connections or look-ups


def main(bubblewrap: str, *arguments: str) -> None:
    settings: Settings = json.loads(os.environ.pop(SETTINGS_VARIABLE))
    (info, their_info), (their_hold, hold) = os.pipe(), os.pipe()
    command = [bubblewrap, "--info-fd", str(their_info), "--block-fd", str(their_hold), *arguments]
    sandbox = subprocess.Popen(command, pass_fds=[their_info, their_hold])
    os.close(their_info)
    try:
        with os.fdopen(info) as file:
            listener = _listen_beside(json.load(file)["child-pid"])
    except (OSError, ValueError) as error:
        # The command still runs, with no network at all.
        print(f"[sandbox] This machine cannot give it the network: {error}", file=sys.stderr, flush=True)
        listener = None
    os.close(hold)  # the command starts
    asyncio.run(_serve_until_it_ends(sandbox, listener, Proxy(settings)))
