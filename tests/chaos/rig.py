"""One chaos run, inside the namespaces that `sandbox.py` makes. It prints its evidence, pickled."""

import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path
from random import Random

from tests.chaos import network
from tests.chaos.databases import Databases
from tests.chaos.evidence import Evidence, Run, Skip, read_witness
from tests.chaos.faults import Faults
from tests.chaos.nodes import Node
from tests.chaos.pipeline_workload import LIMITS, make_pipelines_and_contenders
from tests.chaos.sabotage import remove_guard
from tests.chaos.workload import NODES, make_schedules, tags_of
from tests.support.wrong_clock import SITE_FOLDER

FOLDER = Path("/run/chaos")
LEAD_SECONDS = 5

TIMESTAMPS = """
ALTER TABLE schedule_log
    ADD logged_at timestamptz DEFAULT clock_timestamp(), ADD reported_at timestamptz;
CREATE FUNCTION note_report() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.reported_at := clock_timestamp();
    RETURN NEW;
END $$;
CREATE TRIGGER note_report BEFORE INSERT OR UPDATE ON schedule_log
FOR EACH ROW EXECUTE FUNCTION note_report();

ALTER TABLE skipped_ticks ADD writes float8[];
CREATE FUNCTION note_write() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.writes := NEW.writes
        || ARRAY[[date_part('epoch', NEW.last_tick), date_part('epoch', clock_timestamp())]];
    RETURN NEW;
END $$;
CREATE TRIGGER note_write BEFORE INSERT OR UPDATE ON skipped_ticks
FOR EACH ROW EXECUTE FUNCTION note_write();
"""
RUNS = """
SELECT schedule_log_id, schedule_id, server_id, date_part('epoch', scheduled_for), attempt,
    date_part('epoch', start_time), date_part('epoch', end_time), status, returncode, error_detail,
    date_part('epoch', logged_at), date_part('epoch', reported_at)
FROM schedule_log
"""
SKIPS = """
SELECT schedule_id, slot, date_part('epoch', first_tick), date_part('epoch', last_tick),
    tick_count, reason, server_id, writes
FROM skipped_ticks
"""
LEFTOVERS = """
SELECT 'Still active: ' || row_to_json(r) FROM active_runs r
UNION ALL SELECT 'Still due: ' || row_to_json(c) FROM schedule_cursors c WHERE due_at IS NOT NULL
UNION ALL SELECT 'Still flagged: ' || schedule_id FROM schedules WHERE is_running = 1
UNION ALL SELECT format('Still open: %s %s', schedule_id, tick) FROM step_ticks
    WHERE look_at IS NOT NULL
UNION ALL SELECT format('Still unread: %s %s', schedule_id, signal_id) FROM step_signals
"""


def play(trial):
    """Returns the evidence, and the tracebacks of any agents or keepers that crashed."""
    _make_folder()
    _copy_package(trial)
    network.build(NODES)
    databases = Databases(FOLDER / "databases")
    databases.start()
    nodes = [Node(FOLDER, number) for number in NODES]
    nodes[0].cicada("init_db")
    databases.sql(TIMESTAMPS)
    for node in nodes:  # In order, so that a node's number is its server_id.
        node.cicada("register_server", "--tags", ",".join(tags_of(node.number)))
        node.boot()
    databases.sql("UPDATE servers SET is_enabled = 1")
    for limit in LIMITS.items():
        databases.sql("INSERT INTO limits (name, max_runs) VALUES (%s, %s)", limit)

    random = Random(trial.seed)
    first_tick = int(time.time()) + LEAD_SECONDS
    last_tick = first_tick + trial.seconds - 1
    workload = list(make_schedules(random, trial.schedules, first_tick, last_tick))
    workload += make_pipelines_and_contenders(Random(trial.seed), first_tick, last_tick)
    _insert(databases, [row for _, row in workload])
    faults = Faults(nodes, databases)
    faults.inflict(random, trial.faults, first_tick + 1, last_tick - 1)
    time.sleep(max(0, last_tick - time.time()))
    leftovers = _wait_for_rest(databases, nodes, trial.patience)

    booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    evidence = Evidence(
        [schedule for schedule, _ in workload],
        read_witness((FOLDER / "witness").read_text(), booted_at),
        [Run(*row) for row in databases.sql(RUNS)],
        [Skip(*row) for row in databases.sql(SKIPS)],
        faults.inflicted,
        leftovers,
        LIMITS,
    )
    return evidence, [crash for node in nodes for crash in node.crashes()]


def _make_folder():
    assert os.getppid() == 1, "Outside its sandbox, the rig would change this machine."
    os.umask(0o022)
    for path in ("/run", "/dev/shm"):
        subprocess.run(["mount", "-t", "tmpfs", "chaos", path], check=True)
    (FOLDER / "slots").mkdir(parents=True)
    (FOLDER / "witness").touch()


def _copy_package(trial):
    package = FOLDER / "package" / "cicada"
    if trial.revision:
        package.parent.mkdir()
        archive = subprocess.check_output(["git", "archive", trial.revision, "cicada"])
        subprocess.run(["tar", "-xC", package.parent], input=archive, check=True)
    else:
        shutil.copytree("cicada", package)
    shutil.copy(SITE_FOLDER / "sitecustomize.py", package.parent)
    if trial.sabotage:
        remove_guard(package, trial.sabotage)


def _insert(databases, rows):
    statements = [f"INSERT INTO schedules ({', '.join(row)}) VALUES %s" for row in rows]
    databases.sql(";".join(statements), [tuple(row.values()) for row in rows])


def _wait_for_rest(databases, nodes, patience):
    """Returns what is left once nothing is, or once it has not changed for `patience` seconds."""
    began = changed_at = time.monotonic()
    before = None
    while True:
        left = {text for (text,) in databases.sql(LEFTOVERS)}
        left |= {f"Still on its node: {path}" for node in nodes for path in node.unreported()}
        now = time.monotonic()
        if left != before:
            before, changed_at = left, now
        if not left or now > min(changed_at + patience, began + 5 * patience):
            return sorted(left)
        time.sleep(0.5)


if __name__ == "__main__":
    pickle.dump(play(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
