"""The model's one tool for the profile."""

from typing import Annotated, Literal

from bot import Context, Result, ToolError, Tx, Words, tool
from bot.features.profile.entries import MAX_TEXT_LENGTH, NotKept, name_for, remove_for_good
from bot.features.profile.section import editor_of, line
from bot.features.profile.store import Priority, Scope
from bot.kit.text import clip

MAX_FOUND = 20
REMEMBERED = Words("Remembered: {text}", "已记住：{text}")
FORGOTTEN = Words("Forgot the note {name}.", "已删除记忆 {name}。")
# A small model searches here even for what it has just been shown, and takes an empty result as the last word.
_NO_MATCH = (
    "No saved note matches. Answer from the earlier messages that you were shown, "
    "or else call recall, which searches all that was said."
)
_ASKS_TO_KEEP = r"remember|memori[sz]e|in mind|\bnote\b|forget|from now on|future|\bsave\b|记[住下着一好]|忘|以后"
_SAYS_KEPT = (
    r"I(?:'ll| will) (?:make sure to |be sure to )?(?:remember\b|(?:keep|bear) (?:\w+ )?in mind)"
    r"|I(?:'ve| have) (?:remembered|memori[sz]ed|(?:noted|saved|recorded|made a note) that|forgotten (?:that|your))"
    r"|我?(?:已经?)?记[住下]了|我会记住|我?已经?记[住下]"
)


@tool(level="always", resumable=True, advanced=("priority", "scope"), claims=_SAYS_KEPT, asked_by=_ASKS_TO_KEEP)
async def memory(
    ctx: Context,
    action: Annotated[Literal["remember", "forget", "search"], "What to do"],
    text: Annotated[str, "The fact to remember, as one sentence; or the words to search for"] = "",
    name: Annotated[str, "An existing note's name, to correct or forget that note"] = "",
    priority: Annotated[
        Priority | None,
        "key_fact: a fact (the default); requirement: how they want you to work; secondary: a preference; "
        "central: a lasting trait; cardinal: the one trait that dominates all they do",
    ] = None,
    scope: Annotated[
        Scope | None,
        "global (the default): this person's private chats, or in a group that group alone; "
        "conversation: only this chat or topic; feature: only this agent",
    ] = None,
) -> Result:
    """Remember a fact about the person, or forget one. You keep only what you save here, so call this whenever they
    tell you to remember, note or forget something."""
    if action == "search":
        found = await ctx.host.store.read(_search, ctx, name, text, scope)
        return found if found.text else Result(_NO_MATCH)
    # Other turns are driven by a job's output or a web page, which must not write to every later prompt.
    if ctx.turn is None or not ctx.inputs or ctx.inputs[0].source != "user":
        raise ToolError("Memory can be changed only in answer to a person's message.")
    if action == "forget":
        return await ctx.host.store.write(_forget, ctx, ctx.turn, name, text)
    return await ctx.host.store.write(_remember, ctx, ctx.turn, name, text, priority, scope)


def _search(tx: Tx, ctx: Context, name: str, text: str, scope: Scope | None) -> Result:
    newest = [entry for entry in reversed(editor_of(ctx).readable(tx)) if scope in (None, entry.scope)]
    if named := next((entry for entry in newest if entry.name == name_for(name)), None):
        return Result(line(named, MAX_TEXT_LENGTH), sources=named.sources)
    words = f"{name} {text}".casefold().split()[:MAX_FOUND]
    hits = {entry.name: sum(word in f"{entry.name} {entry.text}".casefold() for word in words) for entry in newest}
    matching = [entry for entry in newest if hits[entry.name] or not words]
    found = sorted(matching, key=lambda entry: -hits[entry.name])[:MAX_FOUND]
    lines = "\n".join(map(line, found))
    return Result(lines, sources=tuple(dict.fromkeys(key for entry in found for key in entry.sources)))


def _forget(tx: Tx, ctx: Context, turn: int, name: str, text: str) -> Result:
    if not (entry := editor_of(ctx).find(tx, name or text)):
        similar = _search(tx, ctx, name, text, None).text or "No note is like it."
        raise ToolError(f"Nothing was forgotten: they have no note of that name. Give one's name:\n{similar}")
    remove_for_good(tx, ctx.conversation, [entry], turn)
    return Result(f"Forgot {entry.name}.", ctx.say(FORGOTTEN, name=entry.name), sources=entry.sources)


def _remember(
    tx: Tx, ctx: Context, turn: int, name: str, text: str, priority: Priority | None, scope: Scope | None
) -> Result:
    sources = [each for each in tx.history(ctx.conversation.id).of_turn(turn) if each.is_persons]
    try:
        entry = editor_of(ctx).remember(tx, name, text, sources, priority, scope)
    except NotKept as why:
        raise ToolError(f"Not remembered: {why}.") from None
    return Result(f"Remembered as {entry.name}.", ctx.say(REMEMBERED, text=clip(" ".join(text.split()), 200)))
