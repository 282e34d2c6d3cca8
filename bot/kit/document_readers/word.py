"""Reads a Word file: paragraphs, lists and tables in order, with its headers, footers, notes and comments.

A file holds no layout, so its pages are where Word last broke them, and at the breaks that its author put in.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from docx.opc.package import OpcPackage
from docx.oxml import parse_xml

from bot.kit.document_readers import Page, table_row

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
BREAK = "\f"
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "lastRenderedPageBreak": BREAK}
_UNSEEN = ("del", "moveFrom", "pPr", "rPr", "Fallback", "rt")
_ROMAN = {"c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def pages(data: bytes, room: int) -> Iterator[Page]:
    main = OpcPackage.open(BytesIO(data)).main_document_part
    parts = [
        (kind, parse_xml(link.target_part.blob))
        for link in main.rels.values()
        if (kind := link.reltype.rpartition("/")[2])
        in ("numbering", "styles", "header", "footer", "footnotes", "endnotes", "comments")
    ]
    links = {key: link.target_ref for key, link in main.rels.items() if link.reltype.endswith("/hyperlink")}
    reader, body = _Reader(dict(parts), links), parse_xml(main.blob)
    # Word notes a break of its own just after the author's.
    texts = [text.strip("\n") for text in reader.blocks(body).split(BREAK) if text.strip()] or [""]
    is_scan = texts == [""] and any(_name(each) in ("drawing", "pict") for each in body.iter())
    reader.links = {}  # those were the body's
    for kind, root in parts:
        if kind in ("header", "footer") and (text := " ".join(reader.blocks(root).split())):
            texts[0] += "" if f"[{kind}] {text}" in texts[0] else f"\n[{kind}] {text}"
        elif kind in ("footnotes", "endnotes", "comments"):
            for note in root:
                if text := " ".join(reader.blocks(note).split()):
                    mark = f"[{kind[:-1]} {note.get(W + 'id')}]"
                    texts[next((n for n, page in enumerate(texts) if mark in page), -1)] += f"\n{mark} {text}"
    for number, text in enumerate(texts, 1):
        yield Page("Page", number, text.strip("\n"), is_scan=is_scan)


class _Reader:
    def __init__(self, parts: dict[str, Any], links: dict[str, str]) -> None:
        self.links = links
        self._styles = {each.get(W + "styleId"): each for each in parts.get("styles", ())}
        numbering = list(parts.get("numbering", ()))
        kinds = {each.get(W + "abstractNumId"): each for each in numbering if _name(each) == "abstractNum"}
        self._lists = {
            each.get(W + "numId"): list(kinds[kind].iter(W + "lvl"))
            for each in numbering
            if (kind := _value(each, "abstractNumId")) and kind in kinds
        }
        self._counts: dict[str, dict[int, int]] = {}

    def blocks(self, parent: Any) -> str:
        return "".join(map(self._block, parent))

    def _block(self, element: Any) -> str:
        if (name := _name(element)) == "p":
            return self._paragraph(element)
        if name == "tr":
            if element.find(f"{W}trPr/{W}del") is not None:
                return ""
            cells = []
            for cell in element.iter(W + "tc"):
                if next(cell.iterancestors(W + "tr")) is element:
                    cells += [self.blocks(cell), *[""] * min(int(_value(cell, "tcPr/gridSpan") or 1) - 1, 63)]
            return BREAK * any(BREAK in cell for cell in cells) + table_row(cells) + "\n"
        return self.blocks(element)

    def _paragraph(self, element: Any) -> str:
        text, style = self._inline(element), self._styles.get(_value(element, "pPr/pStyle"))
        words, mark = text.lstrip(BREAK), self._number(element, style)
        if style is not None and (heading := re.fullmatch(r"heading (\d)", (_value(style, "name") or "").lower())):
            mark = f"{'#' * int(heading[1])} {mark}"
        before = element.find(f"{W}pPr/{W}pageBreakBefore")
        starts = words != text or (before is not None and before.get(W + "val") not in ("0", "false"))
        section = element.find(f"{W}pPr/{W}sectPr")
        ends = section is not None and _value(self._next_section(element), "type") != "continuous"
        return BREAK * starts + (f"{mark}{words}\n" if words.strip() else words) + BREAK * ends

    def _next_section(self, paragraph: Any) -> Any:
        return next((each for later in paragraph.itersiblings() for each in later.iter(W + "sectPr")), paragraph)

    def _inline(self, element: Any) -> str:
        if (name := _name(element)) in _UNSEEN:
            return ""
        if name == "t":
            return element.text or ""
        if name in _CHARACTERS:
            return BREAK if element.get(W + "type") == "page" else _CHARACTERS[name]
        if name in ("footnoteReference", "endnoteReference", "commentReference"):
            return f"[{name.removesuffix('Reference')} {element.get(W + 'id')}]"
        if name == "txbxContent":
            return "\n" + self.blocks(element)
        text = "".join(map(self._inline, element))
        targets = [self.links[key] for key in element.values() if key in self.links] if name == "hyperlink" else []
        return f"{text} ({targets[0]})" if targets and targets[0] != text else text

    def _number(self, paragraph: Any, style: Any) -> str:
        """The bullet or number before a list's item, which the file does not spell out."""
        owner = paragraph if style is None or _value(paragraph, "pPr/numPr/numId") else style
        key, depth = _value(owner, "pPr/numPr/numId") or "", int(_value(owner, "pPr/numPr/ilvl") or 0)
        if not 0 <= depth < len(levels := self._lists.get(key, [])):
            return ""
        if _value(levels[depth], "numFmt") == "bullet":
            return "  " * depth + "- "
        counts = {level: count for level, count in self._counts.get(key, {}).items() if level <= depth}
        counts[depth] = counts.get(depth, -1) + 1
        self._counts[key] = counts

        def spelled(match: re.Match[str]) -> str:
            level = min(int(match[1]) - 1, depth)
            number = int(_value(levels[level], "start") or 1) + counts.get(level, 0)
            return _numeral(number, _value(levels[level], "numFmt") or "")

        return re.sub(r"%([1-9])", spelled, _value(levels[depth], "lvlText") or "") + " "


def _numeral(number: int, form: str) -> str:
    text = ""
    if form.endswith("Letter") and 0 < number <= 26:
        text = chr(ord("a") + number - 1)
    elif form.endswith("Roman") and 0 < number < 400:
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return (text.upper() if form.startswith("upper") else text) or str(number)


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _value(element: Any, path: str) -> str | None:
    found = element.find("/".join(W + step for step in path.split("/")))
    return None if found is None else str(found.get(W + "val"))
