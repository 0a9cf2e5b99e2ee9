"""A worker's log, written by a thread, so that a handler which blocks costs no task its lease."""

import logging
import threading
from contextlib import suppress
from logging.handlers import QueueHandler, QueueListener
from queue import Empty, SimpleQueue

from cicada.worker.router import logger

MOST_WAITING = 10_000

# Unlike a `Queue`, a `SimpleQueue` may be added to from a signal handler. None ends its listener.
Records = SimpleQueue[logging.LogRecord | None]


class QueuedLog:
    """Takes a worker's log lines without ever waiting, and passes them on to `cicada.worker`."""

    def __init__(self) -> None:
        self._handler = _DroppingHandler()
        self.start()

    def start(self) -> None:
        """Starts the thread. Call it again after `finish`, or in a forked process."""
        self._listener = _Listener(self._handler)
        self._listener.start()

    def log(
        self, level: int, text: str, *values: object, error: BaseException | None = None
    ) -> None:
        if logger.isEnabledFor(level):
            trace = (type(error), error, error.__traceback__) if error else None
            self._handler.emit(logger.makeRecord(logger.name, level, "", 0, text, values, trace))

    def finish(self, seconds: float) -> bool:
        """Waits for the lines so far to be written. False if the log is still blocked by then."""
        self._listener.enqueue_sentinel()  # `QueueListener.stop` would wait without a limit.
        return self._listener.has_finished.wait(seconds)


class _DroppingHandler(QueueHandler):
    """Queues records up to MOST_WAITING, and counts those for which there is no room."""

    queue: Records

    def __init__(self) -> None:
        super().__init__(SimpleQueue())
        self.dropped = 0

    def prepare(self, record: logging.LogRecord) -> logging.LogRecord:
        return record  # It stays in this process, so the application's handlers get its exception.

    def enqueue(self, record: logging.LogRecord) -> None:
        if self.queue.qsize() < MOST_WAITING:
            self.queue.put(record)
        else:
            self.dropped += 1

    def move_to_new_queue(self) -> Records:
        """A new listener must not find the sentinel that was meant for a blocked one."""
        old, self.queue = self.queue, SimpleQueue()
        with suppress(Empty):
            while True:
                if record := old.get_nowait():
                    self.queue.put(record)
        old.put(None)
        return self.queue


class _Listener(QueueListener):
    """Gives queued records to the application's handlers, and says how many were dropped."""

    def __init__(self, source: _DroppingHandler) -> None:
        self._source = source
        self._records = source.move_to_new_queue()
        self.has_finished = threading.Event()
        super().__init__(self._records)

    def dequeue(self, block: bool) -> logging.LogRecord:
        if self._records.empty():
            self._report_dropped()
        record = super().dequeue(block)
        if not record:
            self._report_dropped()
            self.has_finished.set()
        return record

    def handle(self, record: logging.LogRecord) -> None:
        with suppress(Exception):  # An application's handler may raise.
            logger.handle(record)

    def _report_dropped(self) -> None:
        if dropped := self._source.dropped:
            self._source.dropped -= dropped
            with suppress(Exception):
                logger.warning("The log was blocked, and lacks %d lines", dropped)
