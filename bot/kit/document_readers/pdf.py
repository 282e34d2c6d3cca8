"""Reads a PDF's text layer, and tells scans from pages that have one."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pypdfium2  # type: ignore[import-untyped]

from bot.kit.document_readers import Page, Unreadable

MAX_STAMP_CHARACTERS = 100
"""A scanner adds as much as this to a page: its own name, a date, a number."""


def opened(file: bytes | Path) -> Any:
    try:
        return pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise Unreadable("The PDF is encrypted with a password. Ask for a copy without one.") from None
        raise Unreadable("The PDF is damaged or incomplete. Ask for a new copy.") from None


def pages(data: bytes, room: int) -> Iterator[Page]:
    document = opened(data)
    document.init_forms()
    for index in range(len(document)):
        try:
            page = document[index]
        except pypdfium2.PdfiumError:
            yield Page("Page", index + 1, "[This page is damaged.]")
            continue
        with closing(page):
            has_entries = document.formenv and page.flatten() == pypdfium2.raw.FLATTEN_SUCCESS
            if not has_entries:
                yield read(page, index + 1)
        if has_entries:  # what was typed into a form is text once the page is loaded again
            with closing(document[index]) as page:
                yield read(page, index + 1)


def read(page: Any, number: int) -> Page:
    with closing(page.get_textpage()) as layer:
        # PDFium marks a hyphen at a line's end with one of these.
        text = layer.get_text_range().replace("\ufffe", "-").replace("\x02", "-").replace("\0", "")
    text = "\n".join(line.rstrip() for line in text.splitlines()).strip()
    return Page("Page", number, text, is_scan=len(text) <= MAX_STAMP_CHARACTERS and _is_picture(page, bool(text)))


def has_pictures(page: Any) -> bool:
    return any(each.type != pypdfium2.raw.FPDF_PAGEOBJ_TEXT for each in page.get_objects())


def _is_picture(page: Any, has_text: bool) -> bool:
    if not has_text:
        return has_pictures(page)
    images = (each.get_bounds() for each in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in images)
    return bool(2 * covered > page.get_width() * page.get_height())
