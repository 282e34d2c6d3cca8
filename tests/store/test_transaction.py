"""What `Tx` lets a feature do, and what it does not."""

import pytest

from bot import Event, EventType, Input, Outgoing
from bot.testing import Held, until


@pytest.mark.parametrize(
    "sql", ["COMMIT", " end", "-- now\nRollback", "/* a\nb */ ; begin", "RELEASE unit", "SAVEPOINT unit"]
)
async def test_a_unit_cannot_end_the_transaction(bot, sql):
    def work(tx):
        tx.state("test").set("half", "done")
        tx.execute(sql)

    with pytest.raises(ValueError, match="Return to commit it"):
        await bot.host.store.write(work)
    assert await bot.host.state("test").get("half") is None


async def test_a_send_and_a_wake_go_with_the_rest_of_the_unit(bot):
    def work(tx, fails):
        conversation = tx.open_conversation(bot.ana.address)
        tx.send(conversation.id, Outgoing(text=f"Sent {fails}"))
        tx.wake(conversation.id, Input(text=f"Woken {fails}", time=tx.clock.now_ms(), source="test"))
        if fails:
            raise RuntimeError

    bot.model.script("Awake.")
    with pytest.raises(RuntimeError):
        await bot.host.store.write(work, True)
    await bot.host.store.write(work, False)
    await bot.ana.expect("Awake.")
    assert bot.ana.replies == ["Sent False", "Awake."] and "Woken True" not in bot.model.last.prompt


async def test_one_conversations_queues_do_not_reach_anothers(bot):
    def work(tx):
        ana, bo = (tx.open_conversation(each.address).id for each in (bot.ana, bot.bo))
        message_id = tx.send(ana, Outgoing(text="For Ana"))
        tx.wake(ana, Input(text="Noted", time=0, source="test", answer="none"))
        tx.queues(bo).withdraw(message_id)
        tx.queues(bo).drop(tx.queues(ana).waiting())
        return len(tx.queues(ana).unsent()), len(tx.queues(ana).waiting())

    assert await bot.host.store.write(work) == (1, 1)


async def test_nothing_can_be_added_to_a_history_beside_its_turn(bot):
    bot.model.script(Held("Later."))
    await bot.ana.send("Hello")
    await until(lambda: bot.model.requests)
    with pytest.raises(ValueError, match="one writer"):
        await bot.host.store.write(lambda tx: tx.history(1).add(Event(EventType.INPUT, 0, "Between")))
