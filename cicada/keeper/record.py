"""What the node knows about a run, and the file that carries it across crashes.

The file is JSON lines, each adding to those before it, so a torn write loses only itself.
"""

import json
import os
from contextlib import suppress
from typing import Any, NamedTuple

RECORD_VERSION = 1


class Record(NamedTuple):
    run_id: str
    ticket: dict[str, Any]
    boot_id: str
    clock_offset: float
    kill_after: float
    # Times are uptimes of the boot above.
    started_at: float
    timeout: float | None = None
    is_leased: bool = False
    pid: int | None = None
    pid_started: int | None = None
    stop_cause: str | None = None
    stopped_at: float | None = None
    has_ended: bool = False
    ended_at: float | None = None
    # Negative for a signal. None if it can't be known.
    exit_code: int | None = None
    # Why the job did not start, or why its exit code is not known.
    failure: str | None = None
    cpu_seconds: float | None = None
    max_rss_bytes: int | None = None
    output_failure: str | None = None


def record_from(values: dict[str, Any]) -> Record:
    """Ignores what a later release has added."""
    return Record(**{name: values[name] for name in Record._fields if name in values})


def create_record(path: str, record: Record) -> None:
    values = {name: value for name, value in record._asdict().items() if value is not None}
    _write(path, os.O_CREAT | os.O_EXCL, {"version": RECORD_VERSION, **values})


def amend_record(path: str, changes: dict[str, Any]) -> None:
    _write(path, os.O_APPEND, changes)


def rewrite_record(path: str, record: Record) -> None:
    """Bring the file up to date after a write that failed."""
    _write(path, os.O_CREAT | os.O_APPEND, {"version": RECORD_VERSION, **record._asdict()})


def read_record(path: str) -> Record | None:
    """None if not even the first line was written."""
    values: dict[str, Any] = {}
    with open(path, "rb") as file:
        for line in file:
            with suppress(ValueError):
                values.update(json.loads(line))
    if "version" not in values:
        return None
    if values["version"] > RECORD_VERSION:
        raise ValueError(f"{path} was written by a later Cicada: upgrade this node again")
    return record_from(values)


def _write(path: str, flags: int, values: dict[str, Any]) -> None:
    # The newline comes first, so that a line never joins a torn one.
    line = b"\n" + json.dumps(values).encode()
    descriptor = os.open(path, os.O_WRONLY | flags, 0o600)
    try:
        while line:
            line = line[os.write(descriptor, line) :]
    finally:
        os.close(descriptor)
