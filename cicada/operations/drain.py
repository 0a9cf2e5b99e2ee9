"""Taking a node out of service without harm to its jobs."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from cicada.core.errors import CicadaError
from cicada.operations.servers import update_server
from cicada.operations.wording import counted, release_command
from cicada.store import runs, schedules, servers, status
from cicada.store.database import Database
from cicada.store.runs import ActiveRun
from cicada.store.servers import Server

LOOK_EVERY_SECONDS = 0.25
REPORT_EVERY_SECONDS = 30


class Drain(NamedTuple):
    server: Server
    # The enabled schedules that have nowhere to run: its own, and those of pools left empty.
    own: list[str]
    deserted: list[str]
    # Those that it goes on starting for as long as it can't reach the database.
    offline: list[str]


def stop_claims(database: Database, server_id: int) -> Drain:
    server = update_server(database, server_id, {"is_enabled": 0})
    servers.wait_for_starts(database, server_id)
    found = [each.schedule for each in schedules.list_schedules(database, server_id=server_id)]
    own = [schedule for schedule in found if schedule.is_enabled]
    return Drain(
        server,
        [schedule.schedule_id for schedule in own],
        deserted_by(database, server),
        [schedule.schedule_id for schedule in own if schedule.run_offline],
    )


def deserted_by(database: Database, server: Server) -> list[str]:
    """The enabled schedules of this node's pools that have no live node."""
    deserted = status.deserted(database).items
    return [each.schedule_id for each in deserted if set(each.server_tags) <= set(server.tags)]


def wait_for_jobs(
    database: Database,
    server_id: int,
    timeout: timedelta | None,
    report: Callable[[list[ActiveRun]], object],
) -> None:
    """`report` is told what is running when that changes, and now and then if it does not."""
    began = reported_at = time.monotonic()
    reported: list[ActiveRun] = []
    while going := runs.active_runs(database, server_id=server_id, is_started=True):
        now = time.monotonic()
        if going != reported or now - reported_at >= REPORT_EVERY_SECONDS:
            report(going)
            reported, reported_at = going, now
        if all(run.is_lost for run in going):
            raise CicadaError(
                f"The node is silent, with {counted(len(going), 'run')} lost. Bring it back, or "
                f"release each that is dead: {release_command(going[0].run_id)}"
            )
        if timeout is not None and now - began >= timeout.total_seconds():
            raise CicadaError(
                f"Gave up waiting for {counted(len(going), 'run')}. The node stays disabled. "
                "Run drain_server again, or stop them with abort_schedules."
            )
        time.sleep(LOOK_EVERY_SECONDS)
