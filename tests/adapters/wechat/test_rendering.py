import random
import re

import pytest

from adapters.wechat.rendering import split
from bot.core.chat import Button, Outgoing


def shown(text, **fields):
    return [part.content for part in split(Outgoing(text=text, **fields))]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("## Plan\n**重要** and *this*, 2*3*4, a_b_c", "## Plan\n**重要** and *this*, 2*3*4, a_b_c"),
        ("##### 小\n*斜体* _斜体_ ~~old~~", "小\n斜体 斜体 old"),
        (
            "![map](https://example.com/m.png) <https://example.com>",
            "map https://example.com/m.png https://example.com",
        ),
        ("a < b, `c < d`\n```\ne < ~~f~~\n```\n<", "a ＜ b, `c < d`\n```\ne < ~~f~~\n```\n＜"),
    ],
)
def test_only_what_wechat_shows_is_kept(source, expected):
    assert shown(source, markdown=True) == [expected]


def test_buttons_show_their_commands_unless_the_text_does():
    buttons = [[Button(label="Yes", command="/approve 1"), Button(label="No", command="/deny 1")]]
    assert shown("/approve 1 批准，/deny 1拒绝", buttons=buttons) == ["/approve 1 批准，/deny 1拒绝"]
    assert shown("/approve 1, /deny 12", buttons=buttons) == ["/approve 1, /deny 12\n\nNo: /deny 1"]


@pytest.mark.parametrize("seed", range(40))
def test_splitting_loses_nothing_fits_and_keeps_fences_whole(seed):
    rng = random.Random(seed)
    words = ["word ", "河水。", "😀", "x", "\n", "\n```\n"]
    source = "".join(rng.choice(words) * rng.choice([1, 1, 2, 40, 901]) for _ in range(30)) + "\n"
    source += "```\n" * (source.count("```") % 2)
    parts = shown(source, markdown=True)
    assert re.sub(r"[\s`]", "", "".join(parts)) == re.sub(r"[\s`]", "", source)
    assert all(len(part.encode("utf-16-le")) <= 2 * 1850 and part.count("```") % 2 == 0 for part in parts)
