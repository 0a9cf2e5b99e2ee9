"""Making a database ready."""

import os
from typing import NamedTuple

from cicada.config import find_config, load_node_config, user_config_path
from cicada.config.loading import chosen_environment
from cicada.config.sections import read_sections
from cicada.local_db import LocalDatabase, write_config
from cicada.node.state import make_state_dir
from cicada.store.database import Database
from cicada.store.schema import migrate

MIGRATION_SECONDS = 6 * 3600


class LocalStart(NamedTuple):
    settings: dict[str, str]
    config_path: str
    wrote_config: bool
    # Whether the config file names this database.
    is_configured: bool


def init_db(settings: dict[str, str]) -> tuple[int, int]:
    """The schema's version before and after."""
    with Database(settings, statement_seconds=MIGRATION_SECONDS) as database:
        return migrate(database)


def start_local_db(config_path: str | None, environment: str | None = None) -> LocalStart:
    named = config_path or os.environ.get("CICADA_CONFIG")
    is_to_be_written = named and not os.path.lexists(os.path.expanduser(named))
    found = None if is_to_be_written else find_config(config_path)
    local = _local_database(found, environment)
    local.start()
    init_db(local.settings)
    path = found or os.path.abspath(os.path.expanduser(named or user_config_path()))
    wrote_config = not found and write_config(local.settings, path)
    sections = read_sections(path, chosen_environment(environment))
    is_configured = sections.get("db_cicada", {}).get("host") == local.settings["host"]
    return LocalStart(local.settings, path, wrote_config, is_configured)


def stop_local_db(config_path: str | None, environment: str | None = None) -> bool:
    """False if it was not running."""
    return _local_database(find_config(config_path), environment).stop()


def _local_database(config_path: str | None, environment: str | None) -> LocalDatabase:
    node = load_node_config(config_path or os.devnull, environment)
    return LocalDatabase(os.path.join(make_state_dir(node), "db"))
