import random
import re

import pytest

from adapters.telegram.rendering import render, split
from bot.core.chat import Button, Outgoing
from tests.support.telegram import units


def test_markdown_becomes_entities_and_other_text_stays_literal():
    [part] = render("🎉 **bold** and `List<T>` <https://a.example>", markdown=True)
    assert part.text == "🎉 bold and List<T> https://a.example"
    assert [(e.type, e.offset) for e in part.entities] == [("bold", 3), ("code", 12), ("text_link", 20)]
    assert [(p.text, p.entities) for p in render("**bold**", markdown=False)] == [("**bold**", [])]


@pytest.mark.parametrize(
    "text",
    [
        "Use <b> for bold, and List<T>.",
        "<div>\nblock\n</div>",
        "<!-- a comment -->",
        "if a || b || c",
        "cd $HOME/$USER for $5 or $10",
        "2*3*4 and snake_case_name & 2 < 3",
        "[1]: https://a.example",
        "```\n```",
        "| a |\n|---|\n| [link](https://a.example) |",
        "\ufdd0 <b>",
    ],
)
def test_text_that_the_converter_would_swallow_stays_visible(text):
    assert [part.text for part in render(text, markdown=True)] == [text]


def test_code_is_untouched():
    code = r"x = re.compile('\(\alpha\)') || <T> $HOME 2**8 \<"
    [part] = render(f"```python\n{code}\n```", markdown=True)
    assert (part.text, part.entities[0].language) == (code, "python")


def test_buttons_go_last_and_the_reply_first():
    buttons = ((Button(label="Yes", command="/approve"),),)
    first, last = split(Outgoing(text="a" * 4097, buttons=buttons, reply_to="7"))
    assert (first.reply_to, first.buttons, last.reply_to, last.buttons) == (7, (), None, buttons)
    assert split(Outgoing(text=" \n")) == []
    assert split(Outgoing(text="", buttons=buttons))[0].buttons == buttons


def test_many_links_are_spread_over_messages():
    parts = render("\n".join(f"[n](https://a.example/{n})" for n in range(350)), markdown=True)
    assert all(len(part.entities) <= 100 for part in parts)
    assert len({entity.url for part in parts for entity in part.entities}) == 350


@pytest.mark.parametrize("seed", range(30))
def test_any_reply_becomes_valid_messages_with_nothing_lost_or_repeated(seed):
    rng = random.Random(seed)
    shapes = ["{} ", "**{}** ", "`{}` ", "<{}>", "\n- {}", "\n\n# {}\n", "\n> {}", "🎉{}", "{}" + " " * 50, "||{}"]
    shapes = rng.sample([*shapes, "\n```\n;{}\n", "_{}", "{}" + "汉" * 90, "\n| {} | b |\n|-|-|\n"], 5)
    source = "".join(rng.choice(shapes).format(f"w{n}x") for n in range(rng.randrange(1, 1500)))
    parts = render(source, markdown=True)
    for part in parts:
        assert part.text.strip() and units(part.text) <= 4096 and len(part.entities) <= 100
        assert all(0 <= e.offset < e.offset + e.length <= units(part.text) for e in part.entities)
    marks = re.compile(r"w\d+x|🎉|汉")
    assert marks.findall("".join(part.text for part in parts)) == marks.findall(source)
