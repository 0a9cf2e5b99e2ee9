"""What the holder of a token may do, and doing it in the token's name."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import UTC

from cicada.core.errors import NotFoundError
from cicada.core.schedule.fields import read_field
from cicada.core.schedule.values import read_names
from cicada.operations.access.tokens import Caller
from cicada.operations.browsing import get_run
from cicada.operations.nodes import drain, servers
from cicada.operations.runs import redo, requests
from cicada.operations.schedules import changes, controls, editing, moves
from cicada.operations.schedules.changes import ConflictError
from cicada.operations.schedules.selection import Selector
from cicada.store.connection.database import Database
from cicada.store.queries.changes import Change, made_by, version_of
from cicada.store.queries.controls import Aborted
from cicada.store.queries.servers import Server


class StaleError(ConflictError):
    """The schedule is no longer at the version that the caller read."""


class Delegate:
    def __init__(self, database: Database, caller: Caller) -> None:
        self.database = database
        self.caller = caller
        self._actor = f"token:{caller.name}"

    def may_show_env(self, is_asked_for: bool) -> bool:
        if is_asked_for:
            self.caller.require("admin", "Seeing the values of env")
        return is_asked_for

    def version_of(self, schedule_id: str) -> int:
        """Read it before the schedule, so that an edit between the two counts as unseen."""
        return version_of(self.database, schedule_id)

    def run(self, schedule_id: str, parameters: str | None = None) -> list[str]:
        if parameters is not None:
            self.caller.require("admin", "Running with other parameters")
            read_field("adhoc_parameters", parameters, UTC)
        with self._as("operator", "Running a schedule"):
            return requests.request_run(self.database, schedule_id, parameters).run_ids

    def retry(self, run_id: str) -> list[str]:
        with self._as("operator", "Retrying a run"):
            run, _ = get_run(self.database, run_id)
            # They were chosen for one context, and perhaps for another command than today's.
            if run is None or run.adhoc_parameters is not None:
                self.caller.require("admin", "Retrying a run with other parameters")
            return redo.retry_run(self.database, run_id).run_ids

    def abort(self, schedule_id: str) -> Aborted:
        with self._as("operator", "Aborting"):
            return controls.abort_schedules(self.database, Selector([schedule_id]))

    def abort_run(self, run_id: str) -> bool:
        """False if it had ended."""
        with self._as("operator", "Aborting"):
            _, active = get_run(self.database, run_id)
            requests.abort_run(self.database, run_id)
            return active is not None

    def pause(self, schedule_id: str, until: str | None, reason: str | None) -> None:
        with self._as("operator", "Pausing"):
            selector = Selector([schedule_id])
            controls.pause_schedules(
                self.database, selector, until=until, reason=reason, by=self._actor
            )

    def resume(self, schedule_id: str) -> None:
        with self._as("operator", "Resuming"):
            controls.resume_schedules(self.database, Selector([schedule_id]))

    def create(
        self,
        schedule_id: str,
        given: Mapping[str, object],
        defaults: Mapping[str, object],
        commit: bool,
    ) -> None:
        with self._as("admin", "Creating a schedule"):
            done = editing.upsert_schedule(
                self.database, schedule_id, given, defaults=defaults, commit=commit
            )
            if not done.is_new:
                # Which also rolls the change back.
                raise ConflictError(f"A schedule has the id {schedule_id!r} already.")

    def edit(
        self, schedule_id: str, given: Mapping[str, object], version: int | None, commit: bool
    ) -> None:
        with self._as("admin", "Editing a schedule"):
            editing.lock_schedule(self.database, schedule_id)
            self._check_version(schedule_id, version)
            editing.upsert_schedule(self.database, schedule_id, given, commit=commit)

    def delete(self, schedule_id: str, version: int | None, *, if_exists: bool = False) -> None:
        with self._as("admin", "Deleting a schedule"):
            try:
                editing.lock_schedule(self.database, schedule_id)
            except NotFoundError:
                if if_exists:
                    return
                raise
            self._check_version(schedule_id, version)
            editing.delete_schedule(self.database, schedule_id)

    def move(
        self, selector: Selector, server_id: int | None, server_tags: object, *, commit: bool
    ) -> moves.MovePlan:
        with self._as("admin", "Moving a schedule"):
            tags = read_names(server_tags or "")
            return moves.move_schedules(self.database, selector, server_id, tags, commit=commit)

    def drain(self, server_id: int) -> drain.Drain:
        """It does not wait for the node's jobs."""
        with self._as("admin", "Draining a node"):
            return drain.stop_claims(self.database, server_id)

    def update_server(self, server_id: int, given: Mapping[str, object]) -> Server:
        with self._as("admin", "Changing a node"):
            return servers.update_server(self.database, server_id, given)

    def revert(self, change_id: int, force: bool = False, commit: bool = False) -> Change:
        self.caller.require("admin", "Reverting a change")
        return changes.revert_change(
            self.database, change_id, by=self._actor, force=force, commit=commit
        )

    def _as(self, role: str, deed: str) -> AbstractContextManager[None]:
        self.caller.require(role, deed)
        return made_by(self.database, self._actor)

    def _check_version(self, schedule_id: str, version: int | None) -> None:
        if version not in (None, self.version_of(schedule_id)):
            raise StaleError("Somebody has changed it since you read it, so nothing was done.")
