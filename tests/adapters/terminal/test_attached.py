"""`cardloop chat` in a script, while another process runs the bot."""

import signal
import subprocess
import time

import pytest

pytestmark = pytest.mark.usefixtures("running_bot")


@pytest.fixture
def slow_script(chat_command, model):
    """A script whose answer has begun, and goes on only when the test says."""
    with subprocess.Popen([*chat_command, "-m", "slowly"], stdin=subprocess.DEVNULL, stdout=-1, stderr=-1) as script:
        while not model.heard and script.poll() is None:
            time.sleep(0.02)
        yield script
        script.kill()


def test_messages_commands_approvals_and_failures_are_as_without_it(run):
    status, output, errors = run(stdin="/subscribe\n你好\ndeploy\n/halp\nunsent".encode())
    assert (status, output) == (1, "Subscribed\nYou said **你好**\nThe tool has reported.\n")
    assert "Denied" in errors and "Did you mean /help" in errors
    assert run("-m", "again") == (0, "You said **again**\n", "")


def test_ctrl_c_stops_the_turn_and_not_the_bot(slow_script, run):
    slow_script.send_signal(signal.SIGINT)
    assert slow_script.wait() == 130
    assert run("-m", "again") == (0, "You said **again**\n", "")


def test_a_script_waits_for_anothers_turn_and_its_ctrl_c_spares_that_turn(slow_script, chat_command, model):
    with subprocess.Popen([*chat_command, "-m", "second"], stdin=subprocess.DEVNULL, stderr=-1) as second:
        assert b"Waiting for the turn" in second.stderr.readline()
        second.send_signal(signal.SIGINT)
    model.go_on.set()
    assert b"and the end" in slow_script.communicate()[0] and len(model.heard) == 1


def test_a_killed_bot_is_reported_and_its_socket_hinders_nobody(slow_script, running_bot, run, model, tmp_path):
    running_bot.kill()
    assert b"The bot has stopped" in slow_script.communicate()[1] and slow_script.returncode == 1
    running_bot.wait()
    assert (tmp_path / "data/chat.sock").is_socket()
    model.go_on.set()
    assert run("-m", "again")[:2] == (0, "You said **again**\n")
