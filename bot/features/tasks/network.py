"""Gives a sandbox the network, through `network_proxy`."""

import json
import os
import sys
from ipaddress import ip_address
from pathlib import Path

from bot.features.tasks import network_proxy
from bot.kit.networks import NetworkConfig

WITHHELD = (
    "This command was run without the network, because text from outside is in the conversation. "
    "If it needs the network, call exec again with network: true. The person will be asked."
)
# Isolated, because it runs on the host with the workspace as its folder.
_BOOT = "import sys; sys.path += sys.argv[1].split(':'); import network_proxy; network_proxy.main(*sys.argv[2:])"


def behind_proxy(sandbox_command: list[str]) -> list[str]:
    folders = [*sys.path, str(Path(__file__).parents[3]), str(Path(__file__).parent)]  # with `bot`, and the proxy
    path = ":".join(filter(os.path.isabs, folders))
    return [sys.executable, "-I", "-S", "-c", _BOOT, path, *sandbox_command]


def environment(web: NetworkConfig, mark: Path, is_granted: bool) -> dict[str, str]:
    """The proxy's settings, which it keeps from the job, and the variables by which programs find the proxy."""
    settings = network_proxy.Settings(
        allowed=list(map(str, web.allow_networks)),
        upstream=web.proxy,
        refusal=None if is_granted else WITHHELD,
        mark=str(mark),
    )
    # The job has a loopback interface of its own. An address there means the host's only if the owner allows it.
    own = [host for host in ("127.0.0.1", "::1") if not any(ip_address(host) in each for each in web.allow_networks)]
    variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://127.0.0.1:{network_proxy.PORT}")
    variables["no_proxy"] = ",".join(["localhost", *own])
    variables |= {name.upper(): value for name, value in variables.items()}
    return variables | {"NODE_USE_ENV_PROXY": "1", network_proxy.SETTINGS_VARIABLE: json.dumps(settings)}
