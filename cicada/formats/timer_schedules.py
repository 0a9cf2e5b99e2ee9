"""The schedule that behaves as a systemd timer and its service do."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, timedelta
from typing import Any, NamedTuple, TypeVar

from cicada.core.errors import BadInputError
from cicada.core.masks.reading import LONGEST_MASK
from cicada.core.masks.timers import mask_for_timer
from cicada.core.schedule.fields import read_field
from cicada.core.schedule.values import read_variables
from cicada.core.time.durations import format_duration
from cicada.formats.service_commands import ServiceCommand, command_line, read_commands
from cicada.formats.unit_files import (
    UnitFileError,
    UnitSetting,
    name_specifiers,
    read_boolean,
    read_span,
    unquoted,
    with_specifiers,
    written_words,
)

_T = TypeVar("_T")

SYSTEMDS_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_AFTER_BOOT = ("OnBootSec", "OnStartupSec", "OnActiveSec")
_AFTER_RUN = ("OnUnitActiveSec", "OnUnitInactiveSec")
_COMMANDS = ("ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost")
# Nothing is lost with these, or with these values of them.
_WITHOUT_EFFECT = {"Description", "Documentation", "AccuracySec", "FixedRandomDelay"}
_AS_IN_CICADA = {
    "Type": ("simple", "exec", "oneshot", "idle"),
    "StandardOutput": ("journal", "inherit"),
    "StandardError": ("journal", "inherit"),
    "StandardInput": ("null",),
    "Restart": ("no",),
}
# Without these, the command would run with more rights than it had, or on other files.
_INDISPENSABLE = ("RootDirectory", "RootImage", "DynamicUser")


class UnfitTimerError(Exception):
    """A timer is valid, but no schedule can stand in for it."""


class Unit:
    """A unit's settings, with its drop-ins. It remembers which of them nobody has asked for."""

    def __init__(
        self, name: str, settings: list[UnitSetting], specifiers: Mapping[str, str]
    ) -> None:
        self.name = name
        self._section = name.rpartition(".")[2].title()
        self._settings = [each for each in settings if each.section != "Install"]
        self._specifiers = {**specifiers, **name_specifiers(name)}
        self._asked: set[tuple[str, str]] = set()

    def all(self, *keys: str, section: str | None = None) -> list[UnitSetting]:
        """An empty value drops those before it."""
        wanted = {(section or self._section, key) for key in keys}
        self._asked |= wanted
        found: list[UnitSetting] = []
        for each in self._settings:
            if (each.section, each.key) in wanted:
                if each.value:
                    found.append(each)
                else:
                    found.clear()
        return found

    def last(self, read: Callable[[str], _T], *keys: str, section: str | None = None) -> _T | None:
        for setting in self.all(*keys, section=section)[-1:]:
            with _blaming(setting):
                return read(self.expanded(setting.value))
        return None

    def expanded(self, text: str) -> str:
        return with_specifiers(text, self._specifiers)

    def keys_left(self) -> list[str]:
        latest = {(each.section, each.key): each.value for each in self._settings}
        return [
            key if section in ("Unit", self._section) else f"[{section}] {key}"
            for (section, key), value in latest.items()
            if value
            and (section, key) not in self._asked
            and not (key in _WITHOUT_EFFECT or value in _AS_IN_CICADA.get(key, ()))
            and not (key.startswith("X-") or section.startswith("X-"))
        ]


class TimerSchedule(NamedTuple):
    """The fields that a timer and its service decide, and what people should know of them."""

    fields: dict[str, Any]
    warnings: list[str]
    # The ways in which it would run at other times than it did.
    differences: list[str]


def service_name(timer: Unit) -> str:
    name = timer.last(str, "Unit") or timer.name.removesuffix(".timer") + ".service"
    if "/" in name or not name.endswith(".service"):
        raise UnfitTimerError(f"it starts {name}, which is no service")
    return name


def schedule_for(
    timer: Unit, service: Unit, owner: str | None, names_in: Callable[[str], set[str] | None]
) -> TimerSchedule:
    """`owner` has the timer among their own, or is None for one of the system's.

    `names_in` gives the variables that a file sets, or None if there is no such file.
    """
    made = TimerSchedule({}, [], [])
    _add_times(made, timer)
    _add_setting(made, service, owner)
    _add_command(made, service)
    _add_variables(made, service, names_in)
    description = service.last(str, "Description", section="Unit")
    made.fields["schedule_description"] = read_field("schedule_description", description, UTC)
    for unit in (timer, service):
        left = unit.keys_left()
        if conditions := [key for key in left if key.startswith(("Condition", "Assert"))]:
            made.differences.append(
                f"not checked any more: {', '.join(conditions)} of {unit.name}."
            )
        if others := [key for key in left if key not in conditions]:
            made.warnings.append(f"not carried over from {unit.name}: {', '.join(others)}.")
    return made


@contextmanager
def _blaming(setting: UnitSetting) -> Iterator[None]:
    try:
        yield
    except UnitFileError:
        raise
    except BadInputError as error:
        raise setting.error(error) from None


def _add_times(made: TimerSchedule, timer: Unit) -> None:
    masks, zones, after_boot = [], set(), {}
    for setting in timer.all("OnCalendar", *_AFTER_BOOT, *_AFTER_RUN):
        with _blaming(setting):
            value = timer.expanded(setting.value)
            if setting.key == "OnCalendar":
                mask, zone = mask_for_timer(value)
                masks.append(mask)
                zones.add(zone)
            elif setting.key in _AFTER_BOOT:
                after_boot[f"{setting.key}={value}"] = read_span(value)
            else:
                seconds = max(1, round(read_span(value).total_seconds()))
                masks.append(f"every {format_duration(timedelta(seconds=seconds))}")
                made.differences.append(
                    f"{setting.key} counts from the last run, and `{masks[-1]}` goes by the clock."
                )
    delay = timedelta(0)
    if after_boot and not masks:
        masks, delay = ["@reboot"], after_boot.pop(next(iter(after_boot)))
    made.differences.extend(f"the run of {each} is not carried over." for each in after_boot)
    mask = "; ".join(dict.fromkeys(masks))
    if not mask:
        raise UnfitTimerError("it has no OnCalendar, nor any other time, under [Timer]")
    if len(zones) > 1:
        raise UnfitTimerError("its times are in several zones, and a schedule has one")
    if len(mask) > LONGEST_MASK:
        raise UnfitTimerError(f"its times need over {LONGEST_MASK} characters")
    # systemd makes up only for times of the calendar.
    is_persistent = timer.last(read_boolean, "Persistent") and zones
    made.fields.update(
        interval_mask=mask,
        timezone=next(iter(zones), None),
        delay=delay,
        catch_up="latest" if is_persistent else "skip",
        jitter=read_field("jitter", timer.last(read_span, "RandomizedDelaySec") or None, UTC),
    )


def _add_setting(made: TimerSchedule, service: Unit, owner: str | None) -> None:
    for key in _INDISPENSABLE:
        if service.last(read_boolean if key == "DynamicUser" else bool, key):
            raise UnfitTimerError(f"its service needs {key}")

    def field_from(name: str, key: str, prefix: str = "") -> Any:
        return service.last(lambda value: read_field(name, value.removeprefix(prefix), UTC), key)

    user = field_from("run_as", "User") or owner or "root"
    # Otherwise anybody could write User=root, and wait for root to import it.
    if owner and user != owner:
        raise UnfitTimerError(f"it is {owner}'s own, and so can't run as {user}")
    # A oneshot service counts as starting for as long as its command runs.
    is_oneshot = service.last(str, "Type") == "oneshot"
    limits = ("TimeoutStartSec", "TimeoutSec") if is_oneshot else ("RuntimeMaxSec",)
    made.fields.update(
        run_as=user,
        working_dir=field_from("working_dir", "WorkingDirectory", "-") or ("~" if owner else "/"),
        timeout=service.last(read_span, *limits) or None,
    )


def _add_command(made: TimerSchedule, service: Unit) -> None:
    if not (starts := service.all("ExecStart")):
        raise UnfitTimerError(f"{service.name} has no ExecStart under [Service]")
    commands: list[ServiceCommand] = []
    for setting in (each for key in _COMMANDS for each in service.all(key)):
        is_condition = setting.key == "ExecCondition"
        with _blaming(setting):
            commands += read_commands(setting.value, service.expanded, is_condition=is_condition)
    with _blaming(starts[0]):
        if not commands:
            raise BadInputError("it names no program.")
        line, shell = command_line(commands)
        made.fields.update(exec_command=read_field("exec_command", line, UTC), shell=shell)
    prefixes = {prefix for each in commands for prefix in each.prefixes}
    if prefixes & set("+!") and made.fields["run_as"] != "root":
        made.differences.append(
            "a command with the prefix + or ! loses root's rights, and may fail."
        )
    if lost := sorted(prefixes & set("@|")):
        made.warnings.append(f"the prefix {' '.join(lost)} of a command is not carried over.")
    if any(each.is_condition for each in commands):
        made.warnings.append("a run that ExecCondition turns away is logged as a success.")


def _add_variables(
    made: TimerSchedule, service: Unit, names_in: Callable[[str], set[str] | None]
) -> None:
    variables = {"PATH": SYSTEMDS_PATH}
    for setting in service.all("Environment"):
        with _blaming(setting):
            words = [service.expanded(unquoted(each)) for each in written_words(setting.value)]
            variables |= read_variables(words) or {}
    files = {}
    for setting in service.all("EnvironmentFile"):
        with _blaming(setting):
            path = read_field("env_file", service.expanded(setting.value).removeprefix("-"), UTC)
        if (names := names_in(path)) is not None or not setting.value.startswith("-"):
            files[path] = names or set()
        else:
            made.warnings.append(f"{path} does not exist, so it will not be read.")
    if len(files) > 1:
        raise UnfitTimerError("its service reads several files of variables, and a job reads one")
    # To systemd the file's values come first, and to Cicada those of `env` do.
    in_file = set().union(*files.values())
    own = {name: value for name, value in variables.items() if name not in in_file}
    made.fields.update(env=own or None, env_file=next(iter(files), None))
