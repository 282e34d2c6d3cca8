import shlex
import subprocess
import time
from tempfile import TemporaryDirectory

import pytest


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *arguments):
        return subprocess.check_output(["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments], text=True)

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, text):
        self.keys("-l", text)
        self.keys("Enter")

    def shows(self, text, *, last=False):
        deadline = time.monotonic() + 40
        while True:
            screen = "\n".join(line.rstrip() for line in self.tmux("capture-pane", "-p", "-S", "-").split("\n")).strip()
            if screen.endswith(text) if last else text in screen:
                return screen
            assert time.monotonic() < deadline, f"{text!r} is not in:\n{screen}"
            time.sleep(0.03)


@pytest.fixture(params=["alone", "attached"])
def terminal(chat_command, request):
    if request.param == "attached":
        request.getfixturevalue("running_bot")
    with TemporaryDirectory() as folder:  # a socket's path must be short
        terminal = Terminal(f"{folder}/tmux")
        script = f"unset COLUMNS LINES; {shlex.join(chat_command)}; echo status $?; cat"
        terminal.tmux("new-session", "-d", "-x", "120", "-y", "40", "sh", "-c", script)
        try:
            terminal.shows("\n>", last=True)
            yield terminal
        finally:
            terminal.tmux("kill-server")


def test_an_answer_streams_above_what_is_being_typed_and_is_left_once(terminal, model):
    terminal.enter("slowly")
    terminal.keys("next")
    terminal.shows("First part\n\nSecond\npart\n> next")
    model.go_on.set()
    screen = terminal.shows("part and the end\n\n> next", last=True)
    assert screen.count("First") == screen.count("Second") == 1


def test_ctrl_c_stops_a_turn_then_clears_the_line_and_ctrl_d_leaves(terminal):
    terminal.enter("slowly")
    terminal.shows("Second")
    terminal.keys("unsent", "C-c")
    terminal.shows("Stopped.\n\n> unsent", last=True)
    terminal.keys("C-c")
    terminal.shows("Stopped.\n\n>", last=True)
    terminal.keys("C-d")
    terminal.shows("Stopped.\n\nstatus 0")


def test_a_ping_appears_while_typing_and_completion_knows_every_command(terminal, tmp_path):
    terminal.keys("/subs")
    terminal.shows("Ping me when")
    terminal.keys("Tab", "Enter")
    terminal.shows("Subscribed")
    terminal.keys("half a thought")
    (tmp_path / "ping").touch()
    terminal.shows("Tea is ready\n\n> half a thought", last=True)


@pytest.mark.parametrize(("answer", "outcome"), [("Y", "✓ deploy deployed to prod"), ("n", "✗ deploy")])
def test_an_approval_is_answered_with_a_letter(terminal, answer, outcome):
    terminal.enter("deploy")
    terminal.shows('Approval needed: deploy {"target": "prod"}\nAllow? [y/n]', last=True)
    terminal.enter(answer)
    assert outcome in terminal.shows("The tool has reported.")


def test_a_paste_is_one_message_and_is_kept_in_a_private_history(terminal, model, tmp_path):
    terminal.tmux("set-buffer", "one\ntwo")
    terminal.tmux("paste-buffer", "-p")
    terminal.keys("Enter")
    terminal.shows("You said two\n\n>", last=True)
    terminal.keys("Up")
    terminal.shows("You said two\n\n> one\ntwo", last=True)

    history = tmp_path / "data" / "terminal-history"
    assert len(model.heard) == 1 and model.heard[0].endswith("one\ntwo")
    assert "+one\n+two" in history.read_text() and history.stat().st_mode & 0o077 == 0


def test_a_model_cannot_drive_the_terminal(terminal):
    terminal.enter("escape")
    terminal.shows("before \ufffd]2;changed\ufffd after")
    assert "changed" not in terminal.tmux("display-message", "-p", "#{pane_title}")


def test_its_own_words_follow_the_language_and_exit_leaves(terminal):
    terminal.enter("/lang zh")
    terminal.shows("zh\n\n>", last=True)
    terminal.enter("deploy")
    terminal.shows("是否允许")
    terminal.enter("/exit")
    terminal.shows("status 0")


def test_an_approval_left_open_does_not_hang_the_next_script(terminal, chat_command, request):
    terminal.enter("deploy")
    terminal.shows("Allow?")
    terminal.keys("C-d")
    terminal.shows("status 0")

    done = subprocess.run([*chat_command, "-m", "next"], input="", capture_output=True, text=True, timeout=40)

    assert done.stdout == "You said **next**\n"
    if request.node.callspec.params["terminal"] == "attached":  # otherwise the message may overtake the request
        assert "Denied" in done.stderr


@pytest.mark.parametrize("terminal", ["attached"], indirect=True)
def test_it_says_when_the_bot_has_gone(terminal, running_bot):
    terminal.shows("Attached to the running bot")
    running_bot.kill()
    assert "The bot has stopped" in terminal.shows("status 1")
