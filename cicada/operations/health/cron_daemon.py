"""Whether a cron daemon runs on this machine."""

import os
from contextlib import suppress

import psutil

NAMES = ("cron", "crond", "fcron", "supercronic")
PID_FOLDER = "/var/run"


def is_cron_running() -> bool | None:
    """None if this user can't tell."""
    if any(each.info["name"] in NAMES for each in psutil.process_iter(["name"])):
        return True
    if not _are_processes_hidden():
        return False
    pids = []
    for name in NAMES:
        with suppress(OSError, ValueError), open(f"{PID_FOLDER}/{name}.pid", "rb") as file:
            pids.append(int(file.read()))
    return any(map(_exists, pids)) if pids else None


def _are_processes_hidden() -> bool:
    mounts = {each.mountpoint: each.opts for each in psutil.disk_partitions(all=True)}
    return os.geteuid() != 0 and "hidepid=" in mounts.get("/proc", "")


def _exists(pid: int) -> bool:
    """The kernel gives this answer even for a process that /proc hides."""
    try:
        os.getsid(pid)
    except ProcessLookupError:
        return False
    return True
