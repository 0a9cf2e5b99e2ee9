"""A quiet schedule's runs are found without reading the log of the busy ones."""

import pytest

from tests.support.reads import reading_fewer_than

RUNS = """
INSERT INTO schedule_log (server_id, schedule_id, full_command, start_time, end_time, returncode)
SELECT 1, CASE WHEN n <= 3000 THEN 'stopped' ELSE 'busy' END, 'true', began, began, 0
FROM generate_series(1, 10000) n,
    LATERAL (SELECT now() - interval '5 days' + n * interval '1 s') AS run (began);
ANALYZE
"""


@pytest.mark.parametrize(
    "command",
    [
        "show_schedule --schedule_id=new",
        "list_runs --schedule_id=stopped",
        "list_runs --status=running",
        "status",
        "forecast",
    ],
)
def test_a_command_reads_little_of_the_log(fleet, node, command):
    for schedule_id in ("busy", "stopped", "new"):
        node.add(schedule_id, is_enabled=1)
    node.run_pass()
    fleet.sql(RUNS)

    with reading_fewer_than(fleet, 1000):
        node.cicada(*command.split())
