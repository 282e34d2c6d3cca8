"""YAML that is read in bounded time and memory.

PyYAML nests until the stack overflows, and ten lines of aliases can stand for billions of values.
"""

from typing import Any

import yaml

from bot.kit.text import well_formed

MAX_DEPTH = 32
MAX_VALUES = 50_000
_CHARACTERS_A_VALUE = 100  # long text counts as several, or aliases could repeat it into gigabytes

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep. Close the brackets, or flatten it"
_TOO_MANY = f"it has more than {MAX_VALUES:,} values, counting those that aliases repeat. Remove some"


class PastLimit(yaml.YAMLError):
    """The YAML is nested too deeply, or has too many values."""

    def __init__(self, why: str, line: int) -> None:
        super().__init__(why)
        self.line = line


class BoundedLoader(yaml.SafeLoader):
    """A safe loader that raises `PastLimit` before it runs out of stack or memory."""

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self.buffer = self.buffer.replace("\xa0", " ")  # as copied from a web page. YAML takes it for a letter
        self._depth = self._values = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if self._depth >= MAX_DEPTH:
            raise PastLimit(_TOO_DEEP, self.line + 1)
        is_alias, before = self.check_event(yaml.AliasEvent), self._values
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            self._values += self._sizes.get(node, MAX_VALUES)  # one that holds itself has no size
        else:
            self._values += 1 + len(node.value) // _CHARACTERS_A_VALUE
            self._sizes[node] = self._values - before
        if self._values > MAX_VALUES:
            raise PastLimit(_TOO_MANY, self.line + 1)
        return node

    def fetch_flow_collection_start(self, token_class: type[yaml.Token]) -> None:
        """Limit open brackets. The scanner runs far ahead of `compose_node`, in time that grows with their square."""
        if self.flow_level >= MAX_DEPTH:
            raise PastLimit(_TOO_DEEP, self.line + 1)
        super().fetch_flow_collection_start(token_class)

    def scan_flow_scalar(self, style: str) -> Any:
        try:
            token = super().scan_flow_scalar(style)
        except (ValueError, OverflowError):
            raise yaml.MarkedYAMLError(problem="\\U names no character", problem_mark=self.get_mark()) from None
        token.value = well_formed(token.value)  # JSON writes an emoji as two \u escapes, which PyYAML does not join
        return token


def load_as_text(text: str) -> object:
    """Load YAML with every scalar left as text, so that `name: 2048` and `title: No` are what they seem."""
    node = yaml.compose(text, BoundedLoader)
    return node and yaml.BaseLoader("").construct_document(node)
