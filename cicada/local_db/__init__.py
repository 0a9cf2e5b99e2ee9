"""The embedded default: a private PostgreSQL, run from the system's programs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cicada.local_db.config_file import write_config
    from cicada.local_db.database import LocalDatabase

__all__ = ["LocalDatabase", "write_config"]

# Imported on first use, because every pass imports `upkeep` and needs neither of these.
_MODULES = {"LocalDatabase": "database", "write_config": "config_file"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
