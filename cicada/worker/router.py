"""Which function handles which type of task."""

import logging
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from inspect import isasyncgenfunction, isawaitable, isgeneratorfunction
from typing import Any, TypeVar

from cicada.core.errors import BadInputError, InvalidScheduleError, NotFoundError
from cicada.core.schedule.fields import read_field
from cicada.core.time.durations import format_duration
from cicada.operations.schedules.edits import FleetFacts, creation
from cicada.worker.task import Task

Handler = Callable[[Task], Any]
# The task is None for an error of the worker's own.
ErrorHook = Callable[[BaseException, Task | None], Any]
_H = TypeVar("_H", bound=Handler)
_E = TypeVar("_E", bound=ErrorHook)

logger = logging.getLogger("cicada.worker")


class Router:
    """An application's task handlers, its declared schedules and its error hooks."""

    def __init__(self) -> None:
        self._by_name: dict[str, Handler] = {}
        self._by_pattern: dict[re.Pattern[str], Handler] = {}
        self._hooks: list[ErrorHook] = []
        # The fields of the schedules declared by `every` and `cron`, by id.
        self.schedules: dict[str, dict[str, object]] = {}

    def task(self, task_type: str | re.Pattern[str]) -> Callable[[_H], _H]:
        """A pattern must match the whole type. Names go first, then patterns in their order."""
        if not (task_type and isinstance(task_type, str | re.Pattern)):
            raise BadInputError('A route needs a type, as in @router.task("feed.pull").')
        is_name = isinstance(task_type, str)
        key = read_field("task_type", task_type, UTC) if is_name else task_type
        routes: dict[Any, Handler] = self._by_name if is_name else self._by_pattern

        def register(handler: _H) -> _H:
            if isgeneratorfunction(handler) or isasyncgenfunction(handler):
                raise BadInputError(f"The handler of {key!r} has a yield, so it would never run.")
            if routes.setdefault(key, handler) is not handler:
                raise BadInputError(f"{key!r} already has a handler. Give each its own type.")
            return handler

        return register

    def every(self, interval: str | float | timedelta, **fields: object) -> Callable[[_H], _H]:
        """Like `cron`, for an interval such as "3s"."""
        text = format_duration(interval) if isinstance(interval, timedelta) else str(interval)
        return self.cron(f"every {text}{'s' * isinstance(interval, int | float)}", **fields)

    def cron(self, mask: str, **fields: object) -> Callable[[_H], _H]:
        """Declares a schedule. Its id and its type are `module.function` unless they are given."""

        def declare(handler: _H) -> _H:
            given = {"interval_mask": mask, **fields}
            name = given.setdefault("task_type", f"{handler.__module__}.{handler.__name__}")
            schedule_id = str(given.pop("schedule_id", name))
            if schedule_id in self.schedules:
                raise InvalidScheduleError(
                    f"{schedule_id!r} is declared twice. Give one of them a schedule_id."
                )
            creation(FleetFacts(datetime.now(UTC)), schedule_id, given)
            self.task(str(name))(handler)
            self.schedules[schedule_id] = given
            return handler

        return declare

    def on_error(self, hook: _E) -> _E:
        """`hook(error, task)` is called when a task fails. For a worker's error, `task` is None."""
        self._hooks.append(hook)
        return hook

    @property
    def is_empty(self) -> bool:
        return not (self._by_name or self._by_pattern)

    @property
    def has_patterns(self) -> bool:
        return bool(self._by_pattern)

    def served_types(self, existing: Iterable[str]) -> list[str]:
        return sorted({*self._by_name, *filter(self._matching, existing)})

    def handler_for(self, task_type: str) -> Handler:
        if handler := self._by_name.get(task_type) or self._matching(task_type):
            return handler
        raise NotFoundError(f"The router has no handler for {task_type!r}.")

    def report(self, error: BaseException, task: Task | None) -> None:
        for hook in self._hooks:
            try:
                call(hook, error, task)
            except Exception:
                logger.exception("An error hook failed")

    def _matching(self, task_type: str) -> Handler | None:
        routes = self._by_pattern.items()
        return next((handler for pattern, handler in routes if pattern.fullmatch(task_type)), None)


def call(function: Callable[..., Any], *arguments: object) -> None:
    """Calls the function and waits for it to end, whether it is `async def` or not."""
    if isawaitable(result := function(*arguments)):
        from cicada.worker.runners.event_loop import run_to_end

        run_to_end(result)
