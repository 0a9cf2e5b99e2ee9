"""The worker's log never waits for a handler, and holds a bounded number of lines."""

import logging
import threading

import pytest

from cicada.worker import queued_log
from cicada.worker.queued_log import QueuedLog
from cicada.worker.router import logger
from tests.support.waiting import wait_until

PATIENCE = 30


class Gated(logging.Handler):
    """Blocks until it is opened, and raises for the line "raise"."""

    def __init__(self):
        super().__init__()
        self.is_entered, self.is_open = threading.Event(), threading.Event()
        self.records = []

    @property
    def lines(self):
        return [record.getMessage() for record in self.records]

    def emit(self, record):
        self.is_entered.set()
        self.is_open.wait(PATIENCE)
        if record.msg == "raise":
            raise OSError("disk full")
        self.records.append(record)


@pytest.fixture
def handler(caplog):
    caplog.set_level(logging.INFO, logger.name)
    gated = Gated()
    logger.addHandler(gated)
    yield gated
    gated.is_open.set()
    logger.removeHandler(gated)


def blocked_log(handler):
    log = QueuedLog()
    log.log(logging.INFO, "first")
    assert handler.is_entered.wait(PATIENCE)
    return log


@pytest.mark.parametrize("is_finishing", [False, True])
def test_a_blocked_log_keeps_so_many_lines_and_counts_the_rest(handler, monkeypatch, is_finishing):
    monkeypatch.setattr(queued_log, "MOST_WAITING", 3)
    log = blocked_log(handler)
    for number in range(10):
        log.log(logging.INFO, "%d", number)
    assert not (is_finishing and log.finish(0))
    handler.is_open.set()
    wait_until(lambda: len(handler.lines) == 5)
    assert log.finish(PATIENCE)
    assert handler.lines == ["first", "0", "1", "2", "The log was blocked, and lacks 7 lines"]


def test_a_log_that_is_started_again_while_blocked_loses_nothing(handler):
    log = blocked_log(handler)
    log.log(logging.INFO, "before")
    assert not log.finish(0)
    log.log(logging.INFO, "between")
    log.start()
    log.log(logging.INFO, "after")
    handler.is_open.set()
    assert log.finish(PATIENCE)
    assert handler.lines == ["first", "before", "between", "after"]


def test_handlers_get_the_exception_and_may_raise(handler):
    handler.is_open.set()
    log, error = QueuedLog(), ValueError("bad")
    log.log(logging.DEBUG, "below the level")
    log.log(logging.INFO, "raise")
    log.log(logging.ERROR, "failed", error=error)
    assert log.finish(PATIENCE)
    assert handler.lines == ["failed"]
    assert handler.records[0].exc_info[1] is error
