"""The schedule in question, and the form of what is found out about it."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from typing import NamedTuple

from cicada.core.errors import BadInputError
from cicada.core.masks.ticks import Timing, kind_of
from cicada.core.messages import Command, Message, Part, Wording
from cicada.core.pipelines.pairing import Pairing
from cicada.core.plan import delay_of
from cicada.core.schedule.fields import ONE_RUN_FIELDS
from cicada.core.schedule.validation import problems_of
from cicada.core.time.zones import zone_of
from cicada.operations.schedules.ticks import (
    leading_mask,
    stored_pairing,
    stored_timing,
    stored_zone,
)
from cicada.store.connection.database import Database
from cicada.store.queries import history, runs, schedules, servers


class TickReport(NamedTuple):
    """What became of one tick on one node."""

    verdict: str
    # It follows the schedule's id, to make a sentence.
    text: str
    advice: tuple[Message, ...] = ()
    evidence: tuple[str, ...] = ()
    server_id: int | None = None

    def as_row(self, wording: Wording) -> dict[str, object]:
        return self._asdict() | {"advice": "\n".join(map(wording.of, self.advice)) or None}


class Case:
    """The schedule that is being explained. If it was deleted, `stored` is None."""

    def __init__(self, database: Database, schedule_id: str) -> None:
        self.database = database
        self.schedule_id = schedule_id
        self.stored = next(iter(schedules.list_schedules(database, schedule_id=schedule_id)), None)
        self.now = runs.clock(database)
        self._servers: dict[int, servers.Server | None] = {}
        self.slots = history.slots_of(database, schedule_id)
        self.zone: tzinfo = UTC
        self.timing: Timing | None = None
        self.kind: str | None = None
        self.problem: str | None = None
        self.delay = timedelta(0)
        self.is_on_all = False
        # Set for a step.
        self.pairing: Pairing | None = None
        self.run_when = "succeeded"
        # It is a step with no mask, which takes its upstreams' ticks, if they have any.
        self.takes_ticks = False
        starts = [slot.cursor.ticks_from for slot in self.slots if slot.cursor.ticks_from]
        # When the present timing came into force. None while the schedule is disabled.
        self.timed_since = min(starts, default=None)
        if self.stored:
            schedule, server_zone = self.stored.schedule, self.stored.context.server_zone
            problems = problems_of(schedule, server_zone)
            lasting = [text for name, text in problems.items() if name not in ONE_RUN_FIELDS]
            self.problem = " ".join(lasting) or self.stored.problem
            self.delay = delay_of(schedule, self.stored.cursor.slot, problems)
            self.is_on_all = bool(schedule.server_tags) and schedule.run_on == "all"
            self.run_when = schedule.run_when
            self.takes_ticks = bool(schedule.run_after) and not schedule.has_mask
            cursor = self.stored.cursor._replace(ticks_from=self.timed_since)
            stored = self.stored._replace(cursor=cursor)
            with suppress(BadInputError):
                self.zone = zone_of(schedule.zone_name(server_zone))
                self.timing, self.pairing = stored_timing(stored), stored_pairing(stored)
                self.zone, self.kind = stored_zone(stored), kind_of(leading_mask(stored))
            if self.takes_ticks:
                self.delay = timedelta(0)  # Its delay counts from the end of its upstreams.

    def is_timed_as_today(self, instant: datetime) -> bool:
        return self.timed_since is not None and self.timed_since <= instant

    def is_tick(self, instant: datetime) -> bool:
        return self.timing is not None and self.timing.first_from(instant) == instant

    def when(self, instant: datetime) -> str:
        with suppress(OverflowError):
            instant = instant.astimezone(self.zone)
        return instant.isoformat(" ", "seconds")

    @property
    def is_task(self) -> bool:
        return bool(self.stored and self.stored.schedule.task_type)

    @property
    def is_external(self) -> bool:
        return bool(self.stored and self.stored.schedule.is_external)

    @cached_property
    def all_servers(self) -> dict[int, servers.Server]:
        return {server.server_id: server for server in servers.list_servers(self.database)}

    def server(self, server_id: int | None) -> servers.Server | None:
        """Only a pool's schedule has reason to read all of a large fleet."""
        if not server_id:
            return None
        if self.stored and self.stored.schedule.server_tags:
            return self.all_servers.get(server_id)
        if server_id not in self._servers:
            found = servers.list_servers(self.database, server_id)
            self._servers[server_id] = next(iter(found), None)
        return self._servers[server_id]

    def node(self, server_id: int | None, worker: str | None = None) -> str:
        if worker:
            return f"worker {worker}"
        if server_id is None and self.is_external:
            return "another system"
        if server_id is None:
            return "a worker" if self.is_task else "its pool"
        server = self.server(server_id)
        return server.hostname if server else f"server {server_id}"

    def command(self, name: str, **arguments: object) -> Command:
        return Command(name, schedule_id=self.schedule_id, **arguments)


def advise(*message: Part) -> tuple[Message, ...]:
    """Advice of one line."""
    return (message,)
