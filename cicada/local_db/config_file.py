"""Writes the config file that points at a private database."""

import os
import tempfile
from collections.abc import Mapping

import yaml

from cicada.core.errors import CicadaError


def write_config(settings: Mapping[str, str], path: str) -> bool:
    """Creates the file with mode 0600. Returns False, and leaves it alone, if there is one."""
    if os.path.lexists(path):
        return False
    folder = os.path.dirname(os.path.abspath(path))
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder) as draft:
            draft.write("# Written by `cicada local_db start`.\n")
            yaml.safe_dump({"db_cicada": dict(settings)}, draft, sort_keys=False)
            draft.flush()
            os.fsync(draft.fileno())
            # A link appears whole or not at all, and unlike a rename it replaces nothing.
            os.link(draft.name, path)
    except OSError as error:
        if os.path.lexists(path):
            return False
        raise CicadaError(f"Can't write {path}: {error.strerror}.") from None
    return True
