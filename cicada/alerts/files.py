"""What a node keeps on disk about alerts: small JSON files, each replaced whole."""

import json
import os
from contextlib import suppress
from typing import Any

from cicada.system.folder import remove


class AlertFiles:
    """Reads and writes the files in the node's `alerts/` folder."""

    def __init__(self, node_folder: str) -> None:
        self._folder = f"{node_folder}/alerts"

    def read(self, name: str) -> dict[str, Any]:
        """Empty if it is missing, or a power cut has spoilt it."""
        with suppress(OSError, ValueError), open(f"{self._folder}/{name}", "rb") as file:
            return dict(json.load(file))
        return {}

    def write(self, name: str, content: dict[str, Any]) -> bool:
        """False if the state folder is full, which must not stop an agent."""
        draft = f"{self._folder}/.{os.getpid()}"
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            with open(draft, "w", encoding="ascii") as file:
                json.dump(content, file)
            os.replace(draft, f"{self._folder}/{name}")
        except OSError:
            with suppress(OSError):
                remove(draft)
            return False
        return True

    def remove(self, name: str) -> None:
        remove(f"{self._folder}/{name}")

    def names(self, prefix: str) -> list[str]:
        with suppress(FileNotFoundError):
            return [name for name in os.listdir(self._folder) if name.startswith(prefix)]
        return []
