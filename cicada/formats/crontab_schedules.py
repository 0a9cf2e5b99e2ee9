"""The schedules that behave as a crontab's entries do, and the routes that replace its mail."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC
from typing import Any, NamedTuple
from urllib.parse import quote

from cicada.core.schedule.fields import read_field
from cicada.formats.crontab import CrontabEntry

_CRONS_VARIABLES = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin"}
# Leading words that tell nothing about a command, with the arguments that go with them.
_PREAMBLE = re.compile(r"(?:(?:cd|test|\[) [^&|;]*+(?:&&|\|\||;) *|\w+=\S* +)*+")


class ImportedEntry(NamedTuple):
    """A crontab's entry, with the id and the user of the schedule that replaces it."""

    schedule_id: str
    user: str
    line: CrontabEntry


def entries_of(
    lines: Iterable[CrontabEntry], node: str, owner: str, file_name: str
) -> list[ImportedEntry]:
    """Gives each entry its id. `file_name` is that of a system crontab, and goes into the ids,
    since two such files may hold the same line or the same label.
    """
    entries = []
    seen: Counter[str] = Counter()
    for line in lines:
        user = line.user or owner
        schedule_id = _id_of(line, node, user, file_name)
        seen[schedule_id] += 1
        repeat = f".{seen[schedule_id]}" if seen[schedule_id] > 1 else ""
        entries.append(ImportedEntry(schedule_id + repeat, user, line))
    return entries


def fields_of(entry: ImportedEntry, *, use_cron_tz: bool) -> dict[str, Any]:
    """The fields that the crontab decides. Raises BadInputError."""
    line = entry.line
    # Cron does not let a crontab set LOGNAME.
    variables = _CRONS_VARIABLES | {k: v for k, v in line.variables.items() if k != "LOGNAME"}
    given = {
        "interval_mask": line.mask,
        "exec_command": line.command,
        "stdin": line.stdin,
        "shell": variables["SHELL"] or _CRONS_VARIABLES["SHELL"],
        "env": variables,
        "run_as": entry.user,
        "working_dir": variables.get("HOME"),
        "timezone": variables.get("CRON_TZ") if use_cron_tz else None,
    }
    return {name: read_field(name, value, UTC) for name, value in given.items()}


def mail_routes(entries: Iterable[ImportedEntry]) -> list[dict[str, list[str]]]:
    ids_by_url = defaultdict(list)
    for schedule_id, user, line in entries:
        if recipients := line.variables.get("MAILTO", "").replace(",", " ").split():
            sender = _address(line.variables.get("MAILFROM") or user)
            # In `to=`, Apprise drops root@localhost if it is beside an address with a dot.
            path = "/".join(quote(_address(each), safe="@") for each in recipients)
            url = f"mailto://localhost/{path}?from={quote(sender, safe='@')}"
            ids_by_url[url].append(schedule_id)
    return [{"schedules": ids, "urls": [url]} for url, ids in ids_by_url.items()]


def _address(name: str) -> str:
    return name if "@" in name else f"{name}@localhost"


def _id_of(line: CrontabEntry, node: str, user: str, file_name: str) -> str:
    prefix = re.sub(r"[\s,]", "_", f"{node[:120]}.{user[:40]}.")
    label = _slug(line.label or "", 70)
    if label and not file_name and label == (line.label or "").lower().replace(" ", "-"):
        return prefix + label
    # An entry with a label keeps its id when its line is edited.
    identity = [line.label] if label else [line.mask, line.command, line.stdin]
    digest = hashlib.sha256(ascii([node, user, file_name, *identity]).encode()).hexdigest()
    return f"{prefix}{label or _slug(_gist(line.command), 30) or 'job'}-{digest[:6]}"


def _gist(command: str) -> str:
    """The program and its first argument, without their folders."""
    words = re.split("[|;&<>#]", _PREAMBLE.sub("", command, count=1))[0].split()
    names = [os.path.basename(word.rstrip("/")) for word in words if word[0] != "-"]
    return " ".join([name for name in names if not name.isdigit()][:2])


def _slug(text: str, longest: int) -> str:
    return "-".join(re.findall("[a-z0-9_]+", text.lower()))[:longest].rstrip("-")
