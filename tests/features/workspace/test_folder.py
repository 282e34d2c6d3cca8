import os
import pwd
import threading
from contextlib import suppress

import pytest

from bot.core.chat import Conversation
from bot.core.errors import ToolError
from bot.features.workspace.folder import Workspace
from bot.loading import config_model


def with_exec(**properties):
    tools = [{"kind": "tool", "id": "exec", "properties": properties}]
    return Workspace(
        config_model().model_validate({"agents": {"main": {"tools": tools}}}), Conversation(id=7, address="test:7")
    )


async def test_no_tool_leaves_the_workspace(bot, folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (secret := outside / "secret").write_text("hidden words")
    (folder / "link").symlink_to(secret)
    (folder / "door").symlink_to(outside)
    os.mkfifo(folder / "pipe")
    faults = {
        "../../../outside/secret": "outside the workspace",
        str(secret): "outside the workspace",
        "link": "symbolic link",
        "door/secret": "symbolic link",
        "pipe": "pipe",
    }
    for path, fault in faults.items():
        assert fault in await bot.ana.use("read_file", path=path)
        assert fault in await bot.ana.use("send_file", path=path)
        assert fault in await bot.ana.use("write_file", path=path, content="changed")
        await bot.ana.say("/new")
    assert await bot.ana.use("grep", pattern="hidden") == (
        "No matches.\n[Skipped 2: binary, over 5 MB, unreadable or not a plain file.]"
    )
    assert secret.read_text() == "hidden words"
    assert not any(message.file for message in bot.ana.sent)


async def test_each_conversation_has_its_own(bot):
    await bot.ana.use("write_file", path="/workspace/a/b.txt", content="mine")
    assert await bot.ana.use("read_file", path="./a//b.txt") == "1\tmine"
    assert "does not exist" in await bot.bo.use("read_file", path="a/b.txt")


def test_a_folder_swapped_for_a_link_is_never_followed(tmp_path):
    workspace, done = with_exec(workspace=tmp_path / "all"), threading.Event()
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_bytes(b"outside")
    workspace.write("real/file", b"inside")
    (workspace.path / "link").symlink_to(outside)

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                (workspace.path / name).rename(workspace.path / "door").rename(workspace.path / name)

    (job := threading.Thread(target=swap)).start()
    seen = []
    try:
        while len(seen) < 100:
            with suppress(ToolError), workspace.open("door/file") as file:
                seen.append(file.read())
    finally:
        done.set()
        job.join()
    assert set(seen) == {b"inside"}


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    workspace = with_exec(workspace=tmp_path)
    workspace.write("file", b"old")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="disk is full"):
        workspace.write("file", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.glob("*/*")} == {"file": b"old"}


def test_files_belong_to_the_user_that_jobs_run_as(tmp_path):
    account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    workspace = with_exec(workspace=tmp_path, run_as_user=account.pw_name)
    workspace.write("a/b", b"text")
    owners = {(status.st_uid, status.st_gid) for status in map(workspace.stat, ["", "a", "a/b"])}
    assert owners == {(account.pw_uid, account.pw_gid)}
