"""Reads a workbook's sheets as tables. Numbers are as their cells show them, and dates in ISO form."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from io import BytesIO
from typing import Any

from openpyxl import load_workbook  # type: ignore[import-untyped]

from bot.kit.document_readers import Page, table_row

_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^-\]]*)[^\]]*\]|\[[^\]]*\]|[_*].|(?P<plain>.)'
)
_DIGITS = re.compile(r"(?P<whole>[#0?,]*[#0?])(?:\.(?P<fraction>[#0?]*))?(?P<thousands>,*)")
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


def pages(data: bytes, room: int) -> Iterator[Page]:
    values, formulas = (load_workbook(BytesIO(data), read_only=True, data_only=only) for only in (True, False))
    for number, (sheet, written) in enumerate(zip(values.worksheets, formulas.worksheets, strict=True), 1):
        lines = ["[This sheet is hidden.]"] * (sheet.sheet_state != "visible")
        for line in _rows(sheet, written):
            lines.append(line)
            if (room := room - len(line) - 1) < -1:
                break
        yield Page("Sheet", number, "\n".join(lines), sheet.title)


def _rows(sheet: Any, written: Any) -> Iterator[str]:
    for each in sheet, written:
        each.reset_dimensions()  # some programs state them wrongly
    sources, reached = written.iter_rows(values_only=True), 0
    source: tuple[object, ...] = ()
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [shown(cell.value, cell.number_format or "") for cell in row]
        # A formula that a program wrote has no result until Excel has opened the file.
        if any(cell.value is None and cell.data_type == "n" and cell.number_format for cell in row):
            while reached < number:
                source, reached = next(sources), reached + 1
            cells = [text or (raw if isinstance(raw, str) else "") for text, raw in zip(cells, source, strict=True)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield table_row(cells)


def shown(value: object, form: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, form)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    codes = "".join(token["plain"] or "" for token in _TOKEN.finditer(form)).lower()
    if isinstance(value, datetime):
        day = value.date().isoformat() if "d" in codes or "y" in codes or "h" not in codes else ""
        return f"{day} {shown(value.time(), form) if 'h' in codes else ''}".strip()
    if isinstance(value, time):
        return value.isoformat("seconds" if "s" in codes else "minutes")
    return value.isoformat() if isinstance(value, date) else "" if value is None else str(value)


def _number(value: float, form: str) -> str:
    """Apply the digits, separators, percent sign and currency of a format. Under any other, give the number whole."""
    plain, literals, pattern = f"{value:.15g}", [], ""
    for token in _TOKEN.finditer(form):
        if text := token["quoted"] or token["escaped"] or token["currency"]:
            literals.append(text)
            pattern += chr(0xE000 + len(literals) - 1)  # stands for it, so that its digits are not taken for codes
        pattern += token["plain"] or ""
    sections = pattern.split(";")
    has_own_sign = value < 0 and len(sections) > 1 and any(sign in form.split(";")[1] for sign in "-(")
    section = sections[has_own_sign]
    digits = _DIGITS.search(section)
    if not digits or re.search(r"[#0?Ee/]", section[digits.end() :]) or re.search(r"\[[<>=]", form):
        return plain
    fraction, scale = digits["fraction"] or "", 2 * section.count("%") - 3 * len(digits["thousands"])
    rounded = _EXACT.quantize(abs(Decimal(plain)).scaleb(scale), Decimal(1).scaleb(-len(fraction)))
    whole, _, rest = format(rounded, ",f" if "," in digits["whole"] else "f").partition(".")
    rest = rest.rstrip("0").ljust(fraction.count("0"), "0")
    text = whole.zfill(digits["whole"].count("0")) + (f".{rest}" if rest else "")
    text = "-" * (value < 0 and not has_own_sign) + section[: digits.start()] + text + section[digits.end() :]
    return text.translate({0xE000 + place: literal for place, literal in enumerate(literals)}).strip()
