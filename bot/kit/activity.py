"""One line that says what a long turn is doing, for a preview."""

import json
import re
from contextlib import suppress
from urllib.parse import urlsplit

from bot.core.words import Language, Words
from bot.kit.secrets import redact
from bot.kit.stream import StreamEvent, ToolDispatch, ToolProgress
from bot.kit.text import clip, well_formed

WORKING = Words("⏳ Working, step {step}: `{what}`", "⏳ 正在处理，第 {step} 步：`{what}`")
_LONGEST = 100
_LONGEST_ARGUMENTS = 10_000


class Activity:
    """Follows one turn's events. Any argument may hold a secret, so it shows only the host of a `url`."""

    def __init__(self) -> None:
        self._steps, self._names, self._what = 0, dict[str, str](), ""

    def observe(self, event: StreamEvent) -> None:
        if isinstance(event, ToolDispatch):
            self._steps += 1
            self._names[event.id] = event.name
            self._what = f"{event.name} {_host(event.arguments)}"
        elif isinstance(event, ToolProgress) and event.id in self._names:
            self._what = f"{self._names[event.id]} › {event.text}"

    def line(self, language: Language) -> str:
        """The latest call, in Markdown. Empty before the first."""
        what = " ".join(redact(well_formed(self._what)).replace("`", "'").split())
        return WORKING(language, step=self._steps, what=clip(what, _LONGEST)) if what else ""


def _host(arguments: str) -> str:
    with suppress(ValueError, RecursionError):
        match json.loads(arguments) if len(arguments) <= _LONGEST_ARGUMENTS else None:
            case {"url": str(url)}:
                host = urlsplit(redact(url)).hostname or ""  # masked first: a host is given in lower case
                return host if re.fullmatch(r"[\w.:-]+", host) else ""
    return ""
