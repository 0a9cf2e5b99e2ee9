"""The resident agent's log: a line for each event, as text or JSON."""

import json
import os
import re
import sys
from contextlib import suppress
from datetime import UTC, datetime

from cicada.core.errors import BadInputError
from cicada.store.connection.database import wait_for_descriptor

# How long a line waits for a reader that has been keeping up.
PATIENCE_SECONDS = 0.25

_LEVELS = {
    "alert_trouble": "error",
    "retention_trouble": "error",
    "trouble": "error",
    "restart_refused": "error",
    "reopen_failed": "error",
    "lines_dropped": "error",
}


class AgentLog:
    """Writes events to a file or to stderr, and drops them while the reader is stalled."""

    def __init__(self, path: str | None, as_json: bool) -> None:
        self._path = path
        self._as_json = as_json
        self._dropped = 0
        try:
            self._descriptor = self._open()
        except OSError as error:
            raise BadInputError(f"Can't write the log file {path}: {error.strerror}.") from None

    def __call__(self, event: str, /, **facts: object) -> None:
        # A reader that has stalled must not stop the jobs.
        if not wait_for_descriptor(
            self._descriptor, True, 0 if self._dropped else PATIENCE_SECONDS
        ):
            self._dropped += 1
            return
        gap = self._line("lines_dropped", {"count": self._dropped}) if self._dropped else ""
        self._dropped = 0
        with suppress(OSError):  # A full disk must not stop the jobs either.
            os.write(self._descriptor, (gap + self._line(event, facts)).encode(errors="replace"))

    def reopen(self) -> bool:
        try:
            rotated, self._descriptor = self._descriptor, self._open()
        except OSError as error:
            self("reopen_failed", cause=str(error))
            return False
        os.close(rotated)
        return True

    def _line(self, event: str, facts: dict[str, object]) -> str:
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        level = _LEVELS.get(event, "info")
        if self._as_json:
            return json.dumps({"time": time, "level": level, "event": event, **facts}) + "\n"
        pairs = (f"{name}={_as_word(value)}" for name, value in facts.items())
        return " ".join([time, level, event, *pairs]) + "\n"

    def _open(self) -> int:
        if self._path is None:
            return os.dup(sys.stderr.fileno())
        return os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o640)


def _as_word(value: object) -> str:
    """Quoted unless it is plain, so that a schedule's id can't forge a line."""
    text = str(value)
    return text if re.fullmatch(r"[\w.:/-]+", text) else json.dumps(text)
