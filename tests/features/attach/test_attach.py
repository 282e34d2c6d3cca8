import asyncio
import random
import stat

import pytest

from adapters.terminal.attached import AttachedChat
from bot import CardloopError, File, Outgoing
from bot.features.tasks import Tasks
from bot.kit import attaching, stream
from bot.testing import Held, until


async def connect(bot):
    return await until(lambda: AttachedChat.connect(bot.host.config.data_dir, "Ana"))


async def first(chat, kind):
    async for event in chat.events():
        if isinstance(event, kind):
            return event
    raise AssertionError("the events ended")


@pytest.fixture
async def chat(bot):
    yield (chat := await connect(bot))
    await chat.aclose()


def conversation_id(bot):
    return bot.host.store.read(lambda tx: tx.find_conversation(attaching.ADDRESS).id)


@pytest.mark.parametrize("folder", ["data", "很长的名字" * 12])
async def test_the_socket_is_private_and_goes_with_the_bot_however_long_its_path(start, tmp_path, folder):
    bot = await start(data_dir=folder)
    chat, file = await connect(bot), tmp_path / folder / "chat.sock"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    await chat.send("Hello")
    assert (await first(chat, stream.Answer)).text == "Noted."
    await bot.stop()
    with pytest.raises(CardloopError, match="The bot has stopped"):
        await first(chat, stream.Answer)
    with pytest.raises(CardloopError, match="The bot has stopped"):
        await chat.send("Still there?")
    await chat.aclose()
    assert not file.exists()


async def test_a_job_in_the_sandbox_does_not_see_the_socket(bot, chat):
    if problem := bot.host.feature(Tasks).sandbox.problem:
        pytest.skip(problem)
    file = bot.host.config.data_dir / "chat.sock"
    assert "0 found" in await bot.ana.use(
        "exec", command=f"echo $(ls {file} ../../chat.sock 2>/dev/null | wc -l) found"
    )


async def test_any_text_and_any_file_arrive_whole_and_in_order(bot, chat):
    chance = random.Random(16)
    for size in (0, 1, 70_000, 3_000_000):
        text = "".join(chance.choices('a"\\\n\0茶🍵', k=50))
        message = Outgoing(text=text, file=File(name="图.bin", data=chance.randbytes(size)))
        await bot.host.send(await conversation_id(bot), message)
        arrived = (await first(chat, stream.Posted)).message
        assert (arrived.text, arrived.file) == (message.text, message.file)


async def test_a_message_that_a_terminal_never_took_waits_for_the_next(bot, chat):
    for text in ("Shown", "Not shown"):
        await bot.host.send(await conversation_id(bot), Outgoing(text=text))
    await bot.settled()
    assert (await first(chat, stream.Posted)).message.text == "Shown"
    await chat.aclose()
    await until(lambda: bot.sql("SELECT 1 FROM outbox WHERE status = 'parked'"))
    later = await connect(bot)
    text = (await first(later, stream.Posted)).message.text
    await later.aclose()
    assert "Not shown" in text and "Shown" not in text


async def test_a_turn_outlasts_its_terminal_and_a_crash(bot, chat):
    bot.model.script(held := Held("Lost."), "Here it is.")
    await chat.send("Take your time")
    await held.reached.wait()
    await until(lambda: chat.state == "running")
    await chat.aclose()
    await bot.crash()
    await bot.settled()
    later = await connect(bot)
    assert "Here it is." in (await first(later, stream.Posted)).message.text
    await later.aclose()


async def test_another_version_is_told_so_and_nonsense_harms_nobody(bot, chat):
    for sent in (attaching.Hello("Ana", version=0), b"GET / HTTP/1.1\r\n\r\n", b"\0\0\0\2{}"):
        with attaching.socket_address(bot.host.config.data_dir) as address:
            reader, writer = await asyncio.open_unix_connection(address)
        if isinstance(sent, bytes):
            writer.write(sent)
        else:
            attaching.write_frame(writer, sent)
            assert "Restart the bot" in (await attaching.read_frame(reader)).error
        assert await attaching.read_frame(reader) is None
        writer.close()
    with pytest.raises(CardloopError, match="empty"):
        await chat.send(" ")
    await chat.send("/whoami")
    assert "owner" in (await first(chat, stream.Posted)).message.text
