"""A worker's log, written by a thread, so that a handler which blocks costs no task its lease."""

import logging
import threading
from collections import deque
from contextlib import suppress

from cicada.worker.router import logger

MOST_WAITING = 10_000
WRITE_SECONDS = 0.05


class Scribe:
    def __init__(self) -> None:
        self._waiting: deque[logging.LogRecord] = deque()
        self._dropped = 0
        self.start()

    def start(self) -> None:
        """Again after `finish`, or in a forked copy."""
        self._is_finishing = threading.Event()
        self._thread = threading.Thread(
            target=self._write, args=[self._is_finishing], name="cicada-log", daemon=True
        )
        self._thread.start()

    def log(
        self, level: int, text: str, *values: object, error: BaseException | None = None
    ) -> None:
        if len(self._waiting) >= MOST_WAITING:
            self._dropped += 1
        elif logger.isEnabledFor(level):
            trace = (type(error), error, error.__traceback__) if error else None
            self._waiting.append(logger.makeRecord(logger.name, level, "", 0, text, values, trace))

    def finish(self, seconds: float) -> bool:
        """False if the log is blocked."""
        self._is_finishing.set()
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _write(self, is_finishing: threading.Event) -> None:
        is_last = False
        while not is_last:
            is_last = is_finishing.wait(WRITE_SECONDS)
            while self._waiting:
                with suppress(Exception):  # An application's handler may raise.
                    logger.handle(self._waiting.popleft())
            if dropped := self._dropped:
                self._dropped -= dropped
                self.log(logging.WARNING, "The log was blocked, and lacks %d lines", dropped)
