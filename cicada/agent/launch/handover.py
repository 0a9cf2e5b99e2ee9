"""Giving runs that have their slots to the keeper."""

from collections.abc import Iterable

from cicada.agent.launch.keeper_link import KeeperLink
from cicada.agent.launch.launches import launch_of
from cicada.config import NodeConfig
from cicada.engine.events import Log
from cicada.engine.leases import local_end
from cicada.keeper.launch import Launch, Surroundings
from cicada.node.surroundings import end_loan, lent_surroundings
from cicada.store.queries.agent import UnlaunchedRun
from cicada.system.clock import boot_id, uptime
from cicada.system.folder import NodeFolder

# Jobs go in parts, so that the keeper spawns the first while we prepare the rest.
PART = 50


class Handover:
    """Turns runs into launches, and sends those to the keeper."""

    def __init__(
        self,
        node: NodeConfig,
        folder: NodeFolder,
        keeper: KeeperLink,
        surroundings: Surroundings,
        log: Log,
        is_joined: bool,
    ) -> None:
        self._is_joined = is_joined
        self.surroundings = surroundings
        # Added to the uptime, gives the database's time.
        self.clock_offset = 0.0
        self._node = node
        self._folder = folder
        self._keeper = keeper
        self._log = log

    def launch(self, runs: Iterable[UnlaunchedRun], read_at: float) -> None:
        """`read_at` is an uptime from before the runs were read. Their leases count from it."""
        keeper = self._keeper
        part: list[Launch] = []
        for run in runs:
            if run.origin == "exec":
                lent = lent_surroundings(self._folder, run.run_id) or self.surroundings
                keeper.start([self._launch_of(run, lent, read_at)], lent)
                end_loan(self._folder, run.run_id)
                continue
            part.append(self._launch_of(run, self.surroundings, read_at))
            if len(part) == PART:
                keeper.start(part, self.surroundings)
                part = []
        if part:
            keeper.start(part, self.surroundings)

    def launch_offline(self, runs: list[UnlaunchedRun], offset: float, is_guessed: bool) -> None:
        """`offset` is the node's estimate of `clock_offset`, made without the database."""
        guess = {"is_time_guessed": True, "boot_number": self._boot_number()} if is_guessed else {}
        launches = [
            launch._replace(clock_offset=offset, ticket=launch.ticket | guess)
            for launch in (self._launch_of(run, self.surroundings, uptime()) for run in runs)
        ]
        if launches:
            self._keeper.start(launches, self.surroundings)

    def _boot_number(self) -> int:
        """Above that of any earlier boot that has a record. No clock can give their order."""
        earlier = (each for each in self._keeper.records.values() if each.boot_id != boot_id())
        return 1 + max((int(each.ticket.get("boot_number", 0)) for each in earlier), default=0)

    def _launch_of(self, run: UnlaunchedRun, surroundings: Surroundings, read_at: float) -> Launch:
        launch = launch_of(
            run,
            self._node,
            self._folder,
            surroundings,
            self._keeper.fleet_id,
            self.clock_offset,
            self._is_joined,
        )
        self._log(
            "run_started",
            run_id=run.run_id,
            schedule_id=run.schedule_id,
            attempt=run.attempt,
            tick=launch.ticket["scheduled_for"],
            wait=launch.ticket["wait"],
        )
        if run.lease_left is None:
            return launch
        return launch._replace(lease_ends=local_end(read_at + run.lease_left, self._node.lease))
