"""Finds what a job has done to the workspace, and whose words its files and its output hold.

Nothing sees a job's single reads and writes. So files are compared by their status before and after, and only those
that changed are opened.
"""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bot import Conversation, Host
from bot.features.workspace import attachments, authors, lines, store
from bot.features.workspace.folder import Stamp, Workspace, in_thread
from bot.features.workspace.lines import Part, Parts
from bot.features.workspace.store import Author, Line, Record, fingerprint

MAX_OPENED = 200
MAX_FOLLOWED_LINES = 50_000
MIN_DISTINCTIVE_BYTES = 5
"""A line of fewer bytes than this is the same by chance."""
_SHELL_WORD = re.compile(r"[\w./-]+")

Listing = dict[str, Stamp]
"""A workspace's files, by the fingerprint of each path, so that it holds no file's name."""


@dataclass(frozen=True, slots=True)
class Run:
    """A job, since its changes were last recorded."""

    author: Author
    typed: str
    """Its command, and any input that it was given."""
    work_dir: str
    before: Listing


async def listing(host: Host, conversation: Conversation) -> Listing:
    """List the workspace before a job starts."""
    workspace = Workspace(host.config, conversation)
    async with authors.lock(workspace):
        return _listed(await _survey(host, conversation.id, workspace))


async def record(host: Host, conversation: Conversation, run: Run, output: str) -> tuple[Listing, list[Author]]:
    """Record the job's changes. Returns the workspace as it is now, and the authors of what the job has printed."""
    workspace, conversation_id = Workspace(host.config, conversation), conversation.id
    async with authors.lock(workspace):
        now = await _survey(host, conversation_id, workspace)
        after = await in_thread(lambda _: _listed(now), workspace)
        named = await _named_attachments(host, conversation_id, run)
        printed = await _authors_of_output(host, conversation_id, workspace, output)
        if after != run.before:
            changes = await _changes(host, conversation_id, workspace, run, now, named)
            await host.store.persist(
                store.put, conversation_id, dict.fromkeys(run.before.keys() - after.keys()) | changes
            )
    return after, [*named, *printed]


async def _survey(host: Host, conversation_id: int, workspace: Workspace) -> dict[str, Stamp]:
    """List every file. Those that came with messages get their records now, so that copies are recognised."""
    now = await in_thread(Workspace.stamps, workspace)
    received = {fingerprint(path): path for path in now if path.startswith(f"{attachments.FOLDER}/")}
    unknown = await host.store.read(store.unknown, conversation_id, received) if received else ()
    if senders := await attachments.senders(host, conversation_id, [received[file] for file in unknown]):

        def read(workspace: Workspace) -> dict[str, Record | None]:
            return {fingerprint(path): _received(workspace, path, now[path], by) for path, by in senders.items()}

        await host.store.persist(store.put, conversation_id, await in_thread(read, workspace))
    return now


def _received(workspace: Workspace, path: str, stamp: Stamp, sender: Author) -> Record:
    if (text := lines.read_lines(workspace, path)) is None:
        found = Record(unplaced=(sender,), size=stamp.size, digest=lines.digest_of(workspace, path) or "")
    else:
        found = lines.record_of(([Part(line, sender)] for line in text.each), encoding=text.encoding)
    return found.model_copy(update={"copy_of": sender.keys[0]})


async def _named_attachments(host: Host, conversation_id: int, run: Run) -> list[Author]:
    """The senders of the files that the command names. It may give out their contents in any form."""
    words = set(_SHELL_WORD.findall(run.typed))
    paths = {posixpath.normpath(posixpath.join(run.work_dir, word)).removeprefix("/workspace/") for word in words}
    named = [file for file in map(fingerprint, paths) if file in run.before]
    records = await host.store.read(store.get, conversation_id, named) if named else {}
    return [author for record in records.values() for author in record.everyone if author.received]


async def _authors_of_output(host: Host, conversation_id: int, workspace: Workspace, output: str) -> list[Author]:
    printed = await in_thread(lambda _: _distinctive(output.split("\n", MAX_FOLLOWED_LINES)), workspace)
    holders = await host.store.read(store.holding, conversation_id, printed) if printed else []
    found = (
        holder.authors[index]
        for holder in holders
        for line in holder.lines
        if line.fingerprint in printed
        for _, index in line.parts
        if index is not None
    )
    return list(dict.fromkeys(found))


async def _changes(
    host: Host, conversation_id: int, workspace: Workspace, run: Run, now: Mapping[str, Stamp], named: Sequence[Author]
) -> dict[str, Record | None]:
    """The new record of each file that the job has written or moved."""
    changed = {path: file for path, stamp in now.items() if run.before.get(file := fingerprint(path)) != stamp}
    places = {stamp: file for file, stamp in run.before.items()}
    moved = {path: places[now[path]] for path in changed if now[path] in places}
    records = await host.store.read(store.get, conversation_id, [*changed.values(), *moved.values()])
    # Known files and those near the top come first: an installed package's are many and deep.
    written = sorted(changed.keys() - moved.keys(), key=lambda path: (changed[path] not in records, path.count("/")))
    texts = await in_thread(_read_some, workspace, written)
    distinctive = await in_thread(
        lambda _: _distinctive(line for text in texts.values() for line in text.each), workspace
    )
    holders = await host.store.read(store.holding, conversation_id, distinctive)
    alike = await host.store.read(store.of_sizes, conversation_id, {now[path].size for path in written} - {0})

    def work(workspace: Workspace) -> dict[str, Record | None]:
        found = {changed[path]: records.get(source) for path, source in moved.items()}
        known = {line.fingerprint: (line, each) for each in holders for line in each.lines if _has_author(line)}
        by_digest = {each.digest: each for each in sorted(alike, key=lambda each: each.copy_of or 0)}
        sizes = {each.size for each in alike}
        for path in written:
            file, size = changed[path], now[path].size
            old, was = records.get(file), run.before.get(file)
            digest = lines.digest_of(workspace, path) if size in sizes else None
            if old and old.size == size and old.digest == digest:
                continue  # a file tool, or a job beside this one, has recorded it
            if digest in by_digest and not (was and was.size == size):
                found[file] = by_digest[digest]
            elif path in texts:
                found[file] = _rewritten(texts[path], old or Record(), was, run, known, named)
            else:
                found[file] = (old or Record()).changed_by([run.author, *named])
        return found

    return await in_thread(work, workspace)


def _rewritten(
    file: lines.Lines,
    old: Record,
    was: Stamp | None,
    run: Run,
    known: Mapping[str, tuple[Line, Record]],
    named: Sequence[Author],
) -> Record:
    """The record of a text file that the job has written.

    A new line is the job's if its command spells it out, and keeps its authors if it is copied from another file.
    """
    kept = lines.recognised(text := file.each, old)
    new = [line for line, parts in zip(text, kept, strict=True) if not parts and line.strip()]
    traced: dict[str, Parts] = {}
    for line in new:
        if line.strip() in run.typed:
            traced[line] = [Part(line, run.author)]
        elif source := known.get(lines.fingerprint_of(line)):
            traced[line] = lines.parts_of(line, *source)
    unplaced = [*old.unplaced, run.author, *named]
    if len(old.lines) > sum(map(bool, kept)):  # it may have reworded their lines
        unplaced += old.authors
    # What was there before must be known, or it would count as new. And a few lines among many are alike by chance.
    if (was and was.size not in (0, old.size)) or 2 * sum(line in traced for line in new) < len(new):
        unplaced += [part.author for parts in traced.values() for part in parts if part.author]
        traced = {}
    found = (parts or traced.get(line) or [Part(line, None)] for line, parts in zip(text, kept, strict=True))
    return lines.record_of(found, unplaced, file.encoding)


def _read_some(workspace: Workspace, paths: Sequence[str]) -> dict[str, lines.Lines]:
    texts, room = {}, MAX_FOLLOWED_LINES
    for path in paths[:MAX_OPENED]:
        if room > 0 and (text := lines.read_lines(workspace, path)) is not None:
            texts[path], room = text, room - len(text.each)
    return texts


def _distinctive(text: Iterable[str]) -> set[str]:
    return {
        lines.fingerprint_of(line)
        for line in text
        if len(line.strip().encode(errors="replace")) >= MIN_DISTINCTIVE_BYTES
    }


def _has_author(line: Line) -> bool:
    return any(index is not None for _, index in line.parts)


def _listed(stamps: Mapping[str, Stamp]) -> Listing:
    return {fingerprint(path): stamp for path, stamp in stamps.items()}
