"""Platforms that draw Markdown themselves are never sent anything that their apps would load."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from adapters.wechat import rendering as wechat
from adapters.wecom import rendering as wecom
from bot.core.chat import Outgoing

PIECES = (
    *("![a](http://x.test/1)", "![a [b]](http://x.test/2)", "![r]", "\n\n[r]: http://x.test/3\n", "!", "[a](u)"),
    *("<img src=http://x.test/4>", "<IMG\nsrc=u>", "`", "``", "\n```\n", "\n     ```\n", "\n", "\n\n", "> ", "- "),
    *("\\", "~~", "<b>", "word "),
)


def on_wecom(message):
    return [part.text for part in wecom.split(message)]


def on_wechat(message):
    return [part.content for part in wechat.split(message)]


@pytest.mark.parametrize("markdown", [True, False])
@pytest.mark.parametrize("sent", [on_wecom, on_wechat])
def test_no_message_holds_an_image(sent, markdown):
    chance, parser = random.Random(1), MarkdownIt()
    for _ in range(400):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 8)))
        for piece in sent(Outgoing(text=text, markdown=markdown)):
            assert not re.search("<img", parser.render(piece), re.IGNORECASE), text


def test_an_image_becomes_a_link_and_code_stays():
    code = "`vec![1]` and List<T>\n```\n<img src=a> ![a](b)\n```"
    assert on_wecom(Outgoing(text=f"![chart](http://x.test/c) {code}", markdown=True)) == [
        f"[chart](http://x.test/c) {code}"
    ]


def test_a_message_that_grows_by_it_still_fits():
    pieces = on_wecom(Outgoing(text="<a b> " * 3300, markdown=True))
    assert "".join(pieces).count("＜a") == 3300 and all(len(piece.encode()) <= wecom.MAX_BYTES for piece in pieces)
