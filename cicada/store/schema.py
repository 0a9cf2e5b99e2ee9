"""Creating, upgrading and checking the schema. Run as a module, it prints `setup/schema.sql`.

Migrations change tables, and each runs once. Routines (functions, views and triggers) are kept
whole in `routines/`, and are replaced after the migrations.
"""

import os

from cicada.core.errors import CicadaError
from cicada.store.database import Database
from cicada.store.statements import FOLDER, read_sql


def _files_in(folder: str) -> list[str]:
    names = os.listdir(os.path.join(FOLDER, folder))
    return [f"{folder}/{name}" for name in sorted(names) if name.endswith(".sql")]


# Migration 0 is not counted: it is only ever run with the next.
VERSION = len(_files_in("migrations")) - 1


def migrate(database: Database) -> tuple[int, int]:
    """Bring the schema up to date in one transaction. Returns its version before and after."""
    with database.transaction():
        database.rows("schema.lock_schema")
        version = _version_of(database)
        if version < VERSION:
            database.execute(_script_from(version))
        check_schema(database)
    return version, max(version, VERSION)


def check_schema(database: Database) -> str:
    """The fleet's id, if this program can work with the schema."""
    state = database.row("schema.schema_state")
    if state is None:
        raise CicadaError("The table cicada_schema is empty. Is a restore still under way?")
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
    return str(state["fleet_id"])


def schema_script() -> str:
    return (
        "-- Cicada's schema, for an empty database. As the database's owner, run:\n"
        "--   psql --dbname=db_cicada --username=cicada --file=setup/schema.sql\n"
        "-- `cicada init_db` does the same, and also upgrades. `make schema` writes this file\n"
        "-- from cicada/store/migrations/ and cicada/store/routines/: edit those.\n\n"
        f"BEGIN;\nSET LOCAL search_path = public;\n\n{_script_from(0)}\nCOMMIT;\n"
    )


def _version_of(database: Database) -> int:
    (tables,) = database.rows("schema.existing_tables")
    if tables["is_ours"]:
        return int(database.value("schema.schema_state"))
    if tables["has_schedules"]:
        raise CicadaError(
            "The database has a table `schedules` that this Cicada did not make. "
            "Nothing was changed. Use an empty database, or one of Wise's Cicada."
        )
    return 0


def migrations_from(first: int) -> str:
    return "\n".join(map(read_sql, _files_in("migrations")[first:]))


def routines() -> str:
    stamp = f"UPDATE cicada_schema SET version = {VERSION};\n"
    return "\n".join([*map(read_sql, _files_in("routines")), stamp])


def _script_from(version: int) -> str:
    return f"{migrations_from(version + 1 if version else 0)}\n{routines()}"


if __name__ == "__main__":
    print(schema_script(), end="")
