"""What /proc says about processes, and which of them belong to a run."""

import os
import resource
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

RUN_ID_VARIABLE = "CICADA_RUN_ID"
_RUN_ID_ENTRY = f"\0{RUN_ID_VARIABLE}=".encode()

# Linux has not enforced this limit since 2.4, but every descendant inherits it, even one that
# clears its environment and leaves its session and its parent. So it can carry a run's mark.
_RLIMIT_LOCKS = 10
_LOCKS_LINE = b"\nMax file locks"


class Process(NamedTuple):
    """One process, as /proc/PID/stat describes it."""

    pid: int
    # Clock ticks since boot. With the pid it names one process, though pids are reused.
    started: int
    parent: int
    group: int
    session: int
    is_alive: bool


def describe(pid: int) -> Process | None:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    if not fields:
        return None
    # A process whose first thread has exited looks like a zombie while its others run.
    is_alive = fields[0] not in (b"Z", b"X") or int(fields[17]) > 1
    return Process(pid, int(fields[19]), int(fields[1]), int(fields[2]), int(fields[3]), is_alive)


def is_alive(pid: int, started: int | None) -> bool:
    """Whether a run's main process still lives."""
    process = describe(pid)
    if process is None:
        return is_hidden_leader(pid)
    return process.started == started and process.is_alive


def is_hidden_leader(pid: int) -> bool:
    """Whether it leads a session, and hidepid keeps it out of /proc as another user's."""
    try:
        return describe(pid) is None and os.getsid(pid) == pid
    except (ProcessLookupError, PermissionError):
        return False


def children_of(pid: int) -> list[int]:
    """The children of the process's first thread, including any that /proc hides."""
    return [int(each) for each in _read(pid, f"task/{pid}/children").split()]


def name_and_user(pid: int) -> tuple[str, int] | None:
    status = _read(pid, "status").decode(errors="replace")
    if not status:
        return None
    name = status.partition("\n")[0].removeprefix("Name:\t")
    return name, int(status.partition("\nUid:")[2].split()[0])


def variables_of(pid: int) -> list[tuple[str, str]]:
    """The environment variables that the process's program began with."""
    entries = (os.fsdecode(each).partition("=") for each in _read(pid, "environ").split(b"\0"))
    return [(name, value) for name, _, value in entries]


def set_mark(run_id: str | None) -> None:
    """Marks this process with the run's mark, or with none, for the next child to inherit."""
    if _can_mark():
        soft_limit = _mark_of(run_id) if run_id else resource.RLIM_INFINITY
        resource.setrlimit(_RLIMIT_LOCKS, (soft_limit, resource.RLIM_INFINITY))


@cache
def _can_mark() -> bool:
    return resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY


def _mark_of(run_id: str) -> int:
    return 2**61 + int.from_bytes(run_id.encode()) % (2**61 - 1)


def own_start_uptime() -> float:
    process = describe(os.getpid())
    assert process is not None
    # Rounded up: a process started on the minute must not seem to be from the minute before.
    return (process.started + 1) / os.sysconf("SC_CLK_TCK")


def peak_memory(pid: int) -> int | None:
    return _bytes_of(_read(pid, "status"), b"VmHWM")


def held_memory(pid: int) -> int:
    """What it has in memory or in swap, but for the pages of files, which the kernel can drop."""
    return _bytes_of(_read(pid, "status"), b"RssAnon", b"RssShmem", b"VmSwap") or 0


def share_of_memory(pid: int) -> int:
    """The same, with each page divided among the processes that share it, if we may see that."""
    rollup = _read(pid, "smaps_rollup")
    if b"\nPss_Anon:" not in rollup:
        return held_memory(pid)
    return _bytes_of(rollup, b"Pss_Anon", b"Pss_Shmem", b"SwapPss") or 0


def _bytes_of(listing: bytes, *names: bytes) -> int | None:
    """The sum of these lines of a file that counts in KiB, or None if it has none of them."""
    rests = [listing.partition(b"\n%s:" % name)[2].split(maxsplit=1) for name in names]
    return 1024 * sum(int(rest[0]) for rest in rests if rest) if any(rests) else None


class ProcessTable:
    """One look at every live process, for any number of runs."""

    def __init__(self, spared: int | None = None) -> None:
        self._by_pid: dict[int, Process] = {}
        self._children: dict[int, list[Process]] = defaultdict(list)
        self._sessions: dict[int, list[Process]] = defaultdict(list)
        self._marked: dict[str, list[Process]] = defaultdict(list)
        self._shown: set[int] = set()
        for name in filter(str.isdigit, os.listdir("/proc")):
            process = describe(int(name))
            if process:
                self._shown.update((process.pid, -process.group))
            if process and process.is_alive and process.pid not in (os.getpid(), spared):
                self._add(process)

    def shows(self, pid: int) -> bool:
        """Whether /proc had it, if only as a zombie. A negative pid is a process group."""
        return pid in self._shown

    def marked(self, run_id: str) -> list[Process]:
        """The processes that inherited the run's id or its mark, wherever they have gone since."""
        return self._marked.get(run_id, []) + self._marked.get(str(_mark_of(run_id)), [])

    def tree(self, run_id: str, known: Iterable[tuple[int, int]]) -> list[Process]:
        """The known and the marked processes, with all their descendants and sessions.

        The oldest come first, and each parent before its children. Signalled in another order, a
        shell could outlive its child for long enough to go on, or to exit as if by itself.
        """
        pending = list(self.marked(run_id))
        for pid, started in known:
            process = self._by_pid.get(pid)
            if process is None:
                # A pid is not reused while a session bears it, so these are its orphans.
                pending += [each for each in self._sessions.get(pid, []) if each.started >= started]
            elif process.started == started:
                pending.append(process)
        found: dict[int, Process] = {}
        while pending:
            process = pending.pop()
            if process.pid not in found:
                found[process.pid] = process
                pending += self._children.get(process.pid, [])
                pending += self._sessions.get(process.pid, [])
        tops = (each for each in found.values() if each.parent not in found)
        ordered = sorted(tops, key=lambda each: (each.started, each.pid))
        for process in ordered:  # The list grows as it is read.
            ordered += self._children.get(process.pid, [])
        return ordered

    def _add(self, process: Process) -> None:
        self._by_pid[process.pid] = process
        self._children[process.parent].append(process)
        self._sessions[process.session].append(process)
        after_name = (b"\0" + _read(process.pid, "environ")).partition(_RUN_ID_ENTRY)[2]
        if after_name:
            self._marked[os.fsdecode(after_name.partition(b"\0")[0])].append(process)
        limits = _read(process.pid, "limits").partition(_LOCKS_LINE)[2].split(maxsplit=1)
        if limits and limits[0].isdigit():
            self._marked[limits[0].decode()].append(process)


def _read(pid: int, name: str) -> bytes:
    """Empty if the process has gone, or is not ours to read."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""
