"""Following a run on each of several nodes at once."""

from collections.abc import Callable, Sequence
from functools import partial

from cicada.core.runs import is_one_off
from cicada.operations.runs.output import OutputReader, read_until_ended
from cicada.operations.runs.rewind_check import RewindCheck
from cicada.store.connection.database import Database
from cicada.store.queries import one_offs, runs
from cicada.store.queries.one_offs import NodeRun


def follow_nodes(
    database: Database,
    nodes: Sequence[NodeRun],
    write: Callable[[str, bytes], object],
    on_end: Callable[[NodeRun], object] = lambda _node: None,
) -> list[NodeRun]:
    """Hands `write` each node's name and output, and `on_end` each attempt that ends. Returns how
    each node's last attempt ended."""
    return read_until_ended(_Followed(database, nodes, write, on_end).read)


class _Followed:
    """Each node's latest attempt, and how far its output has been passed on."""

    def __init__(
        self,
        database: Database,
        nodes: Sequence[NodeRun],
        write: Callable[[str, bytes], object],
        on_end: Callable[[NodeRun], object],
    ) -> None:
        self._database = database
        self._nodes = list(nodes)
        self._write = write
        self._on_end = on_end
        self._rewinds = RewindCheck(database)
        self._readers: dict[str, OutputReader] = {}
        # These two go by a node's place in `_nodes`.
        self._open = dict(enumerate(each.run_id for each in nodes))
        self._retried: set[int] = set()

    def read(self) -> list[NodeRun] | None:
        """None until every node has ended."""
        found = one_offs.node_runs(self._database, list(self._open.values()))
        # The watch would see to these too, but only within 30 s, and only if some node is alive.
        is_stuck = {"queued"} <= {each.status for each in found} <= {"queued", "lost"}
        for schedule_id in {e.schedule_id for e in found if is_stuck or e.status == "expired"}:
            self._rewinds.refuse_unnoticed_restore()
            one_offs.tend(self._database, schedule_id)
        by_id = {each.run_id: each for each in found}
        for place, run_id in list(self._open.items()):
            if run_id in by_id:
                self._pass_on(place, by_id[run_id])
            else:
                self._note_withdrawal(place)
        return None if self._open else self._nodes

    def _pass_on(self, place: int, node: NodeRun) -> None:
        if node.status in ("queued", "waiting", "expired"):
            return  # An expired run counts once it is withdrawn, as it may have just started.
        if node.run_id not in self._readers:
            write = partial(self._write, node.hostname)
            self._readers[node.run_id] = OutputReader(self._database, node.run_id, write)
        self._readers[node.run_id].read()
        if not node.has_ended:
            return
        # A retry is entered together with the result, so it is there by now or never.
        may_retry = node.status in ("failed", "timed_out")
        retry_id = runs.next_attempt_id(self._database, node.run_id) if may_retry else None
        if retry_id and one_offs.node_runs(self._database, [retry_id]):
            self._open[place] = retry_id
            self._retried.add(place)
        else:
            del self._open[place]
        self._nodes[place] = node
        self._on_end(node)

    def _note_withdrawal(self, place: int) -> None:
        """A schedule's run leaves no row when it is withdrawn."""
        node = self._nodes[place]
        # A one-off command's runs always leave a row, unless that is lost.
        if self._rewinds.may_have_lost_a_run() or is_one_off(node.schedule_id):
            detail = "The database went back, and this may have run"
            self._nodes[place] = node._replace(status="lost", detail=detail)
            self._on_end(self._nodes[place])
        elif place not in self._retried:
            has_expired = node.expires_at and node.expires_at <= runs.clock(self._database)
            cause = "it expired before its node took it" if has_expired else "it was withdrawn"
            self._nodes[place] = node._replace(status="not_started", detail=f"Not started: {cause}")
            self._on_end(self._nodes[place])
        del self._open[place]
