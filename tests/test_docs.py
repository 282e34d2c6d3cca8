"""The manual's references say what the code does, and its links lead somewhere."""

import re
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from bot.llm.presets import PRESETS
from tests import reference
from tests.reference import code_in, declared_keys

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
MARKDOWN = MarkdownIt().enable("table")


def parse(page):
    return MARKDOWN.parse((ROOT / page).read_text(encoding="utf-8"))


def rows(page, heading):
    """Each row of the tables whose first heading starts so, as that heading and the row's cells."""
    header, cells = [], []
    for before, token in pairwise(parse(page)):
        if token.type == "tr_open":
            cells = []
        elif before.type in ("th_open", "td_open"):
            cells.append(token.content)
        elif token.type == "thead_close":
            header = cells
        elif (before.type, token.type) == ("td_close", "tr_close") and header[0].startswith(heading):
            yield header[0], cells


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_generated_reference_is_current(page):
    text = (reference.DOCS / page).read_text(encoding="utf-8")
    assert text == reference.PAGES[page](text), "Run `python -m tests.reference`."


def test_the_configuration_reference_explains_each_key_once():
    documented = [
        ".".join([*code_in(heading), *code_in(key)])
        for heading, (key, _, meaning) in rows("docs/configuration.md", "Key")
        if meaning
    ]
    assert sorted(documented) == sorted(declared_keys())


def test_generating_mends_a_wrong_default_a_missing_key_and_a_key_that_is_gone():
    text = (reference.DOCS / "configuration.md").read_text(encoding="utf-8")
    stale = text.replace("| `port` | `8765` |", "| `port` | `80` |").replace("| `access.burst` |", "| `access.gone` |")
    mended = reference.configuration_page(stale)
    assert "| `port` | `8765` |" in mended and "| `access.burst` | `15` | |" in mended and "access.gone" not in mended


def test_the_models_page_has_each_preset_in_order():
    documented = [
        [None if cell == "None" else cell.strip("`") for cell in row] for _, row in rows("docs/models.md", "`provider`")
    ]
    assert documented == [
        [name, each.key_variable, each.default_model, each.endpoint] for name, each in PRESETS.items()
    ]


def links(page):
    for block in parse(page):
        for token in block.children or ():
            if target := token.attrGet("href") or token.attrGet("src"):
                yield urlsplit(target)


def anchors(page):
    """As GitHub makes them."""
    for opening, heading in pairwise(parse(page)):
        if opening.type == "heading_open":
            text = "".join(token.content for token in heading.children)
            yield re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")


def leads_somewhere(page, link):
    target = page.parent / unquote(link.path) if link.path else page
    return target.exists() and (not link.fragment or unquote(link.fragment) in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert [link.geturl() for link in links(page) if not link.scheme and not leads_somewhere(page, link)] == []
