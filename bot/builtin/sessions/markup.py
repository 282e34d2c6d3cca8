"""Turns a message into a tree of harmless elements, which the page builds without parsing any HTML."""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.tree import SyntaxTreeNode

from bot.builtin.sessions.timeline import KEY

Node = str | tuple[str, dict[str, str | int | bool], list["Node"]]
"""Text, or an element's name, attributes and children. `key` and `task` are names of our own."""
Links = Mapping[str, int]

_SAFE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_LETTER = r"""[^\s<>()"`\u3000-\u303f\uff00-\uff65“”‘’]"""
_ADDRESS = rf"https?://(?:{_LETTER}|\({_LETTER}{{0,200}}\)){{1,2000}}(?<![.,;:!?'*_\]])"
_IN_TEXT = re.compile(rf"{KEY.pattern}|({_ADDRESS})")
_TASK = re.compile(r"\[([ xX])\] ")
_CJK = re.compile(r"[\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef]")
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)


def tree(text: str, is_markdown: bool, links: Links) -> list[Node]:
    """HTML stays text, an image becomes a link to it, and only the keys in `links` become keys."""
    if is_markdown:
        try:
            return _children(SyntaxTreeNode(_parser().parse(text)), links)
        except RecursionError:  # emphasis may be nested to any depth
            pass
    return [("p", {}, list(_linked(text, links)))] if text else []


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
    parser.inline.ruler.at("emphasis", _emphasis)
    return parser


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Read emphasis, also where Chinese puts punctuation on one side of the stars and a letter on the other."""
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[max(start - 1, 0) : start], state.src[state.pos : state.pos + 1]
    if state.src[start] == "*" and before.strip() and after.strip() and _CJK.search(before + after):
        for delimiter in state.delimiters[known:]:
            delimiter.open = delimiter.close = True
    return True


def _children(parent: SyntaxTreeNode, links: Links, depth: int = 0) -> list[Node]:
    if depth > 60:
        raise RecursionError
    return [node for child in parent.children for node in _nodes(child, links, depth + 1)]


def _nodes(node: SyntaxTreeNode, links: Links, depth: int) -> list[Node]:
    match node.type:
        case "text":
            kinds = {each.type for each in _ancestors(node)}
            text = _BREAK.sub("\n", node.content) if "table" in kinds else node.content
            return [text] if kinds & {"link", "image"} else list(_linked(text, links))
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "code_inline":
            return [("code", {}, [node.content])]
        case "fence" | "code_block":
            return [("pre", {}, [("code", {}, [node.content.removesuffix("\n")])])]
        case "link" | "image":
            target = str(node.attrs.get("href") or node.attrs.get("src") or "")
            label = _children(node, links, depth) or [target]
            is_nested = any(each.type == "link" for each in _ancestors(node))
            return [("a", {"href": target}, label)] if _SAFE.match(target) and not is_nested else label
        case "inline":
            return _with_checkbox(node, _children(node, links, depth))
        case "heading":
            return [(f"h{min(int(node.tag[1]) + 2, 6)}", {}, _children(node, links, depth))]
        case "ordered_list":
            return [("ol", {"start": int(node.attrs.get("start", 1))}, _children(node, links, depth))]
        case "th" | "td":
            alignment = str(node.attrs.get("style", "")).removeprefix("text-align:")
            return [(node.tag, {"class": alignment} if alignment else {}, _children(node, links, depth))]
    return [(node.tag, {}, _children(node, links, depth))] if node.tag else [node.content]


def _ancestors(node: SyntaxTreeNode) -> Iterator[SyntaxTreeNode]:
    while node.parent:
        yield (node := node.parent)


def _with_checkbox(inline: SyntaxTreeNode, nodes: list[Node]) -> list[Node]:
    """Make the `[x]` at the start of a list item a checkbox."""
    paragraph = inline.parent
    item = paragraph and paragraph.parent
    if not (item and item.type == "list_item" and item.children[0] is paragraph and nodes):
        return nodes
    if isinstance(first := nodes[0], str) and (box := _TASK.match(first)):
        return [("task", {"checked": box[1] != " "}, []), first[box.end() :], *nodes[1:]]
    return nodes


def _linked(text: str, links: Links) -> Iterator[Node]:
    """The text, with its web addresses and known keys as elements."""
    done = 0
    for match in _IN_TEXT.finditer(text):
        key, address = match.groups()
        if address or key in links:
            yield text[done : match.start()]
            yield ("a", {"href": address}, [address]) if address else ("key", {"conversation": links[key]}, [key])
            done = match.end()
    if text[done:]:
        yield text[done:]
