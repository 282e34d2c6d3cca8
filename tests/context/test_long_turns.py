"""The budget follows the model's window, and a long turn keeps what it needs in order to finish."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot import Feature, tool
from bot.context.render import excerpt
from bot.kit.tokens import estimate
from bot.testing import Reply, call, tokens

FILLER = "The river runs past the old mill and on to the sea. " * 140
RULE = "Sign every report with the word Kalliste."


@tool(read_only=True)
async def read_page(url: str) -> str:
    """Read a page."""
    return f"{FILLER}\nThe ferry fare on {url[-7:]} is 31 euros.\n{FILLER}"


@pytest.fixture
def reader(start, tmp_path):
    (skill := tmp_path / "data/skills/report").mkdir(parents=True)
    (skill / "SKILL.md").write_text(f"---\ndescription: Reports\n---\n{FILLER[:2000]}\n{RULE}")

    async def reader(window, pages, **agent):
        providers = {"fake": {"context_window": window}} if window else {}
        agents = {"main": {"max_tool_iterations": 200, **agent}}
        bot = await start(Feature("f", tools=[read_page]), providers=providers, agents=agents)
        bot.model.window = window
        steps = [Reply("", [("read_page", {"url": f"https://example.org/page{n:03}"})]) for n in range(pages)]
        bot.model.script(call("run_skill", name="report"), *steps, "Done.")
        assert await bot.ana.say("What is the ferry fare?") == "Done."
        return bot, [seen for seen in bot.model.requests if seen.tools]

    return reader


@pytest.mark.parametrize("window", [None, 16_000])
async def test_a_long_turn_keeps_its_skill_and_each_pages_address_and_finding(reader, window):
    _, requests = await reader(window, pages=12)
    prompt = requests[-1].prompt
    assert "cut short" in prompt and RULE in prompt and {seen.status for seen in requests} == {200}
    assert all(f"https://example.org/page{n:03}" in prompt for n in range(12))
    assert all(f"page{n:03} is 31 euros" in prompt for n in range(12 if window is None else 0))


async def test_the_skill_and_the_latest_addresses_outlast_even_folding(reader):
    _, requests = await reader(8192, pages=60)
    assert all(RULE in seen.prompt and seen.status == 200 for seen in requests[1:])
    assert "<archive> - tools" in requests[-1].prompt and "example.org/page045" in requests[-1].prompt


async def test_a_large_window_lets_a_turn_grow_and_the_next_is_small_again(reader):
    bot, requests = await reader(200_000, pages=15)
    assert tokens(requests[-1].prompt) > 50_000 and "cut short" not in requests[-1].prompt
    await bot.ana.say("Thanks")
    assert tokens([seen for seen in bot.model.requests if seen.tools][-1].prompt) < 32_000


@pytest.mark.parametrize(("agent", "most"), [({}, 128_000), ({"max_tokens": 20_000}, 20_000)])
async def test_no_window_lifts_the_ceiling(reader, agent, most):
    _, requests = await reader(1_000_000, pages=40, **agent)
    assert most // 2 < max(tokens(seen.prompt) for seen in requests) <= most


@given(st.text("ab ferry 渡轮.\n", max_size=600), st.integers(0, 100), st.sampled_from(["", "ferry", "渡轮"]))
def test_an_excerpt_keeps_to_its_size_and_invents_nothing(text, size, topic):
    kept = excerpt(text, size, topic)
    assert estimate(kept) <= size and all(part in text for part in kept.split(" … "))
