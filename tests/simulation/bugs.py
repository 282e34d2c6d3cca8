"""Bugs to plant in the simulated process, each of which the simulation must catch."""

from unittest.mock import patch

from bot.core.clock import Clock
from bot.core.feature import Feature
from bot.features.budget import notices
from bot.features.reminders import Reminders
from bot.features.tasks.feature import Tasks
from bot.features.tasks.tracker import Tracker
from bot.store import exposure, inbox, projection


def turns_live_in_memory():
    return patch("bot.store.turns.begin")


def repeats_are_not_dropped():
    return patch("bot.store.inbox.first_sight", return_value=True)


def writes_are_not_journalled():
    return patch("bot.store.turns.start_call", lambda *_: None)


def reminders_live_in_memory():
    start = Reminders.start

    async def forgetful(feature, host):
        await host.store.write(lambda db: db.execute("DELETE FROM reminders").rowcount)
        await start(feature, host)

    return patch.object(Reminders, "start", forgetful)


def news_of_jobs_is_not_queued():
    return patch.object(Tracker, "_tell", lambda tracker, telling: tracker._commit())


def the_inbox_is_a_stack():
    next_inputs = inbox.next_inputs
    return patch.object(inbox, "next_inputs", lambda *args, **kwargs: next_inputs(*args, **kwargs)[::-1])


def contexts_are_shared():
    load = projection.load
    return patch.object(projection, "load", lambda db, here: (load(db, 1) if here != 1 else []) + load(db, here))


def erasure_leaves_the_log():
    return patch("bot.builtin.erasure.erasing.clean_disk", return_value=True)


def erasure_leaves_files():
    return patch("bot.features.workspace.attachments.remove_saved")


def erasure_leaves_backups():
    return patch("bot.builtin.backups.copies._copies", return_value=[])


def jobs_outlive_access():
    return patch.object(Tasks, "revoke", Feature.revoke)


def blocks_are_ignored():
    return patch("bot.store.outbox.is_blocked", return_value=False)


def distrust_lives_in_memory():
    of_turn, born = exposure.of_turn, Clock().now_ms()

    def since_the_start(db, here, *rest):
        query = "SELECT 1 FROM events WHERE key > ? AND json_extract(details, '$.outside')"
        return of_turn(db, here, *rest) if db.execute(query, (born,)).fetchone() else exposure.Exposure()

    return patch.object(exposure, "of_turn", since_the_start)


def notices_live_in_memory():
    first = {}
    return patch.object(notices, "should_tell", lambda db, ctx, cap, day: first.setdefault(cap, ctx.turn) == ctx.turn)


BUGS = {
    bug.__name__: bug
    for bug in (
        turns_live_in_memory,
        repeats_are_not_dropped,
        writes_are_not_journalled,
        reminders_live_in_memory,
        news_of_jobs_is_not_queued,
        the_inbox_is_a_stack,
        contexts_are_shared,
        erasure_leaves_the_log,
        erasure_leaves_files,
        erasure_leaves_backups,
        jobs_outlive_access,
        blocks_are_ignored,
        distrust_lives_in_memory,
        notices_live_in_memory,
    )
}
