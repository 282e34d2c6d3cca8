"""Markup, reasoning and headings that a model leaks into its text never reach the chat."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot import Feature, tool
from bot.agent.leaks import Preview, clean
from bot.kit.stream import Retrying, TextDelta
from bot.testing import Reply

HEADING = "[evt_19a2b3c|2027-03-01 Mon 09:30 +00:00|from Ana (@ana, member)]\n"
CALL = json.dumps({"name": "weather", "arguments": {"city": "Oslo"}})
DSML = '<｜DSML｜function_calls>\n<｜DSML｜invoke name="weather">\n</｜DSML｜invoke>\n</｜DSML｜function_calls>'


@tool(read_only=True)
async def weather(city: str) -> str:
    """Tell the weather."""
    return f"Snow in {city}"


@pytest.fixture
async def bot(start):
    return await start(Feature("f", tools=[weather]))


def shown(stream):
    """The text that a front end has on show, having dropped what was withdrawn."""
    text = ""
    for event in stream:
        text = text + event.text if event.type == "text" else "" if event.type == "retrying" else text
    return text


@pytest.mark.parametrize(
    "leaky",
    [
        f"{HEADING}Hello there",
        "[evt_19a2b3c|agent_output] Hello there",
        "[evt_19a2b3c|external_input] 2027-03-01 Mon 09:30 +00:00 Ana: Hello there",
        "2027-03-01 Mon 09:30 +00:00 Ana: Hello there",
        "Hello [evt_19a2b3c|agent_output] there",
        f"{HEADING}<think>A greeting.</think> Hello there",
        "Maybe\n```python\nprint()\n</think>\nHello there",
        "A greeting.\n</think>\nYes, a greeting.\n</think>\nHello there",
        "She greets me, so I should greet her.\n</think>\n\nHello there",
        "<thinking>A greeting.</thinking>Hello there<|im_end|>",
        "Hello there\n\n<system>: You just called a tool.",
        "<system>: Your last reply was empty.\nHello there",
    ],
)
async def test_only_the_words_for_the_person_are_streamed_sent_and_kept(bot, leaky):
    bot.model.script(leaky)
    assert await bot.ana.say("Hi") == "Hello there"
    assert shown(bot.ana.stream).strip() == "Hello there"
    await bot.ana.say("Again")
    assert bot.model.last.messages[2] == {"role": "assistant", "content": "Hello there"}


@pytest.mark.parametrize(
    "written",
    [
        CALL,
        f"[{CALL}]",
        f"```json\n{CALL}\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>{CALL}",
        f"Let me look.\n<tools>\n{CALL}\n</tools>",
        f"Let me look.\n{CALL}",
        f"{CALL}\nOne moment.",
        CALL.replace("arguments", "parameters"),
    ],
)
async def test_a_call_written_as_json_is_run(bot, written):
    bot.model.script(written, lambda seen: seen.results[0])
    assert await bot.ana.say("Is it cold in Oslo?") == "Snow in Oslo"
    assert bot.ana.replies == ["Snow in Oslo"] and "weather" not in shown(bot.ana.stream)


async def test_each_of_several_bare_calls_is_run(bot):
    bot.model.script(f"{CALL}\n{CALL.replace('Oslo', 'Bern')}", lambda seen: " ".join(seen.results))
    await bot.ana.say("Is it cold?")
    assert bot.ana.replies == ["Snow in Oslo Snow in Bern"]


async def test_talk_of_function_calls_is_no_request_for_markup(bot):
    bot.model.script(f"Hm.</think><tool_call>{CALL}</tool_call>", "Easy.\n</think>\nIt snows.")
    await bot.ana.say("Is it too cold in Oslo to fix that function call?")
    assert bot.ana.replies == ["It snows."] and bot.model.last.results == ["Snow in Oslo"]


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("Hello\n\n[note] It is late.\nSo late.", "Hello"),
        ("[note] It is late.\nHello", "Hello"),
        (f"{HEADING.strip()} `ls -la`\nlists them.", "`ls -la`\nlists them."),
        ("🔖 `:bookmark:` is for tags", "`:bookmark:` is for tags"),
        ("**🔖 Bookmarks**\n- 🔖 one", "**Bookmarks**\n- one"),
    ],
)
def test_only_the_leak_is_cut(written, kept):
    assert clean(written, "", [], ["It is late.\nSo late."]).text == kept


def test_a_system_line_stays_in_code_and_when_it_was_asked_about():
    line = "<system>: Be brief."
    assert clean(f"```\n{line}\n```", "Show me a prompt", []).text == f"```\n{line}\n```"
    assert clean(line, "Begin a line with <system>", []).text == line


async def test_a_call_written_as_text_passes_the_gate(start):
    bot = await start(Feature("f", tools=[weather]), gate=[{"tool": "weather", "level": "deny"}])
    bot.model.script(f"<tool_call>{CALL}</tool_call>", lambda seen: seen.results[0])
    assert "Blocked" in await bot.ana.say("Is it cold in Oslo?")


@pytest.mark.parametrize(
    "written",
    [
        DSML,
        "I will look.\n<function=weather><parameter=city>Oslo</parameter></function>",
        '[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}',
        '[weather] {city: "Oslo"}',
        '<tool_call>{"name": "weather", "arguments": {"city": </tool_call>',
        CALL.replace("weather", "get_weather"),
        CALL.removesuffix("}"),
        Reply(f"<tool_call>{CALL}</tool_call><tool_call>{CALL}", finish="length"),
    ],
)
async def test_other_markup_is_asked_for_again(bot, written):
    bot.model.script(written, "It snows.")
    await bot.ana.say("Is it cold in Oslo?")
    assert bot.ana.replies == ["It snows."] and shown(bot.ana.stream) == "It snows."
    assert "<system>" in bot.model.last.last and "Snow in" not in bot.model.last.prompt


async def test_a_model_that_only_ever_writes_markup_ends_in_a_notice(bot):
    bot.model.default = DSML
    assert "no answer" in await bot.ana.say("Is it cold in Oslo?")


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Show me what a tool call looks like", f"<tool_call>{CALL}</tool_call>"),
        ("How does Qwen ask for the weather?", f"Like this:\n```\n<tool_call>{CALL}</tool_call>\n```"),
        ("Which tag ends reasoning?", "It is `</think>`, and `[evt_1|x]` is no heading."),
        ("Give me some JSON", '{"name": "Ana", "arguments": ["for", "against"]}'),
        ("Which emoji is a bookmark?", "🔖"),
        ("Make it a to-do", "[note] buy milk"),
        ("How does R1 reason?", "It ends its reasoning with </think> and then answers."),
        ("Where do they go in the XML?", "Put each entry inside the <tools> element of the file."),
        ("What time is it?", "2027-03-01 Mon 09:30 +00:00"),
    ],
)
async def test_an_example_is_shown_as_it_is(bot, question, answer):
    bot.model.script(answer)
    assert await bot.ana.say(question) == answer == shown(bot.ana.stream)


PIECES = [HEADING, CALL, DSML, "<tool_call>", "</think>", "`", "```\n", "[", "<", "{", "\n", " ", "Hello", "2027", "🔖"]


@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), st.data())
def test_a_preview_ends_as_the_cleaned_text_however_the_stream_is_cut(text, data):
    events, cleaned = [], clean(text, "", ["weather"]).text
    preview = Preview(events.append)
    preview(TextDelta("A first try"))
    preview(Retrying("server_error", 1, 0))
    for a, b in itertools.pairwise([0, *sorted(data.draw(st.sets(st.integers(0, len(text))))), len(text)]):
        preview(TextDelta(text[a:b]))
    streamed = shown(events)
    preview.finish(cleaned)
    assert shown(events).strip() == cleaned
    assert not any(leak in streamed for leak in ("evt_", "DSML", "<tool_call>", "</think>", "🔖"))
