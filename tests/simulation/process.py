"""The bot's side: `cardloop run` in a fork of a process that has imported it already, so that a restart is cheap."""

import inspect
import json
import os
import re
import signal
import sqlite3
import time
from collections import Counter
from pathlib import Path

from bot.cli import main
from bot.core.clock import Clock
from bot.store import database
from tests.simulation.bugs import BUGS

SPEED = 50
KILL, FULL = "SIGKILL at a commit boundary", "disk full at a commit"


def hurried_ms(origin):
    return int((origin + (time.time() - origin) * SPEED) * 1000)


def live(folder, environment, origin, bug):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with Path("log").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sleep = Clock.sleep
    Clock.now_ms = lambda _: hurried_ms(origin)
    # Long waits keep their length, so that no approval lapses because the machine is busy.
    Clock.sleep = lambda clock, seconds: sleep(clock, seconds / SPEED if seconds < 60 else seconds)
    database._commit = Fuse(database._commit)
    if bug:
        BUGS[bug]().start()
    main(["run"])


class Fuse:
    """While the file `fuse` exists, strikes this process at the first commit boundary that the file does not list.

    A boundary is a side of a unit of work, such as "after outbox.remove #2". The file `blown` then names it.
    """

    def __init__(self, commit):
        self._commit, self._plan, self._counts = commit, None, Counter()

    def __call__(self, db, group, tx):
        try:
            plan = json.loads(Path("fuse").read_text())
        except FileNotFoundError:
            return self._commit(db, group, tx)
        if plan != self._plan:
            self._plan, self._counts = plan, Counter()
        units = [self._name(write) for write in group]
        changes, work = db.total_changes, group[-1].work

        def last_unit(tx):
            result = work(tx)
            if db.total_changes != changes:
                self._cross("before", units)  # with the transaction open
            return result

        group[-1].work = last_unit
        announced = self._commit(db, group, tx)
        if db.total_changes != changes:
            self._cross("after", units)  # on disk, though nobody has been told
        return announced

    def _name(self, write):
        work = inspect.getclosurevars(write.work).nonlocals["work"]
        if getattr(work, "__qualname__", "").startswith("Delivery.persist_and_send"):
            work = inspect.getclosurevars(work).nonlocals["work"]
        work = getattr(work, "func", work)
        self._counts[name := f"{work.__module__.rpartition('.')[2]}.{work.__name__}"] += 1
        return f"{name} #{self._counts[name]}"

    def _cross(self, side, units):
        for boundary in (f"{side} {unit}" for unit in units):
            if re.search(self._plan["only"], boundary) and boundary not in self._plan["spared"]:
                Path("blown").write_text(boundary)
                Path("fuse").unlink(missing_ok=True)
                if self._plan["fault"] == KILL:
                    os.kill(os.getpid(), signal.SIGKILL)
                error = sqlite3.OperationalError("database or disk is full")
                error.sqlite_errorcode = sqlite3.SQLITE_FULL
                raise error
