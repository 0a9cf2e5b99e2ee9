"""Moving sequences past the numbers in use, since logical replication copies only the rows."""

from cicada.store import schema
from cicada.store.connection.database import Database

# Columns that hold a sequence's numbers under a different name. The outbox may have been emptied,
# and a channel would then pass over every new alert up to its old position.
_ALSO_HELD_IN = {"alert_id": ["sent_through"]}


def advance(database: Database) -> tuple[str, ...]:
    """Returns the names of those that were behind. None is ever moved back."""
    tables, moved = schema.table_names(), []
    for row in database.rows("upgrade.sequences", tables=tables):
        sequence, column = row["sequence"], row["column_name"]
        aliases = _ALSO_HELD_IN.get(column, [])
        # Read before the sequence, so that a row that is added meanwhile can't make it look behind.
        highest = max(
            _highest(database, [row["table_name"]], [column]), _highest(database, tables, aliases)
        )
        (state,) = database.execute(f"SELECT last_value, is_called FROM {sequence}")
        if state["is_called"] and state["last_value"] >= highest:
            continue
        # The history still has the numbers of deleted rows. It is slow to read, so it is read only
        # for a sequence that has been found to be behind.
        highest = max(highest, _highest(database, tables, [column]))
        if highest >= state["last_value"] + state["is_called"]:
            database.rows("upgrade.set_sequence", sequence=sequence, value=highest)
            moved.append(sequence)
    return tuple(moved)


def _highest(database: Database, tables: list[str], columns: list[str]) -> int:
    queries = database.rows("upgrade.highest_numbers", tables=tables, columns=columns)
    return max((database.execute(row["query"])[0]["max"] or 0 for row in queries), default=0)
