"""One call of a plugin: its private copy of the file, its pages, and its process."""

import asyncio
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from bot import Config, Context, Json, ToolError
from bot.features.plugins import vision
from bot.features.plugins.arguments import encode
from bot.features.plugins.discovery import Plugin
from bot.features.workspace import Workspace
from bot.features.workspace.config import WorkspaceConfig
from bot.features.workspace.folder import in_thread
from bot.kit import processes
from bot.kit.extras import install_command
from bot.kit.processes import ProgramConfig

ONCE_SECONDS = 30
SPLIT_SECONDS = 60
MAX_FILE_BYTES = 50 << 20


def scratch_folder(config: Config) -> Path:
    """Out of every job's reach, and emptied at each start."""
    return config.data_dir / "plugin-files"


async def call(ctx: Context, plugin: Plugin, arguments: Json, output: processes.Output) -> str:
    manifest, config = plugin.manifest, ctx.host.config
    workspace, env = Workspace(config, ctx.conversation), processes.environment(plugin.settings)
    if plugin.bundled and plugin.id == "vision":
        env |= vision.environment(ctx, plugin.settings, arguments["mode"])
    seconds = plugin.settings.timeout or manifest.timeout or (ONCE_SECONDS if manifest.lifetime == "once" else None)
    await in_thread(Workspace.create, workspace)
    scratch_folder(config).mkdir(mode=0o700, exist_ok=True)
    scratch, note = Path(tempfile.mkdtemp(dir=scratch_folder(config))), ""
    try:
        if path := arguments.get("file_path"):
            if not isinstance(path, str) or not WorkspaceConfig.of(ctx.agent).enabled:
                raise ToolError("file_path must name one file in the workspace, and the workspace must be enabled.")
            copy = await in_thread(_copy, workspace, path, scratch / "file")
            arguments = arguments | {"file_path": str(copy)}
            if manifest.preprocess == "pdf_split" and copy.suffix.lower() == ".pdf":
                added, note = await _split(copy, scratch / "pages")
                arguments |= added
        argv, stdin = encode(manifest, arguments)
        command = [*plugin.command, *argv]
        done = await processes.run(
            command, seconds=seconds, stdin=stdin, cwd=workspace.path, env=env, output=output, kill="tree"
        )
    finally:
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
    text = f"{note}\n{output}" if note else str(output)
    if done.failure:
        raise ToolError(f"{manifest.name} {done.failure}.\n{text}".rstrip())
    return text or "It finished, and printed nothing."


def _copy(workspace: Workspace, path: str, folder: Path) -> Path:
    with workspace.open(path) as original:
        content = original.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ToolError(f"A plugin takes files of up to {MAX_FILE_BYTES >> 20} MB. Give it a part of this one.")
    folder.mkdir()
    (copy := folder / workspace.parts(path)[-1]).write_bytes(content)
    return copy


async def _split(pdf: Path, pages: Path) -> tuple[Json, str]:
    """The argument to add, unless it failed, and what the model should be told."""
    if not (find_spec("pypdfium2") and find_spec("PIL")):
        return {}, f"Splitting a PDF needs the `pdf` extra. The bot's owner can run: {install_command('pdf')}"
    await asyncio.to_thread(pages.mkdir)
    command = [sys.executable, "-P", str(Path(__file__).with_name("pdf_pages.py")), str(pdf), str(pages)]
    env, output = processes.environment(ProgramConfig()), processes.Output()
    done = await processes.run(command, seconds=SPLIT_SECONDS, cwd=pages, env=env, output=output, kill="tree")
    if done.failure:
        return {}, f"Splitting the PDF into pages {done.failure}. {output}"
    return {"pages_dir": str(pages)}, str(output)
