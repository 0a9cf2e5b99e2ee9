"""Sending what a task logs to its run's output."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cicada.worker.task import OutputHandler

_write: ContextVar[Callable[[str], object] | None] = ContextVar("cicada_output", default=None)


class _CurrentOutput(OutputHandler):
    def __init__(self) -> None:
        super().__init__(lambda text: (write := _write.get()) and write(text))

    def emit(self, record: logging.LogRecord) -> None:
        if _write.get():
            super().emit(record)
        elif (fallback := logging.lastResort) and record.levelno >= fallback.level:
            # Our presence must not silence an application that has set up no logging.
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
