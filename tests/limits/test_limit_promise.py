"""No more runs hold a limit than it allows: real nodes and a worker, and a witness of their own."""

from itertools import accumulate

from tests.support.fleet import finish
from tests.support.waiting import wait_until

TASKS = """
import os, time
import cicada

router = cicada.Router()

@router.task("witnessed")
def witnessed(task):
    file = os.open(task.data, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(file, b"1\\n")
    time.sleep(0.2)
    os.write(file, b"-1\\n")
    os.close(file)
"""


def test_three_nodes_and_a_worker_never_pass_a_limit(fleet):
    witness = fleet.folder / "witness"
    script = f"echo 1 >>{witness}; sleep 0.2; echo -1 >>{witness}"
    nodes = [fleet.node(f"node-{number}") for number in range(3)]
    fleet.sql("UPDATE servers SET tags = '{web}'")
    fleet.sql("INSERT INTO limits (name, max_runs) VALUES ('warehouse', 3), ('api', 2)")
    (fleet.folder / "tasks.py").write_text(TASKS)
    flags = [f"--include={fleet.folder}", "--concurrency=3", "--log_file=worker.log"]
    nodes[0].start("run_worker", "tasks:router", *flags)
    for node in nodes:
        node.start_resident()
    wait_until(lambda: fleet.value("SELECT count(*) FROM live_workers"), "the worker")

    one, both = {"limits": ["warehouse"]}, {"limits": ["api", "warehouse"]}
    in_pool = {"server_id": None, "server_tags": ["web"]}
    for node in nodes:
        node.add_hourly(f"ticks-{node.name}", script, count=3, catch_up="all", **one)
        node.add(f"asked-{node.name}", script, overlap="allow", **both)
    nodes[0].add("asked-pool", script, overlap="allow", **in_pool, **one)
    nodes[0].add("asked-all", script, run_on="all", **in_pool, **one)
    task = {"task_type": "witnessed", "data": f'"{witness}"', "interval_mask": "@manual"}
    fleet.insert("asked-task", overlap="allow", **task, **one)
    fleet.sql(
        "SELECT cicada_request(schedule_id, NULL) FROM schedules, generate_series(1, 3)"
        " WHERE schedule_id LIKE 'asked%'"
    )

    count = 9 + 9 + 3 + 9 + 3
    succeeded = "SELECT count(*) FROM schedule_log WHERE status = 'succeeded'"
    wait_until(lambda: fleet.value(succeeded) == count, "every run")
    changes = list(map(int, witness.read_text().split()))
    assert len(changes) == 2 * count
    assert max(accumulate(changes)) == 3


def test_an_agent_under_cron_stays_for_its_turn(fleet, node):
    fleet.sql("INSERT INTO limits (name, max_runs) VALUES ('warehouse', 1)")
    _, gate = node.hold(limits=["warehouse"])
    # It would not poll again within the test's patience, so only being woken starts its run.
    other = fleet.node("node-2", poll_interval="1m")
    other.add_due("next", limits=["warehouse"])
    agent = other.start()
    wait_until(lambda: fleet.waiting("next"), "the tick to wait")
    gate.open()
    finish(agent)
    assert fleet.ended("next").start_time >= fleet.ended("held").end_time
