"""Recognises a command that failed for want of the network."""

import re

ADVICE = (
    "The command had no network. If it needs the internet, call exec again with network: true. "
    "The bot asks an owner for you."
)
SEARCHED_CHARACTERS = 20_000
_COMPLAINT = re.compile(
    r"failure in name resolution|name or service not known|(?:could not|couldn't|unable to|failed to) resolve"
    r"|network is unreachable|EAI_AGAIN|ENOTFOUND|ENETUNREACH|getaddrinfo|dial (?:tcp|udp)|dns error"
    r"|failed to establish a new connection|UnknownHostException",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"https?://(?!localhost|127\.0\.0\.1|\[::1\])|\b(?:curl|wget)\b(?!.*(?:localhost|127\.0\.0\.1))")


def wanted_network(command: str, output: str, has_failed: bool) -> bool:
    """Whether it seems to have tried. A pipe can hide the failure, and `curl -s` fails without a word."""
    if _COMPLAINT.search(output[-SEARCHED_CHARACTERS:]):
        return True
    return has_failed and bool(_ADDRESS.search(command[:SEARCHED_CHARACTERS]))
