"""A node's pass reads its own rows, however many the rest of the fleet has."""

import pytest

from tests.support.reads import reading_fewer_than

# Of each kind: on a node, in a pool, and tasks.
CROWD = 600
SCHEDULES = """
INSERT INTO schedules (schedule_id, server_id, server_tags, task_type, exec_command)
SELECT 'other-' || n, CASE n %% 3 WHEN 0 THEN %s END, CASE n %% 3 WHEN 1 THEN '{far}'::text[] END,
    CASE n %% 3 WHEN 2 THEN 'far' END, CASE WHEN n %% 3 < 2 THEN 'true' END
FROM generate_series(1, %s) n;
UPDATE schedule_cursors SET due_at = NULL
"""
# Commands are running, on their node or in their pool. Tasks wait.
RUNS = """
INSERT INTO active_runs (schedule_id, server_id, pool, origin, started_at)
SELECT schedule_id, CASE WHEN task_type IS NULL THEN %s END, server_tags, 'tick',
    CASE WHEN task_type IS NULL THEN now() END
FROM schedules WHERE schedule_id LIKE 'other-%%';
UPDATE schedules SET is_running = 1 WHERE schedule_id LIKE 'other-%%' AND task_type IS NULL
"""
END_RUNS = "DELETE FROM active_runs; UPDATE schedules SET is_running = 0"


@pytest.mark.parametrize("is_analysed_at_rest", [True, False])
def test_a_pass_does_not_read_the_work_of_others(fleet, node, is_analysed_at_rest):
    other = fleet.node("other").server_id
    for (table,) in fleet.sql("SELECT relname FROM pg_stat_user_tables"):
        fleet.sql(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
    fleet.sql(SCHEDULES, other, 3 * CROWD)
    fleet.sql(RUNS, other)
    if is_analysed_at_rest:
        fleet.sql(END_RUNS)
    fleet.sql("VACUUM ANALYZE")
    if is_analysed_at_rest:
        fleet.sql(RUNS, other)
    # Somebody else is looking after the fleet.
    fleet.sql("UPDATE fleet_watch SET watched_at = 'infinity', chores_done_at = 'infinity'")
    for number in range(3):
        node.add_due(f"plain-{number}")
        node.add_due(f"step-{number}", "echo done", is_async=0)
    node.add_due("fails", "false", retries=1, retry_wait="0 s")
    node.add("follows", interval_mask=None, run_after=["plain-0"], is_enabled=1)
    node.add("asked", adhoc_execute=1)

    with reading_fewer_than(fleet, CROWD):
        node.run_pass()

    assert len(fleet.runs()) == 10
