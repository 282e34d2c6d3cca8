"""The workspace erases its own files, with or without the tasks feature."""

from pkgutil import resolve_name

import pytest

from bot import loading
from bot.features.workspace import Workspace, WorkspaceWriter
from bot.kit.text import format_key
from bot.testing import call

SECRET = "The safe opens with zanzibar quokka marmalade 4471"


def needs_tasks(feature):
    return feature.__name__ == "Tasks" or any(map(needs_tasks, feature.requires))


@pytest.fixture
async def bot(start, monkeypatch):
    kept = [feature for feature in map(resolve_name, loading.BUNDLED) if not needs_tasks(feature)]
    monkeypatch.setattr(loading, "bundled_features", lambda config: [feature(config) for feature in kept])
    return await start(LastWords())


class LastWords(WorkspaceWriter):
    """Its program writes once more as it is ended."""

    def __init__(self):
        super().__init__("last_words")

    async def end_writing(self, host, erasure):
        Workspace(host.config, erasure.conversation).write("late.txt", b"late")
        return "Programs ended: 1"


async def write_down(bot):
    bot.model.script(call("write_file", path="notes.txt", content=f"Buy milk\n{SECRET}\n"), "Done.")
    await bot.ana.say(SECRET)
    assert "exec" not in bot.model.last.tools


async def test_forgetting_a_message_cuts_its_words_out_of_files(bot, folder):
    await write_down(bot)
    [(key,)] = bot.sql("SELECT key FROM events WHERE content = ?", SECRET)
    reply = await bot.ana.say(f"/forget {format_key(key)}")
    assert "have cut its words out of: 1.\nPrograms ended: 1" in reply
    assert "zanzibar" not in (folder / "notes.txt").read_text()


async def test_forgetting_everything_removes_the_workspace_after_its_writers_have_ended(bot, folder):
    await write_down(bot)
    assert "Programs ended: 1" in await bot.ana.say("/forget all confirm")
    assert not folder.exists()
