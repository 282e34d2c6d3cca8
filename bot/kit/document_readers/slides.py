"""Reads a presentation's slides: their text, tables, charts and speaker's notes."""

from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

from pptx import Presentation

from bot.kit.document_readers import Page, table_row


def pages(data: bytes, room: int) -> Iterator[Page]:
    for number, slide in enumerate(Presentation(BytesIO(data)).slides, 1):
        lines = list(_lines(slide.shapes))
        is_scan = not lines and bool(slide.element.xpath(".//a:blip"))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) and notes.text.strip():
            lines.append(f"[notes] {notes.text}")
        yield Page("Slide", number, "\n".join(lines).replace("\v", "\n"), is_scan=is_scan)


def _lines(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _lines(shape.shapes)
        elif shape.has_text_frame:
            yield from (each.text for each in shape.text_frame.paragraphs if each.text.strip())
        elif getattr(shape, "has_table", False):
            yield from (table_row(cell.text for cell in row.cells) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart)


def _chart(chart: Any) -> Iterator[str]:
    yield f"[chart] {chart.chart_title.text_frame.text if chart.has_title else ''}".rstrip()
    with suppress(ValueError, NotImplementedError):  # a kind of chart that the library does not know
        for plot in chart.plots:
            yield table_row(["", *map(str, plot.categories)])
            for series in plot.series:
                yield table_row([series.name, *("" if value is None else f"{value:.15g}" for value in series.values)])
