"""Sending what a task logs to its run's output."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cicada.worker.task import OutputHandler

_write: ContextVar[Callable[[str], object] | None] = ContextVar("cicada_output", default=None)


class _CurrentOutput(OutputHandler):
    """Writes each record to the output of the task that logged it, if a task did."""

    def __init__(self) -> None:
        super().__init__(lambda text: (write := _write.get()) and write(text))

    def emit(self, record: logging.LogRecord) -> None:
        if _write.get():
            super().emit(record)
        elif (fallback := logging.lastResort) and record.levelno >= fallback.level:
            # With this handler on the root, `logging` no longer falls back to stderr. Do that for
            # it, so that an application which has set up no logging is not silenced.
            logger: logging.Logger | None = logging.getLogger(record.name)
            while logger and logger.handlers in ([], [self]):
                logger = logger.parent
            if logger is None:
                fallback.handle(record)


_HANDLER = _CurrentOutput()


@contextmanager
def logging_to(write: Callable[[str], object]) -> Iterator[None]:
    if _HANDLER not in logging.root.handlers:
        logging.root.addHandler(_HANDLER)
    token = _write.set(write)
    try:
        yield
    finally:
        _write.reset(token)


def is_captured() -> bool:
    return _write.get() is not None
