"""An installed feature that did not load gets the erasures that it missed."""

import json
from types import SimpleNamespace

import pytest

from bot import Feature
from bot.store import backup
from bot.testing import until
from tests.builtin.erasure.test_forget import SECRET, key_of
from tests.support.disk import files_with


class Quotes(Feature):
    migrations = ("CREATE TABLE quotes (conversation_id INTEGER, turn INTEGER, text TEXT)",)

    def __init__(self, config):
        super().__init__("quotes")

    async def after_turn(self, ctx):
        row = ctx.conversation.id, ctx.turn, ctx.inputs[0].text
        (ctx.host.config.data_dir / f"quote-{ctx.turn}").write_text(row[2])
        await ctx.host.store.write(lambda tx: tx.execute("INSERT INTO quotes VALUES (?, ?, ?)", row).rowcount)

    async def erase_files(self, host, erasure):
        for file in host.config.data_dir.glob("quote-*"):
            if erasure.everything or int(file.name.removeprefix("quote-")) in erasure.keys:
                file.unlink()

    def erase_rows(self, tx, erasure):
        for turn, text in tx.execute("SELECT turn, text FROM quotes").fetchall():
            if erasure.everything or erasure.cut_copy(text, [turn]) != text:
                tx.execute("DELETE FROM quotes WHERE turn = ?", (turn,))


class Counter(Feature):
    heard = 0

    def erase_rows(self, tx, erasure):
        self.heard += 1


@pytest.fixture
def installed(monkeypatch):
    """An entry point whose name is not its feature's."""
    entry = SimpleNamespace(name="package", value="package:Quotes", load=lambda: Quotes)
    monkeypatch.setattr("bot.loading.entry_points", lambda group: [entry])
    return entry


def fail(*_):
    raise ImportError("no such module")


async def forget_while_broken(bot, installed, everything=False):
    await bot.ana.say(SECRET)
    await bot.ana.say("Harmless")
    await until(lambda: len(bot.sql("SELECT 1 FROM quotes")) == 2)
    backup.copy(bot.database, bot.database.parent / "backups" / "nightly.db")
    installed.load = fail
    await bot.restart()
    await bot.ana.say(f"/forget {'all confirm' if everything else key_of(bot, SECRET)}")
    installed.load = lambda: Quotes


@pytest.mark.parametrize("everything", [False, True])
async def test_it_erases_its_rows_and_files_when_it_next_loads_and_the_backups_follow(start, installed, everything):
    bot = await start(counter := Counter("counter"))
    await forget_while_broken(bot, installed, everything)
    installed.load = fail
    await bot.restart()
    await bot.ana.say("/status")
    assert files_with(bot, SECRET) and SECRET not in str(bot.sql("SELECT * FROM postponed_erasures"))
    installed.load = lambda: Quotes
    await bot.restart()
    await until(lambda: not files_with(bot, SECRET))
    assert bot.sql("SELECT text FROM quotes") == ([] if everything else [("Harmless",)])
    assert counter.heard == 1 and not bot.sql("SELECT * FROM postponed_erasures")


async def test_one_that_fails_to_erase_is_asked_again_at_the_next_start(start, installed, monkeypatch, caplog):
    await forget_while_broken(bot := await start(), installed)
    with monkeypatch.context() as patched:
        patched.setattr(Quotes, "erase_rows", fail)
        await bot.restart()
        await until(lambda: "failed to erase" in caplog.text)
    await bot.restart()
    await until(lambda: not files_with(bot, SECRET))


async def test_what_format_13_had_postponed_is_still_handed_over(start):
    bot = await start(counter := Counter("counter"))
    await bot.ana.say("Hello")
    await bot.stop()
    old = {"conversation": 1, "everything": True, "events": [], "keys": [], "turns": [], "emptied": None}
    bot.sql("DROP TABLE postponed_erasures")
    bot.sql("DELETE FROM feature_versions WHERE feature = 'erasure'")
    bot.sql("INSERT INTO state VALUES (0, 'backups', 'postponed', ?)", json.dumps([old]))
    await bot.start()
    await until(lambda: not bot.sql("SELECT * FROM postponed_erasures"))
    assert counter.heard == 1 and bot.sql("SELECT 1 FROM events")
