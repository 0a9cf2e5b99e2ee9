"""Everyday commands on a large fleet's database, beside the same on a nearly empty one."""

from functools import partial
from statistics import median

from tests.bench.bench import Figure, bench_cluster, ratio_figure, scaled
from tests.bench.idle_pass import seconds_of

NODES = scaled(1000)
SCHEDULES_A_NODE = 100
RUNS_A_SCHEDULE = 100
REPEATS = 15
MOST = 1.2
SUBJECT = "--schedule_id=job-1-50"
COMMANDS = [
    ["exec_server_schedules"],
    ["list_runs"],
    ["list_runs", SUBJECT],
    ["list_runs", "--status=failed"],
    ["show_schedule", SUBJECT],
    ["explain_schedule", SUBJECT],
]

# The first node is the one measured, and has nothing due. The others are half way to their ticks.
FLEET = """
INSERT INTO servers (hostname, fqdn, ip4_address, is_enabled, timezone)
SELECT 'other-' || n, '', '127.0.0.1', 1, 'UTC' FROM generate_series(2, %s) n;
INSERT INTO agents (server_id, machine_key) SELECT server_id, hostname FROM servers
ON CONFLICT DO NOTHING;
INSERT INTO schedules (schedule_id, server_id, is_enabled, interval_mask, exec_command)
SELECT concat_ws('-', 'job', server_id, n), server_id, 1,
    CASE server_id WHEN 1 THEN '0 0 29 2 *' ELSE 'every 1h' END, '/opt/jobs/load'
FROM servers, generate_series(1, %s) n;
UPDATE schedule_cursors SET grace_minute = NULL, last_tick = now() - interval '30 min',
    next_tick = now() + interval '30 min', due_at = now() + interval '30 min'
WHERE server_id <> 1
"""
CHECK_IN_ALL = "UPDATE agents SET last_seen = now(), heard_at = now()"
# Hourly runs, oldest first, of which one in a hundred failed.
HISTORY = """
INSERT INTO schedule_log (schedule_log_id, server_id, schedule_id, full_command, start_time,
    end_time, scheduled_for, returncode, status, cpu_seconds, max_rss_bytes, output_bytes)
SELECT gen_random_uuid(), server_id, schedule_id, exec_command, tick + lag, tick + 2 * lag, tick,
    (number %% 100 = hours %% 100)::integer,
    CASE WHEN number %% 100 = hours %% 100 THEN 'failed' ELSE 'succeeded' END, 0.5, 1 << 24, 0
FROM generate_series(%s, 1, -1) hours,
    LATERAL (SELECT date_trunc('hour', now()) - hours * interval '1 hour' OFFSET 0) AS t (tick),
    LATERAL (
        SELECT server_id, schedule_id, exec_command, row_number() OVER () AS number,
            row_number() OVER () * interval '1 ms' AS lag
        FROM schedules
    ) s
"""
INDEXES = """
SELECT
    coalesce('ALTER TABLE schedule_log DROP CONSTRAINT ' || conname, 'DROP INDEX ' || name) AS drop,
    coalesce(
        'ALTER TABLE schedule_log ADD CONSTRAINT ' || conname || ' ' || pg_get_constraintdef(c.oid),
        pg_get_indexdef(indexrelid)
    ) AS build
FROM pg_index CROSS JOIN CAST(indexrelid AS regclass) AS name
LEFT JOIN pg_constraint c ON conindid = indexrelid AND contype = 'p'
WHERE indrelid = 'schedule_log'::regclass
"""


def measure(_):
    # With this, a table that is filled in the transaction that emptied it is written only once.
    with (
        bench_cluster(wal_level="minimal", max_wal_senders=0) as bench,
        bench.fleet() as small,
        bench.fleet() as large,
    ):
        nodes = [fill(large, NODES), fill(small, 1)]
        schedules, runs = (
            large.value(f"SELECT count(*) FROM {table}") for table in ("schedules", "schedule_log")
        )
        assert runs == NODES * SCHEDULES_A_NODE * RUNS_A_SCHEDULE
        size = large.value("SELECT pg_size_pretty(pg_database_size(current_database()))")
        figures = [Figure(f"With {schedules:,} schedules and {runs:,} log rows", size)]
        for command in COMMANDS:
            large.sql(CHECK_IN_ALL)
            starts = [partial(node.start, *command) for node in nodes]
            pairs = [[seconds_of(start) for start in starts] for _ in range(REPEATS)]
            times = map(median, zip(*pairs, strict=True))
            work = "  " + " ".join(command).replace(SUBJECT, "of one schedule")
            figures.append(ratio_figure(work, *times, "nearly empty", MOST))
        return figures


def fill(fleet, nodes):
    """Returns the node to measure."""
    node = fleet.node()
    fleet.sql(FLEET, nodes, SCHEDULES_A_NODE)
    # Building indexes afterwards is several times faster than keeping them up.
    drops, builds = zip(*fleet.sql(INDEXES), strict=True)
    steps = [
        "SET maintenance_work_mem = '1GB'; SET work_mem = '64MB'",
        "TRUNCATE schedule_log; ALTER TABLE schedule_log DISABLE TRIGGER USER",
        *(*drops, HISTORY, *builds),
        "ALTER TABLE schedule_log ENABLE TRIGGER USER",
    ]
    fleet.sql(";".join(steps), RUNS_A_SCHEDULE)
    fleet.sql("VACUUM ANALYZE")
    fleet.sql(CHECK_IN_ALL)
    node.run_pass()
    return node
