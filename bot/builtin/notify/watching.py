"""Runs a command as if nothing stood between it and the terminal, and keeps the end of its output."""

import os
import selectors
import signal
import subprocess
import termios
import tty
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

KEPT_BYTES = 1 << 16
POLL_SECONDS = 0.05
READS_AFTER_EXIT = 64
"""Enough to empty the pipes. A daemon that the command left behind may hold them open for ever."""
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_FORWARDED = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def run_watched(command: Sequence[str], environment: Mapping[str, str]) -> tuple[int, bytes]:
    """Run the command. Returns its exit status as a shell would give it, and the last of what it printed."""
    (out, child_out), (err, child_err) = _channel(1), _channel(2)
    forward_to = _catch_signals()
    try:
        child = subprocess.Popen(command, stdout=child_out, stderr=child_err, env=environment, close_fds=False)
    except OSError as error:
        os.write(2, why := os.fsencode(f"Cannot run {command[0]}: {error.strerror}. Check its name and mode.\n"))
        return 127 if isinstance(error, FileNotFoundError) else 126, why
    finally:
        os.close(child_out)
        os.close(child_err)
    forward_to(child)
    output = _relay(child, {out: 1, err: 2})
    status = child.wait()
    return status if status >= 0 else 128 - status, output


def _channel(destination: int) -> tuple[int, int]:
    """Open a pipe, or a terminal in place of a terminal, lest the command drop its colours and hold output back."""
    if not os.isatty(destination):
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(destination))
    return ours, theirs


def _catch_signals() -> Callable[[subprocess.Popen[bytes]], None]:
    """Catch signals to pass on, from before the command starts, so that none can end us and leave it running."""
    children: list[subprocess.Popen[bytes]] = []
    early: list[int] = []

    def forward(number: int, frame: object) -> None:
        if not children:
            early.append(number)
        elif not (number in _FROM_KEYBOARD and _in_foreground()):  # there, the terminal has signalled it already
            children[0].send_signal(number)

    def forward_to(child: subprocess.Popen[bytes]) -> None:
        children.append(child)
        for number in early:
            child.send_signal(number)

    for number in _FORWARDED:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, forward)
    return forward_to


def _in_foreground() -> bool:
    with suppress(OSError), os.fdopen(os.open(os.ctermid(), os.O_RDONLY), "rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _relay(child: subprocess.Popen[bytes], destinations: Mapping[int, int]) -> bytes:
    kept, reads_left = b"", READS_AFTER_EXIT
    with selectors.DefaultSelector() as selector:
        for source in destinations:
            selector.register(source, selectors.EVENT_READ)
        while selector.get_map() and reads_left:
            ended = child.poll() is not None
            ready = selector.select(POLL_SECONDS)
            if ended:
                reads_left = reads_left - 1 if ready else 0
            for key, _ in ready:
                data = _read(key.fd)
                kept = (kept + data)[-KEPT_BYTES:]
                if not (data and _pass_on(destinations[key.fd], data)):
                    selector.unregister(key.fd)
                    os.close(key.fd)
    return kept


def _read(source: int) -> bytes:
    try:
        return os.read(source, KEPT_BYTES)
    except OSError:  # how a terminal says that its other end has closed
        return b""


def _pass_on(destination: int, data: bytes) -> bool:
    """Write the data out. False once the reader has gone, as after `| head`, which the command should notice too."""
    try:
        while data:
            data = data[os.write(destination, data) :]
    except OSError as error:  # a closed terminal or a full disk must not cost the ping
        return not isinstance(error, BrokenPipeError)
    return True
