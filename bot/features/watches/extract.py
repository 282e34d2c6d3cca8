"""A program: a page or a feed on standard input, and on standard output its text or its entries, as JSON.

Its arguments are the media type, the charset and the URL. It is a process of its own because a page can keep a parser
busy for minutes, and a thread cannot be stopped. It keeps more than `web_fetch` does, which looks for an article and so
may drop a price.
"""

import json
import re
import resource
import sys
from contextlib import suppress
from io import BytesIO
from itertools import islice
from typing import Any

MAX_MEMORY = 1 << 30
MAX_LABELLED = 400
"""A block that only its wording or a vague name marks as noise is kept if it has more characters than this."""

_UNSEEN = {"head", "script", "style", "noscript", "template", "svg", "iframe", "nav"}
_MARGINS = {"aside", "footer", "complementary", "contentinfo", "sidebar"}
_NOISE_ROLES = {"navigation", "timer", "marquee"}
_ADVERTS = re.compile(r"ads?|advert\w*|adsbygoogle|ad(?:slot|unit|box|banner)|sponsor(?:s|ed)?|taboola|outbrain")
_WIDGETS = {"clock", "countdown", "cookie", "cookies", "consent", "promoted", "trending"}
_GOODS = {"price", "stock", "availability", "buy", "buybox"}
_LABEL = re.compile(
    r"(?:ad|advert|advertisement|sponsored|promoted|anzeige|广告|推广|赞助)(?:\s*[:：|·–—]|$)|sponsored by "
)
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "dd", "details", "div", "dl", "dt", "figcaption", "footer"),
    *("form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li", "main", "ol", "option", "p", "pre", "section"),
    *("summary", "table", "tr", "ul"),
}


def read(body: bytes, media_type: str, charset: str, url: str) -> dict[str, Any]:
    """`entries` for a feed, and `text` for a page."""
    start = body[:2000].lower()
    is_html = b"<html" in start or b"<!doctype html" in start
    if not is_html and (entries := _entries(body, charset, url)) is not None:
        return {"entries": entries}
    if is_html or "html" in media_type:
        return {"text": _page_text(body, charset)}
    return {"text": re.sub(r">\s*<(?!/)", ">\n<", _decoded(body, charset) or body.decode(errors="replace"))}


def _entries(body: bytes, charset: str, url: str) -> dict[str, str] | None:
    """A feed's entries, each by what identifies it. None if it is no feed."""
    import feedparser  # type: ignore[import-untyped]

    media_type = f"application/xml; charset={charset}" if charset else "application/xml"
    # In a stream, because feedparser would open bytes that spell a file's name.
    feed = feedparser.parse(BytesIO(body), response_headers={"content-type": media_type, "content-location": url})
    if not feed.get("version"):
        return None
    entries = {}
    for entry in feed.entries:
        title, link = entry.get("title", "")[:200], entry.get("link", "")[:500]
        summary = " ".join(_page_text(entry.get("summary", "").encode(errors="replace"), "utf-8").split())[:300]
        name = entry.get("id") or f"{link.partition('?')[0]} {title or summary}"  # a query may hold a tracker
        entries[name] = "+ " + " · ".join(filter(None, (title, link, summary)))
    return entries


def _decoded(body: bytes, charset: str) -> str | None:
    with suppress(LookupError, ValueError):
        return body.decode(charset, "replace") if charset else body.decode("utf-8-sig")
    return None


def _page_text(body: bytes, charset: str) -> str:
    """What a reader would see, a block or a table's row to a line, without menus, margins and adverts."""
    from lxml import etree, html  # type: ignore[import-untyped]

    text = _decoded(body, charset)
    parser = html.HTMLParser(encoding="utf-8" if text else None, remove_comments=True, remove_pis=True)
    try:
        root = html.document_fromstring(text.encode(errors="replace") if text else body, parser)
    except etree.ParserError:  # it is empty
        return ""
    for element in [each for each in root.iterdescendants() if each.tag in _UNSEEN]:
        element.drop_tree()
    whole = len(root.text_content())
    for element in [each for each in root.iterdescendants() if _is_noise(each, whole)]:
        element.drop_tree()
    for element in root.iter():
        if element.tag != "pre":
            element.text = re.sub(r"\s+", " ", element.text or "")
        gap = "\n" if element.tag in _BLOCKS else " " if element.tag in ("td", "th", "button") else ""
        element.text = gap + (element.text or "")
        element.tail = gap + re.sub(r"\s+", " ", element.tail or "")
    return str(root.text_content())


def _is_noise(element: Any, whole: int) -> bool:
    """Whether it is hidden, an advert, a widget or a margin. `whole` is the length of the page's text."""
    if element.tag in ("body", "main"):
        return False
    if element.get("hidden") is not None or re.search(r"display:\s*none", element.get("style", "")):
        return True
    names = _names(element)
    if element.get("role") in _NOISE_ROLES:
        return True
    if _is_advert(element):
        return not _is_content(element, whole) and not _is_listed(element)
    if names & _MARGINS or element.tag in _MARGINS:
        return not _is_content(element, whole) and not _has_goods(element)
    if element.tag not in _BLOCKS and not names & _WIDGETS:
        return False
    parts = [part.strip().lower() for part in element.itertext() if part.strip()]
    if not parts or sum(map(len, parts)) > MAX_LABELLED or element.xpath(".//h1 | .//main | .//article"):
        return False
    if names & _WIDGETS:
        return True
    if not (label := _LABEL.match(parts[0])) or _is_content(element, whole, 0):
        return False
    # A label marks its own block, and one around it only if it stands alone and little follows it.
    if not any(each.tag in _BLOCKS for each in element.iterdescendants()):
        return True
    return label.end() == len(parts[0]) and len(parts) <= 4 and element.tag in ("div", "li") and not _has_goods(element)


def _has_goods(element: Any) -> bool:
    return any(_names(each) & _GOODS for each in element.iter())


def _is_listed(element: Any) -> bool:
    """Whether it is, or is in, one of a row of its like. On a site of small ads, those are the entries."""
    for each in (element, *element.iterancestors()):
        neighbours = (*islice(each.itersiblings(), 4), *islice(each.itersiblings(preceding=True), 4))
        if _is_advert(each) and sum(other.get("class") == each.get("class") for other in neighbours) >= 4:
            return bool(each.get("class"))
    return False


def _is_advert(element: Any) -> bool:
    return any(map(_ADVERTS.fullmatch, _names(element))) or any(name.startswith("data-ad-") for name in element.attrib)


def _is_content(element: Any, whole: int, least: int = MAX_LABELLED) -> bool:
    """Whether it holds the page's substance, whatever its name: a wrapper may be called `with-sidebar` or `has-ads`."""
    length = len(element.text_content())
    return bool(element.xpath(".//h1 | .//main")) or length == whole or length > max(whole * 0.8, least)


def _names(element: Any) -> set[str]:
    written = " ".join(element.get(name, "") for name in ("class", "id", "role", "rel", "itemprop", "aria-label"))
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", written).lower()))


def main(media_type: str, charset: str, url: str) -> None:
    if sys.platform == "linux":
        with suppress(ValueError):  # the bot's own limit is lower
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    json.dump(read(sys.stdin.buffer.read(), media_type, charset, url), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
