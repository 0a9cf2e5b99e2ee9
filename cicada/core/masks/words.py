"""A mask in words, for people to check against what they meant."""

from itertools import groupby

from cicada.core.masks.cron_fields import LAST, CronFields, parse_cron
from cicada.core.masks.english import Interval
from cicada.core.masks.ticks import kind_of, meaning_of
from cicada.core.time.english_words import WEEKDAYS, clock_of, listed
from cicada.core.time.timeline import DAY, HOUR

_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
_OCCURRENCES = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", LAST: "last"}
_WITHOUT_TICKS = {"reboot": "Once each time the node boots", "manual": "Only when asked to run"}
_MOST_TIMES_LISTED = 6


def in_words(mask: str) -> str:
    """A capitalised phrase with no full stop. Raises InvalidScheduleError for a bad mask."""
    if words := _WITHOUT_TICKS.get(kind_of(mask)):
        return words
    meaning = meaning_of(mask)
    if isinstance(meaning, Interval):
        return _interval(meaning)
    fields = parse_cron(meaning)
    return ", ".join(filter(None, [_times(fields), _days(fields), _months(fields)]))


def _interval(interval: Interval) -> str:
    parts, rest = [], interval.seconds
    for unit, length in (("day", DAY), ("hour", HOUR), ("minute", 60), ("second", 1)):
        amount, rest = divmod(rest, length)
        if amount:
            parts.append(f"{amount} {unit}{'s' if amount > 1 else ''}")
    # "Every day" would suggest a fixed time of day.
    words = "24 hours" if interval.seconds == DAY else listed(parts)
    words = f"Every {words.removeprefix('1 ') if len(parts) == 1 else words}"
    return f"{words}, first at {clock_of(interval.first_at)}" if interval.first_at else words


def _times(fields: CronFields) -> str:
    minutes, hours = sorted(fields.minutes), sorted(fields.hours)
    if len(minutes) * len(hours) <= _MOST_TIMES_LISTED:
        return "At " + listed(f"{hour:02}:{minute:02}" for hour in hours for minute in minutes)
    minute_field, hour_spans = _plain_field(minutes, 60), _spans(hours)
    if len(minutes) == 1 or len(hour_spans) == 1 < len(hours):
        return _described(minute_field, _plain_field(hours, 24, may_step=minutes == [0]))
    # The library would call a whole hour "at 09:00".
    periods = (f"{span[0]:02}:00-{span[-1]:02}:59" for span in hour_spans)
    return f"{_described(minute_field, '*')}, during {listed(periods)}"


def _described(minute_field: str, hour_field: str) -> str:
    from cron_descriptor import Options, get_description

    options = Options()
    options.locale_code = "en_US"
    options.use_24hour_time_format = True
    return str(get_description(f"{minute_field} {hour_field} * * *", options))


def _plain_field(values: list[int], cycle: int, *, may_step: bool = True) -> str:
    """A field for cron_descriptor, which describes any step as even. So it is given a step only if
    that divides the field's cycle.
    """
    if len(values) == cycle:
        return "*"
    step = cycle // len(values)
    if may_step and len(values) > 1 and cycle % step == 0 and values == [*range(0, cycle, step)]:
        return f"*/{step}"
    return ",".join("-".join(map(str, span)) for span in _spans(values))


def _days(fields: CronFields) -> str:
    """The days in words. cron_descriptor does not tell "day or weekday" from "day and weekday"."""
    any_day, any_weekday = len(fields.days - {LAST}) == 31, len(fields.weekdays) == 7
    if (any_day and any_weekday) or (fields.day_or_weekday and (any_day or any_weekday)):
        return "every day" if len(fields.minutes) * len(fields.hours) <= _MOST_TIMES_LISTED else ""
    if any_day:
        return f"on {listed(_weekdays(fields))}"
    days = f"on {_days_of_month(fields.days)} of the month"
    if any_weekday:
        return days
    if fields.day_or_weekday:
        return f"{days} and also on {listed(_weekdays(fields))}"
    return f"{days} if it is {listed(_weekdays(fields), 'or')}"


def _days_of_month(days: frozenset[int]) -> str:
    spans = [" through ".join(map(str, span)) for span in _spans(sorted(days - {LAST}))]
    if spans:
        spans[0] = f"day {spans[0]}"
    return listed([*spans, "the last day"] if LAST in days else spans)


def _weekdays(fields: CronFields) -> list[str]:
    from_monday = sorted(weekday or 7 for weekday in fields.weekdays)
    names = [
        " through ".join(WEEKDAYS[weekday % 7].title() for weekday in span)
        for span in _spans(from_monday)
    ]
    return names + [
        f"the month's {_OCCURRENCES[nth]} {WEEKDAYS[weekday].title()}"
        for weekday, nth in sorted(fields.nth_weekdays)
    ]


def _months(fields: CronFields) -> str:
    if len(fields.months) == len(_MONTHS):
        return ""
    spans = _spans(sorted(fields.months))
    return "only in " + listed(" through ".join(_MONTHS[n - 1] for n in span) for span in spans)


def _spans(values: list[int]) -> list[tuple[int, ...]]:
    """Three or more neighbours as their first and last, and every other value alone."""
    spans: list[tuple[int, ...]] = []
    for _, neighbours in groupby(enumerate(values), lambda pair: pair[1] - pair[0]):
        run = [value for _, value in neighbours]
        spans += [(run[0], run[-1])] if len(run) > 2 else [(value,) for value in run]
    return spans
