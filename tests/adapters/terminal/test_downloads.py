from pathlib import Path

from adapters.terminal.render import with_file_saved
from bot.core.chat import File, Outgoing


async def shown(name, data):
    return (await with_file_saved(Outgoing(text="Here", file=File(name=name, data=data)), "en")).text


async def test_files_are_saved_in_downloads_and_never_overwritten():
    folder = Path.home() / "Downloads" / "cardloop"
    assert await shown("a.txt", b"one") == f"Here\nSaved {folder / 'a.txt'}"
    assert await shown("a.txt", b"two") == f"Here\nSaved {folder / 'a-2.txt'}"
    await shown("../b", b"three")
    assert sorted(file.read_bytes() for file in folder.iterdir()) == [b"one", b"three", b"two"]


async def test_a_file_that_cannot_be_saved_is_explained():
    (Path.home() / "Downloads").touch()
    assert "Cannot save a.txt" in await shown("a.txt", b"one")
