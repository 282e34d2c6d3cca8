"""A program that saves a PDF's pages as images. Run as `pdf_pages.py PDF FOLDER`.

It is a process of its own, so that no PDF can crash or stall the bot.
"""

import sys
from pathlib import Path

DPI = 150
MAX_PAGES = 50
MAX_SIDE_PIXELS = 4000


def main(file: str, folder: str) -> None:
    import pypdfium2  # type: ignore[import-untyped]

    try:
        document = pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        sys.exit(str(error))
    for index in range(min(len(document), MAX_PAGES)):
        page = document[index]
        scale = min(DPI / 72, MAX_SIDE_PIXELS / max(page.get_size()))
        page.render(scale=scale).to_pil().save(Path(folder) / f"page_{index + 1:03}.png")
    if len(document) > MAX_PAGES:
        print(f"Only the first {MAX_PAGES} of the PDF's {len(document)} pages were read.")


if __name__ == "__main__":
    main(*sys.argv[1:])
