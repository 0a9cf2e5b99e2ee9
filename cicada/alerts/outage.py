"""The one alert that can't wait in the database: that the database is unreachable.

Nodes can't agree on a sender then, so they have agreed on an order beforehand. Each later node
speaks only if the outage lasts, which also covers for an earlier one that is dead.
"""

import time
from collections.abc import Mapping
from typing import Any

from cicada.alerts.files import AlertFiles

FIRST_WAIT_SECONDS = 180
SECONDS_BETWEEN_NODES = 1800
RETRY_SECONDS = 50
# Failures further apart than this, as on a machine that was off, are not one outage.
LONGEST_GAP_SECONDS = 600
RECOVERY_PATIENCE_SECONDS = 86400


class OutageTracker:
    """Follows an outage across passes. Its methods return the outage when a sender is needed."""

    def __init__(self, files: AlertFiles, database: Mapping[str, str]) -> None:
        # It goes in the alert's subject, to tell fleets whose nodes have the same names apart.
        self._mark = "".join(
            f"{database.get(key)} " for key in ("service", "host", "port", "dbname")
        )
        self._files = files
        self._outage = files.read("outage")
        self._standing = files.read("standing")

    def record_failure(self, cause: str) -> dict[str, Any] | None:
        now, outage = time.time(), self._outage
        is_stale = "tried_at" not in outage and now - outage.get("last", 0) > LONGEST_GAP_SECONDS
        if is_stale or "ended" in outage:
            outage = self._outage = {"since": now, "mark": self._mark}
        outage.update(last=now, cause=cause)
        wait = FIRST_WAIT_SECONDS + SECONDS_BETWEEN_NODES * (self._standing.get("place") or 0)
        due_at = max(outage["since"] + wait, self._standing.get("muted_until") or 0)
        return self._keep(is_due=now >= due_at)

    def record_success(
        self, sender_order: int | None, muted_until: float | None
    ) -> dict[str, Any] | None:
        # The keys are those of the file, which earlier releases wrote too.
        standing = {"place": sender_order, "muted_until": muted_until}
        if standing != self._standing and self._files.write("standing", standing):
            self._standing = standing
        outage, now = self._outage, time.time()
        if not outage:
            return None
        if "ended" not in outage:
            # A sender that has only just started may not have recorded yet whom it told.
            outage.update(ended=now, is_just_tried=now < outage.pop("tried_at", 0) + RETRY_SECONDS)
        is_owed = outage.pop("is_just_tried", False) or self._files.read("told")
        if is_owed and now < outage["ended"] + RECOVERY_PATIENCE_SECONDS:
            return self._keep(is_due=True)
        self._outage = {}
        self._files.remove("outage")
        self._files.remove("told")
        return None

    def _keep(self, is_due: bool) -> dict[str, Any] | None:
        now, outage = time.time(), self._outage
        is_due = is_due and now >= outage.get("tried_at", 0) + RETRY_SECONDS
        if is_due:
            outage["tried_at"] = now
        self._files.write("outage", outage)
        return outage if is_due else None
