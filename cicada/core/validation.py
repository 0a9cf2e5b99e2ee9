"""What is wrong with a schedule, whether a command or plain SQL made it so."""

from collections.abc import Callable

from cicada.core.command import program_words, split_words
from cicada.core.errors import BadInputError
from cicada.core.masks import ticks_of
from cicada.core.schedule import Schedule
from cicada.core.timing import zone_of
from cicada.core.values import read_flag

# These concern one run. The schedule's ticks go on in spite of them.
ONE_RUN_FIELDS = frozenset({"adhoc_execute", "adhoc_parameters", "abort_running"})


def problems_of(schedule: Schedule, server_zone: str | None) -> dict[str, str]:
    """A message for each field that is wrong."""
    problems = {}
    for name, check in _CHECKS.items():
        try:
            check(schedule, server_zone)
        except BadInputError as error:
            problems[name] = f"{name}: {error}"
    return problems


def _check_mask(mask: str | None, server_zone: str | None) -> None:
    if mask is not None:
        ticks_of(mask, zone_of(server_zone))


def _check_dates(schedule: Schedule, _zone: str | None) -> None:
    first, last = schedule.first_run_date, schedule.last_run_date
    if first and last and last < first:
        raise BadInputError("it is before first_run_date, so the schedule would never run.")


_CHECKS: dict[str, Callable[[Schedule, str | None], object]] = {
    "interval_mask": lambda schedule, zone: _check_mask(schedule.interval_mask, zone),
    "smart_interval_mask": lambda schedule, zone: _check_mask(
        schedule.smart_interval_mask or None, zone
    ),
    "last_run_date": _check_dates,
    "exec_command": lambda schedule, _: program_words(schedule.exec_command),
    "parameters": lambda schedule, _: split_words(schedule.parameters),
    "adhoc_parameters": lambda schedule, _: split_words(schedule.adhoc_parameters),
    "is_async": lambda schedule, _: read_flag(schedule.is_async),
    "is_enabled": lambda schedule, _: read_flag(schedule.is_enabled),
    "adhoc_execute": lambda schedule, _: read_flag(schedule.adhoc_execute),
    "abort_running": lambda schedule, _: read_flag(schedule.abort_running),
}
