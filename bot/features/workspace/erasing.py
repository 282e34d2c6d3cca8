"""Takes an erased message out of the files that turns and jobs have written."""

from collections.abc import Mapping

from bot import Erasure, Host, ToolError, Words
from bot.features.workspace import authors, lines, store
from bot.features.workspace.folder import MB, Workspace, in_thread
from bot.features.workspace.lines import Part
from bot.features.workspace.store import Author, Record, fingerprint
from bot.kit.charsets import BOM
from bot.kit.text import ERASED, clip, well_formed

MAX_SEARCHED = 10 * MB
MAX_NAMED = 10

COPIES = Words("Copies of those files: {count}.", "一并删除的附件副本：{count} 个。")
CUT = Words(
    "Files that I wrote, and have cut its words out of: {count}.", "从我写入的文件中删去了它的原话：{count} 个。"
)
LEFT = Words(
    "⚠️ Files that may still hold its words, where cutting could destroy something else ({count}): {names}. "
    "Ask me to change or delete them.",
    "⚠️ 这些文件可能仍含有它的原话，但删改可能损坏其他内容（{count} 个）：{names}。可以让我修改或删除它们。",
)


async def cut_from_written(host: Host, erasure: Erasure) -> list[str]:
    """Cut the erased words out of written files, and return lines for the reply.

    Call it once the erased turns' jobs have ended, and so have been recorded.
    """
    if not erasure.words:
        return []
    workspace, conversation_id = Workspace(host.config, erasure.conversation), erasure.conversation.id
    async with authors.lock(workspace):
        if not (records := await host.store.read(store.every, conversation_id)):
            return []
        cutter = _Cutter(workspace, erasure)
        await host.store.persist(store.put, conversation_id, await in_thread(lambda _: cutter.run(records), workspace))
    names = [clip(erasure.cut(well_formed(path)), 100) for path in cutter.left[:MAX_NAMED]]
    names += ["…"] * (len(cutter.left) > MAX_NAMED)
    counts = {COPIES: cutter.removed, CUT: cutter.cut, LEFT: len(cutter.left)}
    language = erasure.conversation.settings.language
    return [words(language, count=count, names=", ".join(names)) for words, count in counts.items() if count]


class _Cutter:
    def __init__(self, workspace: Workspace, erasure: Erasure) -> None:
        self._workspace, self._erasure = workspace, erasure
        self._first, self._room = min(erasure.keys, default=0), MAX_SEARCHED
        self.removed = self.cut = 0
        self.left: list[str] = []

    def run(self, records: Mapping[str, Record]) -> dict[str, Record | None]:
        """Cut the words out of every file, and return the records that change."""
        paths = {fingerprint(path): path for path in sorted(self._workspace.stamps(), key=lambda p: (p.count("/"), p))}
        changed: dict[str, Record | None] = dict.fromkeys(records.keys() - paths.keys())
        for file, path in paths.items():
            if (record := records.get(file)) and any(map(self._is_later, record.everyone)):
                try:
                    if (rest := self._without_words(path, record)) is not record:
                        changed[file] = rest
                except ToolError:  # a job has made it read-only
                    self.left.append(path)
        return changed

    def _without_words(self, path: str, record: Record) -> Record | None:
        if record.copy_of in self._erasure.keys and lines.digest_of(self._workspace, path) == record.digest:
            self._workspace.remove(path)
            self.removed += 1
            return None
        if text := lines.read_lines(self._workspace, path, record):
            parts = lines.joined(part for line in lines.attributed(text.each, record) for part in line)
            if (rest := [self._cut_part(part) for part in parts]) != parts:
                self._workspace.write(path, lines.encoded(rest, text.encoding))
                self.cut += 1
                record = lines.record_of(lines.in_lines(rest), record.unplaced, text.encoding)
        if self._may_hold_words(path, record):
            self.left.append(path)
        return record

    def _cut_part(self, part: Part) -> Part:
        if not (part.author and self._is_later(part.author) and (core := part.text.removeprefix(BOM).strip())):
            return part
        rest = ERASED if part.author.received and self._goes(part.author) else self._cut(core, part.author)
        return Part(part.text.replace(core, rest, 1), part.author)

    def _may_hold_words(self, path: str, record: Record) -> bool:
        if any(author.received and self._goes(author) for author in record.unplaced):
            return True
        if not (texts := lines.read(self._workspace, path)):
            return any(map(self._goes, record.everyone))
        for author in filter(self._is_later, record.everyone):
            self._room -= len(texts[0].whole)
            if self._room < 0 or any(self._cut(text, author) != text for text, _ in texts):
                return True
        return False

    def _cut(self, text: str, author: Author) -> str:
        for key in () if author.received else author.keys:  # a person's own file keeps its words
            text = self._erasure.cut(text, key)
        return text

    def _goes(self, author: Author) -> bool:
        return not self._erasure.keys.isdisjoint(author.keys)

    def _is_later(self, author: Author) -> bool:
        return any(key >= self._first for key in author.keys)
