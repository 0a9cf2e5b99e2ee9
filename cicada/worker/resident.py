"""`run_worker`: the loop with processes for its tasks, until a signal stops it."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from logging.handlers import WatchedFileHandler

from cicada.agent.resident import RESTART_SIGNALS, SIGNALS, STOP_SIGNALS
from cicada.config import Config
from cicada.core.errors import BadInputError
from cicada.operations.apply import apply_files
from cicada.operations.apply_files import read_files
from cicada.worker.hands import child_command
from cicada.worker.loading import Application
from cicada.worker.loop import Loop
from cicada.worker.router import logger

TRIAL_SECONDS = 60


def run_worker(
    config: Config,
    application: Application,
    concurrency: int,
    tags: Sequence[str] | None,
    schedule_files: Sequence[str],
    log_file: str | None,
) -> None:
    environment, folder = dict(os.environ), os.getcwd()
    files = read_files(schedule_files) if schedule_files else None
    router = application.load()
    os.chdir(folder)
    log = _set_up_logging(log_file)
    loop = Loop(router, config, concurrency, tags, application)
    signals = _Signals(loop, child_command(application, [], list(config.source)), log)
    loop.prepare(lambda database: files and apply_files(database, files, config.defaults))
    loop.run()
    # Held back until the new code has its handlers.
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    if not signals.was_told_to_stop:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


class _Signals:
    def __init__(self, loop: Loop, trial: list[str], log: logging.Handler | None) -> None:
        self._loop = loop
        self._trial = trial
        self._log = log
        self.was_told_to_stop = False
        for number in SIGNALS:
            signal.signal(number, self._take)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)

    def _take(self, number: int, _frame: object) -> None:
        if number in STOP_SIGNALS:
            self._loop.stop(abort=self.was_told_to_stop)
            self.was_told_to_stop = True
        elif number in RESTART_SIGNALS and not self._loop.is_stopping:
            threading.Thread(target=self._restart, daemon=True).start()
        elif isinstance(self._log, WatchedFileHandler):
            threading.Thread(target=logger.info, args=["Log reopened"], daemon=True).start()

    def _restart(self) -> None:
        try:
            subprocess.run(
                self._trial, capture_output=True, text=True, timeout=TRIAL_SECONDS, check=True
            )
        except subprocess.CalledProcessError as error:
            logger.error("Restart refused: %s", error.stderr.strip().rpartition("\n")[2])
        except (OSError, subprocess.TimeoutExpired) as error:
            logger.error("Restart refused: %s", type(error).__name__)
        else:
            logger.info("Restarting, once the tasks that are going have ended")
            self._loop.stop()


def _set_up_logging(path: str | None) -> logging.Handler | None:
    """An application that sets up logging as it is imported keeps its own."""
    if logging.root.handlers and path is None:
        return None
    try:
        handler = WatchedFileHandler(path, encoding="utf-8") if path else logging.StreamHandler()
    except OSError as error:
        raise BadInputError(f"Can't write the log file {path}: {error.strerror}.") from None
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.root.addHandler(handler)
    logger.setLevel(logger.level or logging.INFO)
    return handler
