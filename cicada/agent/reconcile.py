"""Nothing is stuck: where the database and the keeper differ about a run, put it right."""

from collections import defaultdict

from cicada.agent.claims import Claims
from cicada.agent.journal.true_time import with_true_times
from cicada.agent.launch.keeper_link import KeeperLink
from cicada.engine.results import start_time_of
from cicada.store.queries.agent import AgentStore, StartedRun
from cicada.system.clock import boot_id


class Reconciler:
    """Compares the database's started runs with the keeper's records, and settles differences."""

    def __init__(self, store: AgentStore, keeper: KeeperLink, claims: Claims) -> None:
        self._store = store
        self._keeper = keeper
        self._claims = claims
        self._checked_generation: int | None = None

    @property
    def needs_all_runs(self) -> bool:
        """Whether the poll must list every started run, and not only those that need action."""
        return not self._keeper.is_connected or self._keeper.generation != self._checked_generation

    def recheck_all_runs(self) -> None:
        self._checked_generation = None

    def reconcile(self, started: list[StartedRun], is_all: bool) -> bool:
        """True if a slot may have been freed. Read `started` after the keeper lists its runs."""
        keeper = self._keeper
        self._pass_on_stops(started)
        if is_all:
            self._handle_strays(started)
        keeper.unreported.update(
            run.run_id for run in started if run.is_lost and run.run_id in keeper.records
        )
        unknown = [run for run in started if not keeper.knows(run.run_id)]
        lost = [run.run_id for run in unknown if run.is_launched or run.boot_id != boot_id()]
        if lost and not keeper.catch_up():
            return True  # Another agent may have launched them since the keeper last spoke to us.
        closed = self._store.close_lost(lost, "The node has no record of the run") if lost else 0
        if len(unknown) > len(lost):
            self._claims.hand_over()
        if is_all and closed == len(lost):
            self._checked_generation = keeper.generation
        return closed > 0

    def _pass_on_stops(self, started: list[StartedRun]) -> None:
        keeper = self._keeper
        stops = defaultdict(list)
        for run in started:
            if run.stop_cause and keeper.knows(run.run_id) and not keeper.is_over(run.run_id):
                stops[run.stop_cause].append(run.run_id)
        for cause, run_ids in stops.items():
            keeper.stop(run_ids, cause)

    def _handle_strays(self, started: list[StartedRun]) -> None:
        """Deals with running jobs that the database no longer counts as running.

        No overlap: a leased one is stopped, since its tick may be another node's by now. Any that
        lives on is given its slot back.
        """
        active = {run.run_id for run in started}
        strays = [record for record in self._keeper.live() if record.run_id not in active]
        if leased := [record.run_id for record in strays if record.is_leased]:
            self._keeper.stop(leased, "lease")
        runs = [
            each.ticket
            | {"run_id": each.run_id, "start_time": start_time_of(each), "boot_id": each.boot_id}
            for each in with_true_times(strays, self._keeper, self._store)
            if not each.is_leased or each.survivors
        ]
        if runs:
            self._store.readopt(runs)
            self._keeper.unreported.update(each.run_id for each in strays if each.survivors)
