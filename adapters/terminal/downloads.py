"""A terminal cannot show a file, so it saves it and says where."""

import asyncio
from pathlib import Path

from pathvalidate import sanitize_filename
from platformdirs import user_downloads_path

from bot import File, Language, Outgoing, Words

SAVED = Words("Saved {path}", "已保存到 {path}")
NOT_SAVED = Words(
    "Cannot save {name} in {folder}: {why}. Put that right, then ask for the file again.",
    "无法把 {name} 保存到 {folder}：{why}。请解决后重新索取该文件。",
)


async def with_file_saved(message: Outgoing, language: Language) -> Outgoing:
    if not (file := message.file):
        return message
    folder = user_downloads_path() / "cardloop"
    try:
        outcome = SAVED(language, path=await asyncio.to_thread(_save, file, folder))
    except OSError as error:
        outcome = NOT_SAVED(language, name=file.name, folder=folder, why=error.strerror)
    # Not as Markdown, which would swallow a path's underscores.
    return message.model_copy(update={"text": f"{message.text}\n{outcome}".strip(), "markdown": False, "file": None})


def _save(file: File, folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = wanted = folder / (sanitize_filename(file.name, "_", max_len=240).lstrip(".") or "file")
    copies = 1
    while path.exists():
        copies += 1
        path = wanted.with_stem(f"{wanted.stem}-{copies}")
    with path.open("xb") as saved:
        saved.write(file.data)
    return path
