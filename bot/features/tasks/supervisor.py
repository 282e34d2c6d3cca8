"""The program that tmux runs for each job, so that its output, limits and exit status do not depend on the bot.

It starts for every command, so it imports only what loads at once: not the `bot` package, `pathlib` or `json`.
"""
# ruff: noqa: PTH104, PTH108, PTH123, PTH208

import ctypes
import marshal
import os
import resource
import select
import sys
import termios
import time
import tty
from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # the same without enums, which take longer to load than all the rest
if TYPE_CHECKING or __package__:
    from bot.features.workspace import bytes_used
else:  # as a job's supervisor, with that folder on its path
    from disk_use import bytes_used

PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 1.0
CHECK_SECONDS = 3.0
RECOUNT_SECONDS = 10.0
MEGABYTE = 1 << 20
MAX_WRITE_RATE = 2000 * MEGABYTE  # a second
SMALL_WRITES = MEGABYTE  # what a job may still write to a full workspace or disk, so that it can tidy up


class Recorder:
    """Writes output in segments named by their offsets, and keeps the first and the last two."""

    def __init__(self, limit: int) -> None:
        self._segment, self._size, self._file = limit // 3, 0, -1

    def write(self, data: bytes) -> None:
        while data:
            if self._size % self._segment == 0:
                self._begin_segment()
            written = os.write(self._file, data[: self._segment - self._size % self._segment])
            self._size, data = self._size + written, data[written:]

    def _begin_segment(self) -> None:
        if self._size:
            os.close(self._file)
        if (stale := self._size - 2 * self._segment) > 0:
            os.unlink(f"output.{stale}")
        self._file = os.open(f"output.{self._size}", os.O_WRONLY | os.O_CREAT, 0o600)


class Quota:
    """Watches the workspace's size. Counting its files is slow, so the disk's free space says when to count again."""

    def __init__(self, workspace: bytes, limit: int) -> None:
        self._workspace, self._limit = workspace, limit
        self._allowed, self._written_within = float("inf"), 0
        self._count()

    @property
    def room(self) -> float:
        return max(self._allowed - self._used, 0)

    @property
    def largest_file(self) -> int:
        """How far a file may grow. A job in a workspace that is far past its quota can only remove files."""
        if self._used <= self._limit:
            return self._limit + SMALL_WRITES
        return 0 if self._is_far_past else SMALL_WRITES

    def is_broken(self) -> bool:
        """Whether this job has taken the workspace past its quota."""
        waited = time.monotonic() - self._counted_at
        if waited < (
            3 * self._counting_took if self._may_be_full() else max(RECOUNT_SECONDS, 200 * self._counting_took)
        ):
            return False
        written = sum(map(bytes_written, descendants()))
        self._count()
        if self._used <= self._allowed:
            self._written_within = written
            return False
        # One that writes little, such as a server, is spared. But space can also be taken without writing.
        return written - self._written_within > SMALL_WRITES or self._is_far_past

    def is_past(self) -> bool:
        """Whether the workspace is past its quota, whoever took it there."""
        if self._used > self._limit or self._may_be_full():
            self._count()
        return self._used > self._limit

    @property
    def _is_far_past(self) -> bool:
        return self._used > 2 * self._limit + SMALL_WRITES

    def _may_be_full(self) -> bool:
        return self._free - free_space(self._workspace) > self.room

    def _count(self) -> None:
        began, self._free = time.monotonic(), free_space(self._workspace)
        try:
            folder = os.open(self._workspace, os.O_RDONLY)
        except OSError:  # a job on the host may remove its own folder
            self._used = 0
        else:
            self._used = bytes_used(folder)
            os.close(folder)
        self._allowed = min(self._allowed, self._limit if self._used <= self._limit else self._used + SMALL_WRITES)
        self._counted_at = time.monotonic()
        self._counting_took = self._counted_at - began


class Supervisor:
    def __init__(self, spec: SimpleNamespace) -> None:
        self.spec, self.recorder = spec, Recorder(spec.max_output_mb * MEGABYTE)
        self.exit_code: int | None = None
        self.written_with_room = 0
        self.quota = Quota(spec.workspace, spec.quota)
        self.signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        if sys.platform == "linux":  # what the job detaches becomes our child, so it can still be found
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        tty.setraw(0)

    def start(self) -> None:
        """Start the job on its own terminal: tmux's is shared with a server that it must not reach or flood."""
        self.terminal, job_side = os.openpty()
        os.set_blocking(self.terminal, False)
        termios.tcsetwinsize(job_side, termios.tcgetwinsize(0))
        if not self.spec.is_tui:
            modes = termios.tcgetattr(job_side)
            modes[tty.OFLAG] &= ~termios.OPOST
            modes[tty.LFLAG] &= ~termios.ECHO
            termios.tcsetattr(job_side, termios.TCSANOW, modes)
        self.child = os.fork()
        if self.child == 0:
            try:
                os.login_tty(job_side)
                become_job(self.spec, self.quota.largest_file)
            except OSError as error:
                os.write(2, f"The job could not start: {error}\n".encode())
            finally:
                os._exit(126)

    def relay(self) -> str | None:
        """Copy input and output until the job ends.

        Returns the limit that it broke, "" if it exited, or None if we were told to stop.
        """
        began = time.monotonic()
        deadline, next_check = began + (self.spec.timeout or float("inf")), began + 0.1
        next_quota_check = next_check
        while self.exit_code is None:
            if (now := time.monotonic()) >= deadline:
                return "timeout"
            if now >= next_check:
                room = free_space(self.spec.workspace) - self.spec.kept_free
                if broken := self.broken_limit(room):
                    return broken
                next_check = now + min(now - began, CHECK_SECONDS, max(room / MAX_WRITE_RATE, 0.1))
            if now >= next_quota_check:
                if self.quota.is_broken():
                    return "quota"
                next_quota_check = now + min(CHECK_SECONDS, max(self.quota.room / MAX_WRITE_RATE, 0.1))
            pause = min(deadline, next_check, next_quota_check) - now
            ready, _, _ = select.select([self.terminal, self.signals, 0], [], [], pause)
            if self.terminal in ready:
                self.copy_output()
            if self.signals in ready:
                if set(os.read(self.signals, 4096)) != {signal.SIGCHLD}:
                    return None
                self.reap()
            if 0 in ready and not self.copy_input():
                return None
        return ""

    def broken_limit(self, room: int) -> str:
        processes = descendants()
        if sum(processes.values()) > self.spec.max_processes:
            return "processes"
        if sum(map(private_pages, processes)) * resource.getpagesize() > self.spec.max_memory_mb * MEGABYTE:
            return "memory"
        written = sum(map(bytes_written, processes))
        if room > 0 or self.spec.on_host:  # there it may be writing to another disk
            self.written_with_room = written
        return "disk" if written - self.written_with_room > SMALL_WRITES else ""

    def copy_output(self) -> bool:
        try:
            data = os.read(self.terminal, 1 << 16)
        except OSError:
            return False
        self.recorder.write(data)
        if self.spec.is_tui:
            os.write(1, data)
        return bool(data)

    def copy_input(self) -> bool:
        """Pass on what was typed. False once tmux has gone."""
        try:
            typed = os.read(0, 4096)
            os.write(self.terminal, typed)
        except OSError as error:
            return isinstance(error, BlockingIOError)  # the job is not reading its input
        return bool(typed)

    def reap(self) -> bool:
        """Collect the processes that have ended, and say whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.child:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.exit_code = code if code >= 0 else 128 - code
        except ChildProcessError:
            return False
        return True

    def end_tree(self, grace: float) -> None:
        send([-self.child, *descendants()], signal.SIGTERM)
        patience = time.monotonic() + grace
        # A process that we may not signal, such as one started with sudo, must not hold up the report.
        while self.reap() and time.monotonic() < patience + 3:
            if time.monotonic() >= patience:
                send([-self.child, *descendants()], signal.SIGKILL)
            if select.select([self.signals], [], [], 0.02)[0]:
                os.read(self.signals, 4096)


def become_job(spec: SimpleNamespace, largest_file: int) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a child would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.nice(5)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (spec.max_memory_mb * MEGABYTE,) * 2)
    if not spec.on_host:  # a file can be allocated faster than any check
        largest = min(largest_file, max(free_space(spec.workspace) - spec.kept_free // 2, 32 * SMALL_WRITES))
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))
    os.chdir(spec.workspace)
    if spec.identity:
        user, group = spec.identity
        os.fchown(0, user, group)
        if spec.on_host:  # the sandbox changes user itself, once it is set up
            os.setgroups([])
            os.setgid(group)
            os.setuid(user)
    os.execve(spec.argv[0], spec.argv, spec.environment)


def descendants() -> dict[int, int]:
    """Every process below this one, with its number of threads. Empty where there is no /proc."""
    found, unvisited = {}, [os.getpid()]
    while unvisited:
        process = unvisited.pop()
        try:
            threads = os.listdir(f"/proc/{process}/task")
            found[process] = len(threads)
            for thread in threads:
                unvisited += map(int, read(f"/proc/{process}/task/{thread}/children").split())
        except OSError:
            continue  # it has just ended
    found.pop(os.getpid(), None)
    return found


def private_pages(process: int) -> int:
    try:
        _, resident, shared, *_ = read(f"/proc/{process}/statm").split()
    except OSError:
        return 0
    return int(resident) - int(shared)


def bytes_written(process: int) -> int:
    """How much the process, and its children that have ended, have written to a disk."""
    try:
        return int(read(f"/proc/{process}/io").partition(b"write_bytes:")[2].split()[0])
    except OSError:
        return 0


def free_space(folder: bytes) -> int:
    try:
        disk = os.statvfs(folder)
    except OSError:  # a job on the host may remove its own folder
        disk = os.statvfs(".")
    return disk.f_bavail * disk.f_frsize


def send(processes: list[int], number: int) -> None:
    for process in processes:
        try:
            os.kill(process, number)
        except OSError:
            continue


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def publish(path: str, text: str) -> None:
    with open(f"{path}.new", "wb") as file:
        file.write(text.encode())
    os.rename(f"{path}.new", path)


def save_screen(command: list[str]) -> None:
    import subprocess

    with open("screen", "wb") as file:
        subprocess.run(command, stdout=file, cwd="..", check=False)


def main(folder: str) -> None:
    os.chdir(folder)
    spec = SimpleNamespace(**marshal.loads(read("spec")))
    os.unlink("spec")  # so a job that is launched twice still runs once
    supervisor = Supervisor(spec)
    publish("pid", str(os.getpid()))
    os.write(os.open("alive", os.O_RDWR), b".")  # held open until this process ends, however it ends
    supervisor.start()
    reason = None
    try:
        reason = supervisor.relay()
    finally:
        supervisor.end_tree(0 if reason in ("processes", "memory", "disk", "quota") else GRACE_SECONDS)
    while supervisor.copy_output():
        pass
    if spec.is_tui:
        save_screen(spec.capture)
    if reason == "" and supervisor.quota.is_past():
        publish("past_quota", "")
    if reason is not None:
        publish("status", reason or str(supervisor.exit_code))
    os._exit(0)  # the bot is waiting, and there is nothing to tidy
