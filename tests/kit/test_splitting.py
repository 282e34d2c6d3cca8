from bot.kit.splitting import fenced, outside_code


def test_inline_code_is_not_rewritten():
    assert outside_code("a `b` c ``d``", str.upper) == "A `b` C ``d``"


def test_a_fence_is_longer_than_any_in_the_text():
    assert fenced("a") == "```\na\n```"
    assert fenced("````") == "`````\n````\n`````"
