"""Regular expressions, run by `matcher` in a process of their own."""

import json
import signal
import stat
import sys
from typing import Any

from bot import Json, ToolError
from bot.features.workspace import matcher
from bot.features.workspace.folder import PYTHON_FOLDERS, Workspace
from bot.kit import processes

SECONDS: float = 5
MAX_PATTERN = 2000


def grep(workspace: Workspace, path: str, options: Json) -> tuple[str, dict[str, set[int]], list[str]]:
    """The text to show, the numbers of the lines that it holds of each file, and the documents still to be read."""
    workspace.create()
    folders = workspace.parts(path)
    name = "" if stat.S_ISDIR(workspace.stat(path).st_mode) else folders.pop()
    with workspace.folder("/".join(folders)) as folder:
        where = {"folder": folder, "name": name, "prefix": "".join(f"{part}/" for part in folders)}
        text, held, unread = _run(
            {"job": "grep", "skipped": () if folders else PYTHON_FOLDERS} | where | options, folder
        )
    return text, {path: set(numbers) for path, numbers in held.items()}, unread


def replace(pattern: str, replacement: str, text: str) -> tuple[str, int]:
    text, count = _run({"job": "replace", "pattern": pattern, "replacement": replacement, "text": text})
    return text, count


def _run(request: Json, *descriptors: int) -> Any:
    if len(request["pattern"]) > MAX_PATTERN:
        raise ToolError(f"A pattern may have {MAX_PATTERN:,} characters. Shorten it.")
    done = processes.run_blocking(
        [sys.executable, "-P", "-X", "utf8", matcher.__file__],
        seconds=None,  # it has a timer of its own
        stdin=json.dumps(request | {"seconds": SECONDS}).encode(),
        output=processes.Output(matcher.MAX_MEMORY),
        pass_fds=descriptors,
    )
    if done.code == -signal.SIGALRM:
        raise ToolError(
            f"The search was stopped after {SECONDS:g} s. Avoid nested repeats such as (a+)+, or search fewer files."
        )
    if done.failure:
        raise ToolError(f"The search failed with status {done.code}. Try a simpler pattern or fewer files.")
    reply = json.loads(done.stdout)
    if "error" in reply:
        raise ToolError(reply["error"])
    return reply["result"]
