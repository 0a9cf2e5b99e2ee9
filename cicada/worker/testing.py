"""Calling a handler in a test, with no database."""

import datetime as dt
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import uuid4

from cicada.core.schedule.fields import read_field
from cicada.worker.router import Handler, Router, call
from cicada.worker.runners.capture import logging_to
from cicada.worker.task import SUCCESS, Task, TaskControl


class TaskResult(NamedTuple):
    """What `call_task` returns: how the task ended, and what it logged."""

    # succeeded, failed (by `task.fail`) or handed_back.
    status: str
    # If the tick was handed back, the seconds until it would run again.
    again_after: float | None
    output: str
    # What it gave to `set_result`.
    result: dict[str, Any] | None = None


class _TestControl(TaskControl):
    """Controls a task in `call_task`, where the test says whether the worker is stopping."""

    stops = False

    def is_stopping(self) -> bool:
        return self.stops


def call_task(
    target: Router | Handler,
    task_type: str = "test",
    *,
    data: object = None,
    schedule_id: str = "test",
    scheduled_for: datetime | None = None,
    date: dt.date | None = None,
    inputs: Mapping[str, object] | None = None,
    attempt: int = 1,
    is_stopping: bool = False,
) -> TaskResult:
    """Calls a handler, or a router's handler for that type. What it raises is raised here."""
    handler = target.handler_for(task_type) if isinstance(target, Router) else target
    lines: list[str] = []
    control = _TestControl(lines.append)
    control.stops = is_stopping
    tick = scheduled_for or datetime.now(UTC).replace(microsecond=0)
    stored = read_field("data", data, UTC)
    given = read_field("data", dict(inputs or {}), UTC) or {}
    task = Task(
        str(uuid4()),
        schedule_id,
        task_type,
        tick,
        attempt,
        stored,
        date or tick.date(),
        given,
        control,
    )
    with logging_to(control.write):
        call(handler, task)
    outcome = task.outcome or SUCCESS
    status = outcome.status if outcome.again_after is None else "handed_back"
    return TaskResult(status, outcome.again_after, "".join(lines), control.result)
