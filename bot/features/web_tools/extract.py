"""A program: HTML on standard input, its readable text on standard output. Its argument is the URL.

It is a process of its own because a page can keep a parser busy for minutes, and a thread cannot be stopped.
"""

import sys


def main(url: str) -> None:
    import trafilatura

    html = sys.stdin.buffer.read().decode()
    text = trafilatura.extract(html, url, output_format="markdown", include_links=True, favor_recall=True)
    sys.stdout.buffer.write((text or "").encode(errors="replace"))


if __name__ == "__main__":
    main(*sys.argv[1:])
