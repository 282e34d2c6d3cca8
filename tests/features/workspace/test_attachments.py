import re

import pytest

from bot.core.chat import Attachment
from bot.core.errors import CardloopError
from bot.kit.text import format_key
from bot.testing import STRANGER


async def attach(person, name, data=b"figures"):
    """What the model is told of it."""

    async def fetch(attachment):
        if isinstance(data, Exception):
            raise data
        return data

    bot = person.scenario
    bot.host.adapters["test"].fetch = fetch
    bot.model.script(lambda seen: seen.last.partition("[note] ")[2])
    return await person.say("Read this", attachments=[Attachment(kind="file", name=name, ref="ref")])


def path_in(note):
    return re.search(r"received/\S+", note)[0]


@pytest.mark.parametrize(
    ("name", "kept"),
    [("报告.csv", "报告.csv"), ("../my file\n.txt", "my_file_.txt"), ("𠀀" * 300 + ".pdf", "𠀀.pdf"), ("", "file")],
    ids=["chinese", "path", "long", "none"],
)
async def test_a_file_is_saved_under_a_safe_name_like_its_own(bot, folder, name, kept):
    saved = folder / path_in(await attach(bot.ana, name))
    assert saved.parent == folder / "received" and saved.name.endswith(kept)
    assert saved.read_bytes() == b"figures"


async def test_a_failed_download_is_explained(bot):
    assert "It is too big" in await attach(bot.ana, "a.txt", CardloopError("It is too big."))


async def test_a_guest_can_read_what_they_send_but_not_fill_the_disk(start):
    bot = await start(access={"policy": "open"}, agents={"main": {"workspace": {"guest_quota_mb": 1}}})
    guest = bot.person(STRANGER)
    assert await guest.use("read_file", path=path_in(await attach(guest, "a.txt"))) == "1\tfigures"
    assert "quota of 1 MB" in await attach(guest, "b.txt", bytes(1 << 20))


async def test_a_turn_run_again_after_a_crash_saves_the_file_once(bot, folder):
    feature = next(feature for feature in bot.host.features if feature.name == "workspace")
    note, contexts = feature.note, []
    feature.note = lambda ctx: contexts.append(ctx) or note(ctx)
    path = path_in(await attach(bot.ana, "a.txt"))
    assert path_in((await note(contexts[0])).text) == path
    assert list((folder / "received").iterdir()) == [folder / path]


async def test_forget_takes_the_files(bot, folder):
    first, second = [folder / path_in(await attach(bot.ana, "a.txt")) for _ in range(2)]
    [(key,)] = bot.sql("SELECT min(key) FROM events WHERE content = 'Read this'")
    await bot.ana.say(f"/forget {format_key(key)}")
    assert (first.exists(), second.exists()) == (False, True)
    for _ in range(2):
        assert "Erased" in await bot.ana.say("/forget all confirm")
        assert not folder.exists()


async def test_short_text_files_are_shown_at_once_and_others_are_left_to_read(bot):
    async def fetch(attachment):
        return contents[int(attachment.ref)]

    bot.host.adapters["test"].fetch = fetch
    contents = [b"Bins: Tuesday", b"long " * 500, b"\0binary", b"fits " * 300, b"extra " * 250]
    files = [Attachment(kind="file", name=f"{number}.txt", ref=str(number)) for number in range(len(contents))]
    await bot.ana.say("Look", attachments=files)
    note = bot.model.last.last
    assert "1\tBins: Tuesday" in note and "fits fits" in note and note.count("Saved in the workspace") == 5
    assert not any(word in note for word in ("long", "binary", "extra"))
