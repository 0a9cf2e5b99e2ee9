"""A worker's loop, under `run_worker` and inside an application alike."""

import logging
import select
import socket
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from cicada.agent.loop import DATABASE_SETTINGS
from cicada.config import Config
from cicada.core.errors import BadInputError, CicadaError, DatabaseUnavailableError
from cicada.local_db.upkeep import Upkeep
from cicada.operations.connection import open_database
from cicada.operations.schedules.editing import upsert_schedules
from cicada.store.connection.database import Database
from cicada.system.clock import uptime
from cicada.worker.claimed_task import Holding
from cicada.worker.loading import Application
from cicada.worker.rounds import Rounds, new_worker_name
from cicada.worker.router import Router
from cicada.worker.runners.pool import Pool
from cicada.worker.runners.runner import task_of
from cicada.worker.scribe import Scribe
from cicada.worker.task import Holder, Task

MOST_CONCURRENCY = 1000
RETRY_SECONDS = 0.5
# However many notifications come, rounds are this far apart.
CALM_SECONDS = 0.02
# A stopping worker tries this long to log its last results.
PARTING_SECONDS = 10.0
LAST_LINES_SECONDS = 2.0


def require_handlers(router: Router) -> None:
    if router.is_empty:
        raise BadInputError("The router has no handler. Add one with @router.task.")


class Loop:
    def __init__(
        self,
        router: Router,
        config: Config,
        concurrency: int,
        tags: Sequence[str] | None,
        application: Application | None = None,
    ) -> None:
        require_handlers(router)
        self.scribe = Scribe()
        self.name = new_worker_name()
        self._router = router
        self._config = config
        self._upkeep = Upkeep(config)
        self._pool = Pool(router, application, concurrency, config.node.kill_after, self._report)
        self.database = Database(
            config.database,
            # A connection that hangs must leave time to renew over another.
            statement_seconds=max(config.node.lease / 3, 5),
            lock_seconds=1,
            local_settings=DATABASE_SETTINGS,
            wait=self._wait_for_database,
        )
        self._rounds = Rounds(
            self.name, router, tags, config.node, self.database, self._pool, self.scribe
        )
        self._bell, self._bell_push = socket.socketpair()
        self._bell_push.setblocking(False)
        # A slow hook must not cost the tasks their leases.
        self._hooks = ThreadPoolExecutor(1, "cicada-hooks")
        self._unheard: deque[tuple[BaseException, Task | None]] = deque()
        self._preparation: Callable[[Database], object] | None = None
        self._trouble: str | None = None
        self._is_prepared = self._is_aborting = self.is_stopping = False

    @property
    def is_in_trouble(self) -> bool:
        return self._trouble is not None

    @property
    def process_ids(self) -> list[int]:
        return self._pool.process_ids

    def prepare(self, first: Callable[[Database], object] | None = None) -> None:
        """Makes the declared schedules, or leaves that for later if the database is away."""
        self._preparation = first
        self._upkeep.work_and_wait()
        try:
            self._prepare()
        except DatabaseUnavailableError as error:
            self._note_trouble(error)
        except BaseException:
            self._close()
            raise

    def run(self, between_rounds: Callable[[], None] = lambda: None) -> None:
        self.scribe.log(logging.INFO, "Worker %s started", self.name)
        try:
            busy_at = uptime()
            while not (self.is_stopping and self._may_leave(busy_at)):
                self._rest_until(self._play())
                between_rounds()
                if self._pool.going or not self.is_stopping:
                    busy_at = uptime()
            if unlogged := len(self._pool.held):
                self.scribe.log(
                    logging.ERROR, "%d runs could not be logged, and will show as lost", unlogged
                )
            elif not self._trouble:
                with suppress(CicadaError):
                    self._rounds.leave()
            self.scribe.log(logging.INFO, "Worker %s stopped", self.name)
        finally:
            self._close()

    def stop(self, abort: bool = False) -> None:
        """Safe from any thread, and from a signal handler."""
        self.is_stopping, self._is_aborting = True, self._is_aborting or abort
        self._pool.announce_stop()
        self.wake()

    def wake(self) -> None:
        with suppress(OSError):
            self._bell_push.send(b".")

    def go_on_as_copy(self) -> None:
        """After a fork, which copies no thread: see the running tasks out, and take no more."""
        self._hooks = ThreadPoolExecutor(1, "cicada-hooks")
        for _ in range(len(self._unheard)):
            self._hooks.submit(self._call_hooks)
        self._is_prepared = True  # The schedules are the new code's to declare.
        self.stop()

    def _may_leave(self, busy_at: float) -> bool:
        return self._rounds.is_settled or uptime() > busy_at + PARTING_SECONDS

    def _prepare(self) -> None:
        with open_database(self._config) as database:
            if self._preparation:
                self._preparation(database)
            if declared := self._router.schedules:
                # Only a new one is enabled, so what an operator has switched off stays off.
                defaults = {**self._config.defaults, "is_enabled": 1}
                upsert_schedules(database, declared, defaults=defaults)
        self._is_prepared = True

    def _play(self) -> float:
        self._upkeep.work()
        try:
            if not self._is_prepared:
                self._prepare()
            next_at = self._rounds.play(self.is_stopping)
        except Exception as error:
            if not (self._is_prepared or isinstance(error, DatabaseUnavailableError)):
                raise
            self._note_trouble(error)
            self._pool.is_hungry = False
            return uptime() + RETRY_SECONDS
        if self._trouble:
            self.scribe.log(logging.INFO, "Recovered")
            self._trouble = None
        return 0.0 if self.is_stopping and self._rounds.is_settled else next_at

    def _rest_until(self, moment: float) -> None:
        calm_until, bell = uptime() + CALM_SECONDS, self._bell.fileno()
        while uptime() < moment and not self._pool.is_hungry:
            if self.database.take_notifications():
                moment = min(moment, calm_until)
            descriptors = [each for each in (bell, self.database.descriptor) if each is not None]
            if self._serve_pool(dict.fromkeys(descriptors, select.POLLIN), moment - uptime()):
                with suppress(BlockingIOError):
                    self._bell.recv(256, socket.MSG_DONTWAIT)
                    return

    def _wait_for_database(self, descriptor: int, for_writing: bool, seconds: float) -> bool:
        event = select.POLLOUT if for_writing else select.POLLIN
        return self._serve_pool({descriptor: event}, seconds)

    def _serve_pool(self, descriptors: dict[int, int], seconds: float) -> bool:
        if self._is_aborting:
            for holding in self._pool.going:
                holding.stop("aborted", uptime())
        return self._pool.wait(descriptors, seconds)

    def _note_trouble(self, error: Exception) -> None:
        if isinstance(error, DatabaseUnavailableError):
            self._rounds.outage_at = uptime()
        if self._trouble != str(error):
            self._trouble = str(error)
            self._report(error, None)

    def _report(self, error: BaseException, holding: Holding | None) -> None:
        if holding is None:
            unforeseen = None if isinstance(error, CicadaError) else error
            self.scribe.log(logging.ERROR, "%s", error, error=unforeseen)
        task = task_of(holding.task, Holder(lambda _: None)) if holding else None
        self._unheard.append((error, task))
        with suppress(RuntimeError):  # The interpreter is exiting.
            self._hooks.submit(self._call_hooks)

    def _call_hooks(self) -> None:
        try:
            self._router.report(*self._unheard[0])
        finally:
            self._unheard.popleft()

    def _close(self) -> None:
        self._pool.close()
        self.database.close()
        self._hooks.shutdown()
        self._bell.close()
        self._bell_push.close()
        self.scribe.finish(LAST_LINES_SECONDS)
