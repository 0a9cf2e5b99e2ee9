"""Draining due no-op tasks, each logged, beside Procrastinate. Each side has two processes."""

import os
import time

from psycopg2.extensions import make_dsn

from tests.bench.bench import Figure
from tests.support.wise import peer_python

TASKS = 20_000
PEER = ("procrastinate==3.10.0", "psycopg[binary]")
# Coroutines in each of its processes. The faster one counts.
PEER_CONCURRENCIES = (1, 10)

OUR_APP = """
import cicada
router = cicada.Router()
router.task("noop")(lambda task: None)
"""
PEER_APP = """
import os, procrastinate
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=os.environ["DSN"]))
@app.task(name="noop")
async def noop():
    pass
"""


def measure(bench):
    ours = our_rate(bench)
    theirs = max(peer_rate(bench, concurrency) for concurrency in PEER_CONCURRENCIES)
    return [
        Figure(
            f"{TASKS:,} no-op tasks, 2 processes",
            f"{ours:,.0f}/s ({ours / theirs:.2f} x)",
            f"Procrastinate: {theirs:,.0f}/s",
            "at least 2 x",
            ours >= 2 * theirs,
        )
    ]


def our_rate(bench):
    """A worker and its one process for tasks. Its guard only sleeps."""
    with bench.fleet() as fleet:
        (fleet.folder / "noop.py").write_text(OUR_APP)
        # Each is a schedule of its own, with a tick due that no worker has looked at yet.
        fleet.sql(
            "SET enable_seqscan = off;"
            "INSERT INTO schedules (schedule_id, task_type, interval_mask, is_enabled,"
            " first_run_date) SELECT 'task-' || n, 'noop', 'every 1d', 1, now()"
            " FROM generate_series(1, %s) n",
            TASKS,
        )
        fleet.sql("UPDATE schedule_cursors SET ticks_from = now() - interval '1 hour'")
        machine = fleet.node(register=False)
        return rate(
            fleet,
            lambda: machine.start("run_worker", "noop:router", "--log_file=worker.log"),
            "SELECT count(*), max(auto_update_time) FROM schedule_log WHERE status = 'succeeded'",
        )


def peer_rate(bench, concurrency):
    python = peer_python("procrastinate", *PEER)
    with bench.fleet() as fleet:
        (fleet.folder / "peer.py").write_text(PEER_APP)
        env = {"DSN": make_dsn(**fleet.settings), "PYTHONPATH": str(fleet.folder)}
        command = [python, "-m", "procrastinate", "--app=peer.app"]
        assert fleet.popen([*command, "schema", "--apply"], env).wait() == 0
        fleet.sql(
            "INSERT INTO procrastinate_jobs (queue_name, task_name)"
            " SELECT 'default', 'noop' FROM generate_series(1, %s)",
            TASKS,
        )
        worker = [*command, "worker", f"--concurrency={concurrency}"]
        with open(fleet.folder / "worker.log", "w") as log:
            return rate(
                fleet,
                lambda: [fleet.popen(worker, env, stderr=log) for _ in range(2)],
                "SELECT count(*), max(at) FROM procrastinate_events WHERE type = 'succeeded'",
            )


def rate(fleet, begin, progress):
    """From the launch of the processes to the last result."""
    fleet.sql("VACUUM ANALYZE")
    os.sync()
    began = fleet.now()
    begin()
    # Seldom, so that looking takes nothing from what is measured.
    while (done := fleet.sql(progress)[0])[0] < TASKS:
        assert (fleet.now() - began).total_seconds() < 900, "the tasks did not all run"
        time.sleep(1)
    return TASKS / (done[1] - began).total_seconds()
