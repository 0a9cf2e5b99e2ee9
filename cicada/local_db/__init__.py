"""The embedded default: a private PostgreSQL, run from the system's programs."""

from cicada.local_db.config_file import write_config
from cicada.local_db.database import LocalDatabase

__all__ = ["LocalDatabase", "write_config"]
