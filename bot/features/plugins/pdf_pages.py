"""A program that saves a PDF's pages as images. Run as `pdf_pages.py PDF FOLDER [MODE FIRST]`.

With one of vision's modes it starts at page FIRST, and saves as text each page that no model need look at.
It is a process of its own, so that no PDF can crash or stall the bot.
"""

import sys
from pathlib import Path

DPI = 150
MAX_PAGES = 50
MAX_SIDE_PIXELS = 4000


def main(file: str, folder: str, mode: str = "", first: str = "1") -> None:
    from bot.kit.document_readers import Unreadable, pdf

    try:
        document = pdf.opened(Path(file))
    except Unreadable as error:
        sys.exit(str(error))
    if int(first) > len(document):
        sys.exit(f"The PDF has only {len(document)} pages.")
    last = min(len(document), int(first) - 1 + MAX_PAGES)
    for number in range(int(first), last + 1):
        page, target = document[number - 1], Path(folder) / f"page_{number:03}.png"
        if mode and not (read := pdf.read(page, number)).is_scan and (mode == "ocr" or not pdf.has_pictures(page)):
            target.with_suffix(".txt").write_text(read.text, "utf-8", "replace")
        else:
            page.render(scale=min(DPI / 72, MAX_SIDE_PIXELS / max(page.get_size()))).to_pil().save(target)
    if last < len(document) and mode:
        print(f"Pages {first} to {last} of {len(document)} were read. Go on with page={last + 1}.")
    elif last < len(document):
        print(f"Only the first {MAX_PAGES} of the PDF's {len(document)} pages were read.")


if __name__ == "__main__":
    main(*sys.argv[1:])
