"""The schema that this release has, and the check that a database has it too.

Migrations change tables, and each runs once. Routines (functions, views and triggers) are kept
whole in `routines/`, with placeholders for the lists that `field_sql` makes from the declared
fields. Run as a module, this prints `setup/schema.sql`.
"""

import os
import re
from functools import cache
from hashlib import sha256

from cicada import __version__
from cicada.core.errors import CicadaError, DatabaseUnavailableError
from cicada.store.connection.database import Database, Row
from cicada.store.connection.statements import FOLDER, read_sql, sql_files, statement
from cicada.store.field_sql import fragments


def _number_of(migration: str) -> int:
    return int(os.path.basename(migration).partition("_")[0])


VERSION = _number_of(sql_files("migrations")[-1])

# In the order of installation: a view or a function in plain SQL must come after what it uses.
_ROUTINES = (
    "schedules/definitions",
    "teams/places",
    "rewinds/noticing",
    "nodes/liveness",
    "nodes/leaving",
    "nodes/waking",
    "history/update_times",
    "runs/skipped_ticks",
    "schedules/cursors",
    "schedules/flags",
    "schedules/freezes",
    "calendars/copies",
    "schedules/triggers",
    "nodes/triggers",
    "schedules/retired_cursors",
    "schedules/targets",
    "nodes/pools",
    "runs/waits",
    "limits/turns",
    "limits/triggers",
    "wise/limits",
    "wise/log",
    "wise/runs",
    "wise/schedules",
    "nodes/check_in",
    "schedules/shifts",
    "runs/claims",
    "pipelines/graph",
    "pipelines/outcomes",
    "pipelines/following",
    "runs/starts",
    "runs/attempts",
    "runs/one_offs",
    "runs/output",
    "runs/results",
    "runs/losses",
    "nodes/offline",
    "runs/tasks",
    "pings/keys",
    "pings/runs",
    "nodes/poll",
    "history/changes",
    "history/calendars",
    "troubles/kinds",
    "troubles/places",
    "troubles/runs",
    "troubles/results",
    "troubles/steps",
    "troubles/calendars",
    "troubles/pings",
    "troubles/rewinds",
    "troubles/list",
    "alerts/signals",
    "alerts/states",
    "alerts/watch",
    "alerts/delivery",
    "history/retention",
    "pipelines/timing",
    "rewinds/recalling",
    "rewinds/holding",
    "rewinds/steps",
    "nodes/reads",
    "joined/logins",
    "joined/own_work",
    "joined/own_memory",
    "joined/access",
    "teams/rules",
    "teams/fence",
    "privileges",
)
ROUTINE_FILES = [f"routines/{name}.sql" for name in _ROUTINES]


def check_schema(database: Database) -> str:
    """The fleet's id, if this program can work with the schema."""
    state = schema_state(database)
    if state["version"] < VERSION:
        raise CicadaError(
            f"The database has schema {state['version']}, and this Cicada needs {VERSION}. "
            "Run: cicada init_db"
        )
    if state["oldest_program"] > VERSION:
        raise CicadaError(
            f"The database has schema {state['version']}, which is too new for this Cicada. "
            "Upgrade Cicada on this machine: git pull && make"
        )
    # Checkouts between two releases have one version number, so only the order in which their
    # routines were installed tells which is the older.
    if not is_from_newer_release(state) and routines_digest() not in state["routine_digests"]:
        raise CicadaError(
            "The database's routines are older than this Cicada's. Run: cicada init_db"
        )
    return str(state["fleet_id"])


def schema_state(database: Database) -> Row:
    state = database.row("schema.schema_state")
    if state is None:
        raise DatabaseUnavailableError(
            "The table cicada_schema is empty. Is a restore still under way?"
        )
    return state


def is_from_newer_release(state: Row) -> bool:
    if state["version"] != VERSION:
        return bool(state["version"] > VERSION)
    return _release_order(state["release"] or "0") > _release_order(__version__)


def _release_order(release: str) -> list[int]:
    return [int(part) for part in release.split(".")[:3]]


@cache
def routines_digest() -> str:
    """A digest of the routines' files, and of the SQL that fills their placeholders.

    Every pass computes it, so the files are neither decoded nor filled in.
    """
    digest = sha256(repr(fragments()).encode())
    for path in ROUTINE_FILES:
        with open(f"{FOLDER}/{path}", "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.hexdigest()[:16]


def schema_script() -> str:
    return (
        "-- Cicada's schema, for an empty database. As the database's owner, run:\n"
        "--   psql --dbname=db_cicada --username=cicada --file=setup/schema.sql\n"
        "-- `cicada init_db` does the same, and also upgrades. `make schema` writes this file\n"
        "-- from cicada/store/migrations/ and cicada/store/routines/: edit those.\n\n"
        f"BEGIN;\nSET LOCAL search_path = public;\n\n{migrations_from(0)}\n{routines()}\nCOMMIT;\n"
    )


def migrations_from(first: int) -> str:
    return "\n".join(
        read_sql(path) for path in sql_files("migrations") if _number_of(path) >= first
    )


def table_names() -> list[str]:
    """Every name that a migration has given to a table."""
    created = r"(?:CREATE TABLE (?:IF NOT EXISTS )?|ALTER TABLE \w+\s+RENAME TO )(\w+)"
    return re.findall(created, migrations_from(0))


def routines() -> str:
    """The script that makes the routines, and records that it has."""
    text = _filled_in("\n".join(map(read_sql, ROUTINE_FILES)))
    names = ",\n    ".join(f"('{kind}', '{name}')" for kind, name in routines_made_by(text))
    return (
        f"INSERT INTO cicada_routines (kind, name) VALUES\n    {names}\n"
        "ON CONFLICT (kind, name) DO UPDATE SET is_retired = false;\n\n"
        f"{text}\n"
        + statement("schema.record_routines").format(
            version=VERSION,
            release=__version__,
            digest=routines_digest(),
            checksum=statement("schema.catalog_checksum"),
        )
    )


def _filled_in(sql: str) -> str:
    """Replaces each `{{name}}` with its fragment, whose later lines are indented like the first."""
    by_name = fragments()
    return re.sub(
        r"( *)\{\{(\w+)\}\}",
        lambda found: found[1] + by_name[found[2]].replace("\n", "\n" + found[1]),
        sql,
    )


def routines_made_by(sql: str) -> list[tuple[str, str]]:
    """The kind and name of each function and view."""
    found = re.findall(r"CREATE OR REPLACE (FUNCTION|VIEW)\s+(\w+)", sql)
    return sorted({(kind.lower(), name) for kind, name in found})


if __name__ == "__main__":
    print(schema_script(), end="")
