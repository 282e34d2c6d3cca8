"""Finds web addresses in text, and says when two are the same."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from yarl import URL

MAX_SEARCHED = 32_000  # characters: twice what a model is shown of a result
MAX_FILE_SEARCHED = 256_000  # bytes
MAX_IN_FILE = 10_000
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]{0,20}://", re.IGNORECASE)
_HOST = r"(?<![a-z0-9.@/-])(?:[a-z0-9-]{1,63}\.){1,8}[a-z0-9-]{1,63}(?::\d{1,5})?"
_REST = (
    r"""(?:(?!\]\()[^\s<>"`，。；！？、（）「」“”])"""  # up to a space, a quote or the end of a Markdown link's label
)
_WRITTEN = re.compile(rf"https?://{_REST}{{1,4000}}|{_HOST}(?:[/?]{_REST}{{0,4000}})?", re.IGNORECASE)
_WITH_PATH = re.compile(
    rf"{_SCHEME.pattern}\S+|(?:{_HOST}(?<=[a-z]{{2}})|\b\d+(?:\.\d+){{3}}(?::\d+)?)[/?]\S+", re.IGNORECASE
)
_CLOSING = ".,;:!?'*_|)]}"


def found_in(text: str) -> tuple[str, ...]:
    """The addresses that the text gives. Where one may end in several places, as before a full stop, each reading."""
    found: dict[str, None] = {}
    for written in _WRITTEN.findall(text):
        # Chinese puts no space after an address, and a Markdown link may have none after its bracket.
        for reading in (written, re.split(r"[^!-~]", written)[0], *written.split(")")[:1], written.rpartition(")")[0]):
            bare = reading.rstrip(_CLOSING)
            found |= dict.fromkeys(reading[: len(bare) + kept] for kept in range(4))
    return tuple(filter(None, found))


def given_by(answer: str, request: object) -> tuple[str, ...]:
    """The addresses in a server's answer, without those that only repeat what the model sent it."""
    repeated = set(fingerprints(found_in(str(request))))
    return tuple(address for address in found_in(answer[:MAX_SEARCHED]) if fingerprint(address) not in repeated)


def in_arguments(value: object) -> Iterator[str]:
    """The addresses in a call's arguments, each with all that a program might send along with it."""
    if isinstance(value, str):
        yield from [value.strip()] if _SCHEME.match(value.strip()) else _WITH_PATH.findall(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from in_arguments(item)


def fingerprint(address: str) -> str:
    """A key for the request that an address makes, whatever its http or https, `www.`, last slash and fragment.

    It is a hash, so that storing it makes no copy of anyone's words.
    """
    address = address.strip()
    try:
        url = URL(address if _SCHEME.match(address) else f"http://{address}")
        scheme = "" if url.scheme in ("http", "https") else url.scheme
        host, path = (url.raw_host or "").removeprefix("www."), url.raw_path.removesuffix("/")
        port = None if url.is_default_port() else url.port
        parts: object = (scheme, url.raw_user, url.raw_password, host, port, path, url.raw_query_string)
    except ValueError:
        parts = address
    return hashlib.blake2s(ascii(parts).encode(), digest_size=10).hexdigest()


def fingerprints(addresses: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(fingerprint, addresses)))


def fingerprints_in_file(data: bytes) -> tuple[str, ...]:
    """The fingerprints of the addresses at the start of a file. In a table, an address may also end with its cell."""
    text = data[:MAX_FILE_SEARCHED].decode(errors="replace")
    found = dict.fromkeys(found_in(text) + found_in(re.sub(r"[,;|']", " ", text)))
    return fingerprints(each for each in found if re.search("[a-zA-Z/]", each))[:MAX_IN_FILE]  # 1.5 is no address
