import pytest

from adapters.telegram.rendering import split, without_formatting
from bot import Outgoing, Sender


@pytest.mark.parametrize("markdown", [False, True])
def test_a_mention_is_an_entity_over_the_name(markdown):
    bo = Sender(address="telegram:52", name="Bo")
    [part] = split(Outgoing(text=f"🔔 Book it, {bo.mention}", mentions=(bo,), markdown=markdown))
    assert part.text == "🔔 Book it, Bo"
    assert [(each.offset, each.length, each.url) for each in part.entities] == [(12, 2, "tg://user?id=52")]
    assert [plain.text for plain in without_formatting(part)] == [part.text]


def test_someone_known_only_by_username_is_left_for_telegram_to_find():
    bo = Sender(address="", username="bo_b")
    [part] = split(Outgoing(text=f"{bo.mention}: stand-up", mentions=(bo,)))
    assert (part.text, list(part.entities)) == ("@bo_b: stand-up", [])
