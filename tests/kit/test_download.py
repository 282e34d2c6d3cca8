import pytest

from bot.kit.http import read_capped


@pytest.mark.parametrize(
    ("limit", "expected", "unread"),
    [
        (7, (b"abcdef", False), []),
        (6, (b"abcdef", False), []),
        (4, (b"abcd", True), []),
        (1, (b"a", True), [b"cd", b"ef"]),
    ],
)
async def test_it_reads_no_further_than_it_must(limit, expected, unread):
    waiting = [b"ab", b"cd", b"ef"]

    async def chunks():
        while waiting:
            yield waiting.pop(0)

    assert await read_capped(chunks(), limit) == expected
    assert waiting == unread
