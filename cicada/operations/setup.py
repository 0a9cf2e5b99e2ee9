"""Making a database ready."""

import os
from typing import NamedTuple

from cicada.config import NodeConfig, find_config, load_node_config, user_config_path
from cicada.config.loading import chosen_environment
from cicada.config.sections import read_sections
from cicada.local_db import LocalDatabase, write_config
from cicada.node.state import make_state_dir
from cicada.operations.adoption import Adoption, adopt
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


def adopt_db(settings: dict[str, str], *, commit: bool) -> Adoption | None:
    """None if the database is not one of Wise's Cicada."""
    with Database(settings, statement_seconds=MIGRATION_SECONDS) as database:
        return adopt(database, commit=commit)


def start_local_db(config_path: str | None, environment: str | None = None) -> LocalStart:
    named = config_path or os.environ.get("CICADA_CONFIG")
    is_to_be_written = named and not os.path.lexists(os.path.expanduser(named))
    found = None if is_to_be_written else find_config(config_path)
    settings = ready_local_db(load_node_config(found or os.devnull, environment))
    path = found or os.path.abspath(os.path.expanduser(named or user_config_path()))
    wrote_config = not found and write_config(settings, path)
    sections = read_sections(path, chosen_environment(environment))
    is_configured = sections.get("db_cicada", {}).get("host") == settings["host"]
    return LocalStart(settings, path, wrote_config, is_configured)


def ready_local_db(node: NodeConfig) -> dict[str, str]:
    """Start it if need be, with its schema, and return its settings."""
    local = _local_database(node)
    local.start()
    init_db(local.settings)
    return local.settings


def stop_local_db(config_path: str | None, environment: str | None = None) -> bool:
    """False if it was not running."""
    return _local_database(load_node_config(config_path, environment)).stop()


def _local_database(node: NodeConfig) -> LocalDatabase:
    return LocalDatabase(os.path.join(make_state_dir(node), "db"))
