import signal
import subprocess
import time

import pytest


def test_stdout_is_just_the_answer(run):
    assert run("-m", "hello") == (0, "You said **hello**\n", "")


def test_piped_lines_are_answered_in_turn_however_the_file_was_saved(run):
    status, output, _ = run(stdin="\ufeff/subscribe\r\n\r\none\r\n你好".encode())
    assert (status, output) == (0, "Subscribed\nYou said **one**\nYou said **你好**\n")


def test_a_dash_sends_all_of_stdin_as_one_message(run, model):
    assert run("-m", "-", stdin=b"one\ntwo\n")[1] == "You said **two**\n"
    assert model.heard[0].endswith("one\ntwo")


@pytest.mark.parametrize(
    ("stdin", "cause"),
    [
        (b" \n", "no message"),
        (b"\xff\xfe", "UTF-8"),
        (b"a" * 2**21, "1 MB"),
        (b"forbidden", "key"),
        (b"overloaded", "not answering"),
        (b"/halp", "Did you mean /help"),
        (b"/think atlantis", "atlantis"),
    ],
    ids=["empty", "binary", "huge", "wrong key", "outage", "unknown command", "refused command"],
)
def test_a_failure_names_its_cause_and_prints_no_answer(run, stdin, cause):
    status, output, errors = run(stdin=stdin)
    assert status != 0 and output == "" and cause in errors


def test_with_no_terminal_an_approval_is_denied(run, model):
    status, output, errors = run("-m", "deploy")
    assert (status, output) == (0, "The tool has reported.\n")
    assert "Denied" in errors and "deployed to" not in model.heard[-1]


@pytest.mark.parametrize(("ending", "status", "resumed"), [(signal.SIGINT, 130, False), (signal.SIGKILL, -9, True)])
def test_ctrl_c_ends_a_turn_for_good_and_a_crash_does_not(chat_command, run, model, ending, status, resumed):
    with subprocess.Popen([*chat_command, "-m", "slowly"], stdin=subprocess.DEVNULL) as first:
        while not model.heard and first.poll() is None:
            time.sleep(0.02)
        first.send_signal(ending)
    model.go_on.set()

    _, output, errors = run("-m", "again")

    assert first.returncode == status
    assert output == "You said **again**\n"
    assert ("and the end" in errors) == resumed
