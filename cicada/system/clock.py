"""The node's own time, for timeouts: it never steps, and it counts time spent suspended."""

import time
from functools import cache


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@cache
def boot_id() -> str:
    """Names this boot. Uptimes and process ids mean nothing in another one."""
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
        return file.read().strip()
