import json
import random

from adapters.matrix.rendering import replacing, split, text_content
from bot import Outgoing

PIECES = ("word ", "河", "🌊", "é", "\x01", '"', "<", "&", "*a*", "\n", "\n```\n", "|a|b|\n|-|-|\n", "[a](u)", "\\")


def test_every_part_fits_an_encrypted_edit_and_no_word_is_lost():
    chance = random.Random(1)
    for _ in range(12):
        text = "".join(chance.choices(chance.sample(PIECES, chance.randint(1, 3)), k=chance.randint(1, 9000)))
        parts = split(Outgoing(text=text, markdown=chance.random() < 0.7))
        for part in parts:
            assert len(json.dumps(replacing("$" * 44, text_content(part)))) * 4 / 3 < 63_000
        assert all("".join(part.text for part in parts).count(each) == text.count(each) for each in "w河🌊é<\x01")
