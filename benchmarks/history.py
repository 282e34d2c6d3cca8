"""Builds a large database quickly: one real conversation is copied, with its context, archive and index."""

import sqlite3
import time
from contextlib import closing

from benchmarks.stage import DAY_MS, FIRST_GUEST, Language, plain_answer, scenario, scenario_turn
from bot import Config
from bot.builtin.search import Search
from bot.core.chat import Role, Sender
from bot.core.clock import Clock
from bot.features.profile import store as profiles
from bot.features.reminders import store
from bot.features.reminders.schedules import Schedule
from bot.loading import bundled_features
from bot.store import conversations, schema
from bot.store.transaction import Transaction

EVENTS_EACH = 100

# Copy c.id takes every :count-th key, so that conversations' rows are interleaved in the file as real ones are.
_KEY = ":began + ({} - :first) * :count + c.id"
_COPIES = f"""
    INSERT INTO conversations (id, address, group_address, settings)
        WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < :count)
        SELECT id, :adapter || ':' || ({FIRST_GUEST} + id - 1), NULL, (SELECT settings FROM model.conversations) FROM n;
    INSERT INTO addresses SELECT address, id FROM conversations;
    INSERT INTO events SELECT {_KEY.format("key")}, c.id, namespace, type, {_KEY.format("time")}, {_KEY.format("turn")},
        speaker, iif(sender = '', '', c.address), source_id, content, details
        FROM model.events CROSS JOIN conversations c;
    DELETE FROM search_queue;
    INSERT INTO projection SELECT {_KEY.format("key")}, c.id, {_KEY.format("turn")}, type, role, text, note, details,
        heading FROM model.projection CROSS JOIN conversations c;
    INSERT INTO archives SELECT c.id, block, state FROM model.archives CROSS JOIN conversations c;
    INSERT INTO searchable SELECT {_KEY.format("key")}, c.id, length, needs_vector
        FROM model.searchable CROSS JOIN conversations c;
    INSERT INTO search_terms (rowid, terms)
        SELECT {_KEY.format("t.rowid")}, replace(' ' || terms, ' 1x', ' ' || c.id || 'x')
        FROM model.search_terms t CROSS JOIN conversations c;
    INSERT INTO search_speakers SELECT c.id, name, events FROM model.search_speakers CROSS JOIN conversations c;
    INSERT INTO seen SELECT :adapter, 'earlier:' || key, :now - key % (8 * 24) * 3600000 FROM events
        WHERE type = 'external_input';
    INSERT INTO usage SELECT date('now', -value || ' days'), c.id, 'fake', 'stand-in', 0, 5, 20000, 500, 15000
        FROM json_each('[9, 8, 7, 6, 5, 4, 3, 2, 1, 0]') CROSS JOIN conversations c;
    INSERT INTO meditations SELECT id, :now, id % 10 = 0, :began FROM conversations;
    INSERT INTO people (address, zone) SELECT address, 'Europe/Lisbon' FROM conversations;
    INSERT INTO outbox (conversation_id, status, time, error, message)
        SELECT id, 'failed', :now - id % 40 * {DAY_MS}, 'refused', json_object('text', 'Tea') FROM conversations
"""


async def converse(file):
    """Save the conversation that is to be copied. Its small budget has it compacted."""
    language = Language()
    async with scenario(agents={"main": {"max_tokens": 5000}}) as bot:
        bot.model.default = lambda seen: language.sentence(20) if seen.tools else plain_answer(seen)
        for _ in range(EVENTS_EACH // 2):
            await scenario_turn(bot.ana, language.sentence(language.dice.randint(4, 30)))
        await bot.settled()
        await bot.host.feature(Search).indexer.catch_up(1)
        bot.sql("VACUUM INTO ?", str(file))


def copy(model, folder, count, adapter="telegram"):
    (folder / "data").mkdir(parents=True)
    config, now = Config(data_dir=folder / "data"), int(time.time() * 1000)
    with closing(sqlite3.connect(config.database, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
        schema.migrate(db)
        tx = Transaction(db, config, Clock())
        for feature in bundled_features(config):
            schema.migrate_feature(tx, feature.name, feature.migrations)
        tx.execute("ATTACH ? AS model", (str(model),))
        [(first,)] = tx.execute("SELECT min(key) FROM model.events")
        db.execute("BEGIN")
        values = {"adapter": adapter, "count": count, "first": first, "now": now, "began": now - 100 * DAY_MS}
        for statement in _COPIES.split(";"):
            tx.execute(statement, values)
        for here in range(1, count + 1):
            _add_personal_rows(tx, conversations.get(tx, here), now)
        db.execute("COMMIT")


def _add_personal_rows(tx, conversation, now):
    for number in range(3):
        profiles.put(tx, conversation, profiles.Memory(name=f"fact-{number}", text="Takes the early train to work."))
    daily = Schedule(now + DAY_MS, "0 9 * * *")
    sender = Sender(address=conversation.address)
    store.add(tx, "earlier", store.Reminder(conversation.id, sender, Role.GUEST, "Pills", False, daily))
