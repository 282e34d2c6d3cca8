"""Turns bytes into text. This is the one place that finds out how a file is encoded."""

import codecs
import re

BOM = "\ufeff"
SNIFFED_BYTES = 8192
GUESSED_FROM = 1024
"""Bytes. One stray byte among them rules an encoding out, but fewer may hold only one word over and over."""
_LONG_ASCII = re.compile(rb"[\x01-\x7f]{32,}")
# Each further candidate makes a short text likelier to be misread: with Windows-1251, "café" turns Cyrillic.
_CANDIDATES = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5", "cp932", "cp1252")


def encoding_of(data: bytes) -> str:
    """The codec for these bytes. It keeps a byte order mark as `BOM`, so that the text encodes to the same bytes."""
    import chardet

    found = chardet.detect(
        _LONG_ASCII.sub(_ends, data),  # or a long plain start would hide the bytes that show the encoding
        max_bytes=GUESSED_FROM,
        include_encodings=_CANDIDATES,
        compat_names=False,
        no_match_encoding="utf-8",
    )["encoding"]
    if found == "utf-16":
        return "utf-16-be" if data.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    return "utf-8" if found is None or found in ("ascii", "utf-8-sig") else found


def _ends(run: re.Match[bytes]) -> bytes:
    """The run without its middle. An even number of bytes goes, since UTF-16 can look like ASCII."""
    return run[0][:2] + run[0][-2 - len(run[0]) % 2 :]


def is_binary(data: bytes, encoding: str) -> bool:
    return "\0" in data[:SNIFFED_BYTES].decode(encoding, "replace")


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text to show, with � for what cannot be read. Give `encoding` if it is known."""
    return data.decode(encoding or encoding_of(data), "replace").removeprefix(BOM)


def decode_exactly(data: bytes, encoding: str) -> str | None:
    """The text to change: with `surrogateescape` it encodes to the same bytes again. None if there is no such text."""
    try:
        text = data.decode(encoding, "surrogateescape")
        return text if text.encode(encoding, "surrogateescape") == data else None
    except UnicodeError:
        return None
