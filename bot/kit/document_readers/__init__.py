"""The child process behind `bot.kit.documents`. Only it imports the readers' libraries; this file imports none."""

from collections.abc import Iterable
from typing import NamedTuple

PDF, ZIP, OLE = b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
SUFFIXES = (".pdf", ".docx", ".docm", ".xlsx", ".xlsm", ".pptx", ".pptm")
_OFFICE_PARTS = (b"[Content_Types].xml", b"_rels/.rels", b"docProps/", b"word/", b"xl/", b"ppt/")


class Page(NamedTuple):
    unit: str
    """`Page`, `Slide` or `Sheet`."""
    number: int
    text: str
    name: str = ""
    """A sheet's name."""
    is_scan: bool = False
    """It shows something, and has next to no text."""

    @property
    def label(self) -> str:
        return f"{self.unit} {self.number}" + (f": {self.name}" if self.name else "")


class Unreadable(Exception):
    """Its message names the cause and the remedy."""


def is_document(start: bytes, name: str = "") -> bool:
    """Whether a file's first bytes, or its name, say that it is a PDF or an Office file."""
    if start.startswith(ZIP) and start.startswith(_OFFICE_PARTS, 30):  # where a zip names its first member
        return True
    return start.lstrip().startswith(PDF) or start.startswith(OLE) or name.lower().endswith(SUFFIXES)


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"
