"""Schedule ids for a shell to offer."""

from cicada.config import Config
from cicada.store.connection.database import Database
from cicada.store.queries import schedules

MOST_OFFERED = 1_000
PATIENCE_SECONDS = 1


def schedule_ids_starting_with(config: Config, prefix: str) -> list[str]:
    settings = config.database | {"connect_timeout": str(PATIENCE_SECONDS)}
    with Database(settings, statement_seconds=PATIENCE_SECONDS) as database:
        return schedules.ids_starting_with(database, prefix, MOST_OFFERED)
