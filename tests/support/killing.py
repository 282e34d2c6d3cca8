"""Runs a `cardloop` command again and again, killing it just before its Nth step on disk.

Arguments: the folder to run in, then the command. Each line of input gives an N, and is answered with the exit status.
"""

import os
import signal
import sys

import bot.cli.restoring  # noqa: F401  # so that each fork need not import it
from bot.cli import main
from bot.core.config import Config
from bot.loading import bundled_features

STEPS = {"os.rename", "os.remove", "os.mkdir", "os.symlink", "shutil.copyfile", "shutil.rmtree", "sqlite3.connect"}


def run(arguments, steps_left):
    def count(event, _):
        nonlocal steps_left
        if event in STEPS and not (steps_left := steps_left - 1):
            os.kill(os.getpid(), signal.SIGKILL)

    os.dup2(2, 1)
    sys.addaudithook(count)
    try:
        main(arguments)
    except SystemExit as ending:
        os._exit(ending.code or 0)
    finally:
        os._exit(1)


if __name__ == "__main__":
    bundled_features(Config())
    os.chdir(sys.argv[1])
    for line in sys.stdin:
        if not (child := os.fork()):
            run(sys.argv[2:], int(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
