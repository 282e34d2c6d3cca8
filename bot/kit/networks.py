"""Which network addresses a model may reach, with `web_fetch` or from a job."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Annotated

from bot.core.errors import ToolError
from bot.kit.settings import Network, OneOrMany, Section, Url

Address = IPv4Address | IPv6Address

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_CARRY_IPV4 = (IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96"))  # mapped, and NAT64
# Python calls these global, or did until lately: protocol assignments, Azure's host service, Teredo and 6to4.
_ALSO_CLOSED = (
    IPv4Network("192.0.0.0/24"),
    IPv4Network("168.63.129.16/32"),
    IPv6Network("2001::/23"),
    IPv6Network("2002::/16"),
)


class NetworkConfig(Section, at="web"):
    """The owner's say over how a model reaches the network. A feature that obeys it lists it in `config_sections`."""

    proxy: Url | None = None
    allow_networks: Annotated[tuple[Network, ...], OneOrMany] = ()


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if any(address in network for network in _CARRY_IPV4):
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in closed for closed in _ALSO_CLOSED)


def literal(host: str) -> Address | None:
    """The address that `host` spells, in any way that the system would accept. None if it is a name."""
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host.rstrip(".")))
    return None


async def look_up(name: str) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return [ip_address(socket_address[0]) for *_, socket_address in found]


async def permitted_addresses(host: str, allowed: Sequence[IPv4Network | IPv6Network]) -> list[Address]:
    """Look up the host's addresses. Raises `ToolError` if even one is neither public nor in an allowed network."""
    try:
        addresses = [spelled] if (spelled := literal(host)) else await look_up(host)
    except (OSError, UnicodeError):
        raise ToolError(f"No host named {host} was found. Check the URL.") from None
    if not all(is_public(address) or any(address in network for network in allowed) for address in addresses):
        raise ToolError(f"Refused: {host} is not a public address. Only the owner can allow it, in web.allow_networks.")
    return addresses
