"""A program that runs a command, and sees that nothing the command started outlives the call, or the bot.

Run as `process_reaper.py LIFELINE COMMAND…`, where LIFELINE is a pipe that closes when the bot lets go or dies.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: int, command: list[str]) -> int:
    if sys.platform == "linux":  # orphans become our children, even those that left the process group
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(lifeline, False)  # the command inherits only the other descriptors that the bot passed
    try:
        script = subprocess.Popen(command, process_group=0, close_fds=False)
    except OSError as error:
        remedy = "Its first line must be #! and an installed program, and its lines must end in LF, not CRLF."
        print(f"Cannot start {Path(command[0]).name}: {error.strerror}. {remedy}", file=sys.stderr)
        return 127

    def end_when_let_go() -> None:
        os.read(lifeline, 1)
        script.kill()

    threading.Thread(target=end_when_let_go, daemon=True).start()
    code = script.wait()
    with suppress(OSError):
        os.killpg(script.pid, signal.SIGKILL)
    with suppress(OSError):
        while orphans := Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            for orphan in map(int, orphans):
                os.kill(orphan, signal.SIGKILL)
                os.waitpid(orphan, 0)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
