import asyncio
import json
import os
import pty
import signal
import sys
from subprocess import PIPE

import pytest


@pytest.fixture
def launch(bot, tmp_path):
    (config := tmp_path / "cardloop.yaml").write_text(json.dumps(bot.config))

    async def launch(command, *arguments, to="test:2", stdout=PIPE):
        main = [sys.executable, "-c", "from bot.cli import main; main()", command, "--config", config, "--to", to]
        pipes = {"stdin": PIPE, "stdout": stdout, "stderr": PIPE}
        return await asyncio.create_subprocess_exec(*main, *arguments, **pipes, start_new_session=True)

    return launch


@pytest.fixture
def run(launch):
    async def run(*arguments, stdin=b"", **options):
        process = await launch(*arguments, **options)
        output, errors = await process.communicate(stdin)
        assert b"Traceback" not in errors
        return process.returncode, output, errors.decode()

    return run


async def delivered(bot):
    return (await bot.clock.run_until(lambda: bot.ana.replies))[-1]


async def test_a_ping_waits_for_the_bot_and_joins_the_history(bot, run, tmp_path):
    await bot.stop()
    (tmp_path / ".env").write_text("SOME_TOKEN=very-secret-value\n")
    assert (await run("notify", "-", stdin="\ufeffBackup 好\r\nvery-secret-value\r\n".encode()))[0] == 0
    await bot.start()
    assert await delivered(bot) == "🔔 Backup 好\n[secret]"
    bot.model.script(lambda seen: str("|system: notify]\nBackup 好\n[secret]" in seen.prompt))
    assert await bot.ana.say("What was that?") == "True"


async def test_run_agent_starts_a_turn_on_outside_content_with_a_guests_rights(bot, run):
    await bot.stop()
    assert (await run("notify", "--run-agent", "Disk at $text 97%", to="test:1"))[0] == 0
    bot.model.script("The disk is nearly full.")
    await bot.start()
    await bot.settled()
    assert bot.owner.replies == ["The disk is nearly full."] and "Disk at $text 97%" in bot.model.last.prompt
    assert not {"exec", "web_fetch"} & set(bot.model.last.tools)
    assert bot.sql("SELECT 1 FROM events WHERE instr(content, '97%') AND json_extract(details, '$.outside')")


async def test_a_ping_whose_turn_cannot_run_is_still_heard_of(bot, run):
    await bot.restart(budget={"unattended_tokens_per_day": 1})
    for text in "Disk at 97%", "Disk at 99%":
        await bot.stop()
        await run("notify", "--run-agent", text)
        await bot.start()
        await bot.settled()
    assert len(bot.model.requests) == 1 and "Disk at 99%" in bot.ana.replies[-1]


async def test_bad_pings_are_refused_and_nothing_runs(bot, run, tmp_path):
    results = await asyncio.gather(
        run("watch", "touch", tmp_path / "ran", to="telegarm:2"),
        run("notify", "Hello", to="2"),
        run("notify", "-", stdin=b"x" * 16_001),
        run("notify", " "),
    )
    for (status, _, errors), cause in zip(results, ["no adapter", "not an address", "16,000", "empty"], strict=True):
        assert status == 1 and cause in errors
    assert not (tmp_path / "ran").exists() and not bot.sql("SELECT 1 FROM conversations")


async def test_watch_passes_everything_through_and_pings_the_plain_end(bot, run, tmp_path):
    (tmp_path / ".env").write_text("SOME_TOKEN=very-secret-value\n")
    script = r"cat; seq 100000; printf '1%%\r\033[31mdone\033[0m\377\n'; echo $SOME_TOKEN; exit 37"
    status, output, _ = await run("watch", "sh", "-c", script, stdin=b"given\n")
    assert status == 37
    assert output.startswith(b"given\n1\n") and output.endswith(b"100000\n1%\r\x1b[31mdone\x1b[0m\xff\n\n")
    ping = await delivered(bot)
    assert "exit status 37" in ping and ping.endswith("100000\ndone\ufffd") and len(ping) < 400


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_watch_forwards_a_signal_and_still_pings(bot, launch, number):
    process = await launch("watch", "--", "sh", "-c", "echo ready; exec sleep 60")
    assert await process.stdout.readline() == b"ready\n"
    process.send_signal(number)
    await process.communicate()
    assert process.returncode == 128 + number
    assert f"exit status {128 + number}" in await delivered(bot)


async def test_watch_reports_a_missing_command(bot, run):
    assert (await run("watch", "no-such-program"))[0] == 127
    assert "Cannot run no-such-program" in await delivered(bot)


async def test_watch_does_not_wait_for_a_daemon(run):
    status, output, _ = await run("watch", "sh", "-c", "sleep 600 & echo $!")
    os.kill(int(output), signal.SIGKILL)
    assert status == 0


async def test_a_command_watched_in_a_terminal_has_one(run):
    screen, terminal = pty.openpty()
    status, *_ = await run("watch", "sh", "-c", "test -t 1 && echo yes", stdout=terminal)
    assert (status, os.read(screen, 100)) == (0, b"yes\r\n")
    os.close(screen)
    os.close(terminal)
