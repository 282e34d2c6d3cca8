"""Small PDF and Office files, made as programs make them."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import openpyxl
from PIL import Image

from bot.kit import documents


def saved(made) -> bytes:
    made.save(file := BytesIO())
    return file.getvalue()


def pdf(*texts: str, trailer: str = "", catalog: str = "", on_page: str = "", more: tuple[str, ...] = ()) -> bytes:
    """A page for each text. `more` are objects, numbered from 4."""
    first = 4 + len(more)
    kids = " ".join(f"{first + 2 * n} 0 R" for n in range(len(texts)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        f"<</Type/Pages/Count {len(texts)}/Kids[{kids}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        *more,
    ]
    for text in texts:
        drawn, fonts = f"BT /F 9 Tf 20 700 Td ({text}) Tj ET", "/Resources<</Font<</F 3 0 R>>>>"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]{fonts}{on_page}/Contents {len(objects) + 2} 0 R>>"
        )
        objects.append(f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream")
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    size = len(objects) + 1
    end = f"trailer\n<</Size {size}/Root 1 0 R{trailer}>>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 {size}\n{table}{end}".encode()


def locked_pdf() -> bytes:
    lock = f"<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>"
    return pdf("hidden", more=(lock,), trailer="/Encrypt 4 0 R/ID[<00><00>]")


def scan() -> bytes:
    Image.new("RGB", (72, 144), "red").save(file := BytesIO(), "PDF")
    return file.getvalue()


def word(text: str) -> bytes:
    (document := docx.Document()).add_paragraph(text)
    return saved(document)


def workbook(**sheets: list[list[object]]) -> bytes:
    (book := openpyxl.Workbook()).remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book)


def zip_bomb() -> bytes:
    with (
        ZipFile(file := BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as member,
    ):
        for _ in range(201):
            member.write(bytes(1 << 20))
    return file.getvalue()


def count_conversions(monkeypatch) -> list[bytes]:
    converted, convert = [], documents.convert

    async def counted(data):
        converted.append(data)
        return await convert(data)

    monkeypatch.setattr(documents, "convert", counted)
    return converted
