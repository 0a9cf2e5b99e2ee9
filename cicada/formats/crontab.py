"""A crontab's text, read as Debian's cron reads it, and the marks on lines that Cicada took."""

import re
from collections.abc import Mapping
from datetime import UTC
from typing import NamedTuple

from cicada.core.errors import BadInputError
from cicada.core.masks.cron_fields import parse_cron
from cicada.core.masks.ticks import ticks_of
from cicada.core.schedule.values import read_variables

MOST_LINES = 10_000
MOST_VARIABLES = 200

_MARK = "#cicada:"
_MARKED = re.compile(rf"{_MARK}(\S+) ")
_SETTING = re.compile(r"""("[^"=]+"|'[^'=]+'|[^ \t=]+)[ \t]*=[ \t]*(.*)""")
_LABEL = re.compile(r"#[ \t]*(Ansible|Puppet)(?: Name)?:(.*)", re.IGNORECASE)
_WHOLE_FILE = re.compile(r"#.*\b(?:(ansible) managed|managed by (ansible|puppet))", re.IGNORECASE)


class CrontabEntry(NamedTuple):
    """A line of a crontab that runs a command, with what the lines above it set for it."""

    line_number: int
    mask: str
    # Only a system crontab names the user.
    user: str | None
    command: str
    stdin: str | None
    # The variables that are set above this line.
    variables: Mapping[str, str]
    # "Ansible" or "Puppet", and the name that it gave the line.
    manager: str | None
    label: str | None


class Crontab(NamedTuple):
    """A crontab's entries, and the lines that could not be read."""

    entries: list[CrontabEntry]
    # The cause, by line number.
    problems: dict[int, str]


def parse_crontab(text: str, *, is_system: bool) -> Crontab:
    crontab = Crontab([], {})
    variables: dict[str, str] = {}
    file_manager = manager = label = None
    for number, whole_line in enumerate(_lines_of(text), 1):
        line = whole_line.rstrip("\r\n").lstrip("\ufeff \t")
        try:
            if found := _LABEL.match(line):
                manager, label = found[1].title(), found[2].strip()
            elif found := _WHOLE_FILE.match(line):
                file_manager = (found[1] or found[2]).title()
            elif not line.strip():
                continue
            elif line.startswith("#"):
                manager = label = None  # That label was for an entry that is commented out.
            elif found := _SETTING.fullmatch(line):
                variables = _with_setting(variables, found[1], found[2])
            else:
                entry = CrontabEntry(
                    number, *_read_entry(line, is_system), variables, manager, label
                )
                crontab.entries.append(entry._replace(manager=manager or file_manager))
                manager = label = None
        except BadInputError as error:
            crontab.problems[number] = str(error)
    return crontab


def with_marks(text: str, ids_by_line: Mapping[int, str]) -> str:
    """Comments those lines out. Every other character stays."""
    return "".join(
        f"{_MARK}{ids_by_line[number]} {line}" if number in ids_by_line else line
        for number, line in enumerate(_lines_of(text), 1)
    )


def marks_in(text: str) -> dict[int, str]:
    """The id of the schedule that took each line, by line number."""
    found = enumerate(map(_MARKED.match, _lines_of(text)), 1)
    return {number: mark[1] for number, mark in found if mark}


def without_marks(text: str, live_ids: frozenset[str] = frozenset()) -> str:
    """Restores the marked lines. An entry that was put back, or taken twice, ends up with one."""
    marks = marks_in(text)
    last_lines = {schedule_id: number for number, schedule_id in marks.items()}
    kept = []
    for number, line in enumerate(_lines_of(text), 1):
        if number not in marks:
            kept.append(line)
        elif marks[number] not in live_ids and last_lines[marks[number]] == number:
            kept.append(line.partition(" ")[2])
    return "".join(kept)


def _lines_of(text: str) -> list[str]:
    # Not `splitlines`, which also breaks at form feeds and other characters that cron keeps.
    lines = re.findall(r"[^\r\n]*+(?:\r*\n|\r)|[^\r\n]+", text)
    if len(lines) > MOST_LINES:
        raise BadInputError(f"The crontab has over {MOST_LINES:,} lines. Split it.")
    return lines


def _with_setting(variables: dict[str, str], name: str, value: str) -> dict[str, str]:
    value = value.rstrip(" \t")
    if value.startswith(("'", '"')):
        value, closing, rest = value[1:].partition(value[0])
        if rest or not closing:
            raise BadInputError("a value that begins with a quote must end at the matching quote.")
    if len(variables) >= MOST_VARIABLES:
        raise BadInputError(f"a crontab may set at most {MOST_VARIABLES} variables.")
    return variables | (read_variables({name.strip("'\""): value}) or {})


def _read_entry(line: str, is_system: bool) -> tuple[str, str | None, str, str | None]:
    if line[0] not in "0123456789*@":
        # The line is not quoted in the message, since it may be a mistyped secret.
        raise BadInputError("it is not a job, NAME=VALUE or comment. A job begins with its minute.")
    width = 1 if line[0] == "@" else 5
    *words, rest = re.split(r"[ \t]+", line, maxsplit=width + is_system)
    command, stdin = _split_at_percent(rest)
    if len(words) < width + is_system or not command:
        user = ", a user" if is_system else ""
        raise BadInputError(f"a job needs five time fields or an @name{user}, and a command.")
    mask = " ".join(words[:width]).lower()
    if mask != "@reboot":
        parse_cron(mask)  # The check below would also accept plain English.
        ticks_of(mask, UTC)
    if is_system and not re.fullmatch(r"\w[\w.@-]*\$?", words[-1]):
        raise BadInputError("a user's name must follow the time. Is it a file for --system?")
    if re.match(r"[*?][ \t]", command):
        raise BadInputError("it has more than five time fields. Cron has none for seconds.")
    return mask, words[-1] if is_system else None, command, stdin


def _split_at_percent(text: str) -> tuple[str, str | None]:
    """The command and its input."""
    end = next((each for each in re.finditer(r"\\.|%", text) if each[0] == "%"), None)
    command = re.sub(r"\\([%\\])", r"\1", text[: end.start()] if end else text)
    if not (bare := command.rstrip(" \t")).endswith("\\"):
        command = bare
    if end is None:
        return command, None
    stdin = re.sub(r"\\?%", lambda each: "\n" if each[0] == "%" else "%", text[end.end() :])
    # Cron overlooks backslashes in judging whether the last line is ended.
    is_ended = stdin.rstrip("\\")[-1:] in ("", "\n")
    return command, (stdin if is_ended else stdin + "\n") or None
