"""Cuts erased words out of the files that the model put them in."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from pydantic import JsonValue

from bot.core.errors import ToolError
from bot.core.events import Event
from bot.core.feature import Erasure
from bot.core.host import Host
from bot.features.workspace import attachments
from bot.features.workspace.folder import Workspace
from bot.features.workspace.quota import MB
from bot.features.workspace.threads import in_thread

MAX_BYTES = 5 * MB


async def cut_from_written(host: Host, erasure: Erasure) -> int:
    """Only files that a call named along with the words: any other has them by chance. Says how many changed."""
    workspace, state = Workspace(host.config, erasure.conversation), host.state("workspace", erasure.conversation.id)
    # A file outlasts the call that wrote it, so when that goes, its key is kept under a hash of the file's path.
    stored = await state.get("written")
    written = {name: key for name, key in stored.items() if isinstance(key, int)} if isinstance(stored, dict) else {}
    gone, cut = _calls(erasure.events), _calls([before for before, _ in erasure.rewritten])
    if not (gone or cut or (written and erasure.words)):
        return 0

    def work(workspace: Workspace) -> tuple[int, dict[str, JsonValue]]:
        repeating = [(key, arguments) for key, arguments in [*gone, *cut] if erasure.cut(arguments, key) != arguments]
        changed, orphans = 0, dict[str, JsonValue]()
        for path, _ in list(workspace.files()):
            if path.startswith(f"{attachments.FOLDER}/"):
                continue
            name, mark = PurePosixPath(path).name, hashlib.blake2s(path.encode(errors="replace")).hexdigest()[:16]
            earlier = [written[mark]] if mark in written else []
            if erasure.words and (keys := [key for key, arguments in repeating if name in arguments] or earlier):
                changed += cut_from_file(workspace, path, partial(erasure.cut, written=min(keys)))
            if keys := [*earlier, *(key for key, arguments in gone if name in arguments)]:
                orphans[mark] = max(keys)
        return changed, orphans

    changed, orphans = await in_thread(work, workspace)
    if orphans != written:
        await state.set("written", orphans or None)
    return changed


def cut_from_file(workspace: Workspace, path: str, cut: Callable[[str], str]) -> bool:
    """Says whether it changed. A file that is missing, very large or not text is left as it is."""
    with suppress(ToolError, UnicodeDecodeError):
        with workspace.open(path) as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) <= MAX_BYTES and (rest := cut(text := data.decode())) != text:
            workspace.write(path, rest.encode(errors="replace"))
            return True
    return False


def _calls(events: Sequence[Event]) -> list[tuple[int, str]]:
    """The key and the arguments of each, with JSON's escapes undone so that a file's name can be found."""
    return [(event.key, _unescaped(call.arguments)) for event in events for call in event.calls]


def _unescaped(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), ensure_ascii=False)
    except (ValueError, RecursionError):
        return arguments
