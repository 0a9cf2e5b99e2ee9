"""The web server's answers, with 10,000 schedules on 50 nodes and a million runs in 10 days."""

import time
from statistics import median

import httpx

from tests.bench.bench import Figure, duration
from tests.support.web import start_server, token_for

REPEATS = 9
MOST_SECONDS = 0.2

FLEET = """
    INSERT INTO servers (hostname, fqdn, ip4_address, is_enabled, timezone)
    SELECT 'node-' || n, '', '', 1, 'UTC' FROM generate_series(2, 50) n;
    INSERT INTO agents (server_id, machine_key) SELECT n, '' FROM generate_series(2, 50) n;
    UPDATE agents SET last_seen = now() + interval '1 h';
    INSERT INTO schedules (schedule_id, server_id, interval_mask, exec_command, is_enabled, tags)
    SELECT 'job-' || n, 1 + mod(n, 50), format('%s %s-23/2 * * *', mod(n, 60), mod(n, 2)),
        'true', 1, ARRAY['team-' || mod(n, 20)]
    FROM generate_series(0, 9999) n;
    UPDATE schedule_cursors SET grace_minute = NULL, due_at = now() + interval '1 h',
        next_tick = now() + (1 + random()) * interval '1 h';
    INSERT INTO schedule_log (server_id, schedule_id, full_command, start_time, end_time,
        returncode, status, max_rss_bytes)
    SELECT 1 + mod(n, 50), 'job-' || mod(n, 10000), 'true', began,
        began + mod(n, 97) * interval '1 s', (mod(n, 101) = 0)::int,
        CASE mod(n, 101) WHEN 0 THEN 'failed' ELSE 'succeeded' END, 50000000
    FROM generate_series(1, 1000000) n,
        LATERAL (SELECT now() - (1000200 - n) * interval '0.864 s') t (began)
"""
PAGES = {
    "overview": "/",
    "timeline, 1 hour each way": "/timeline",
    "timeline, 12 hours each way": "/timeline?hours=12",
    "schedules": "/schedules",
    "schedules, searched": "/schedules?q=job-9999",
    "schedules that fail": "/schedules?state=failing",
    "a schedule": "/schedules/job-5000",
    "its form": "/edit?schedule_id=job-5000",
    "runs": "/runs",
    "runs with a rare result": "/runs?status=lost",
    "runs of a node": "/runs?server_id=7",
    "a run": "/runs/{run_id}",
    "nodes": "/servers",
    "changes": "/changes",
}


def measure(bench):
    with bench.fleet() as fleet:
        node = fleet.node()
        fleet.sql(FLEET)
        fleet.sql("VACUUM ANALYZE")
        run_id = fleet.runs("job-5000")[-1].schedule_log_id
        headers = {"Authorization": f"Bearer {token_for(fleet, 'admin')}"}
        options = {"headers": headers, "timeout": 60, "trust_env": False}
        with httpx.Client(base_url=start_server(node), **options) as client:

            def seconds_of(path):
                began = time.perf_counter()
                client.get(path.format(run_id=run_id)).raise_for_status()
                return time.perf_counter() - began

            seconds_of("/servers")
            began = time.perf_counter()
            figures = [_figure("timeline, before its forecast is ready", seconds_of("/timeline"))]
            while "being worked out" in client.get("/timeline").raise_for_status().text:
                assert time.perf_counter() < began + 60, "The forecast never came."
                time.sleep(0.5)
            figures.append(
                Figure("Web: until the forecast shows", duration(time.perf_counter() - began))
            )
            for name, path in PAGES.items():
                figures.append(_figure(name, median(seconds_of(path) for _ in range(REPEATS))))
            return [*figures, Figure("Web: /metrics", duration(seconds_of("/metrics")))]


def _figure(name, seconds):
    target = f"at most {duration(MOST_SECONDS)}"
    return Figure(f"Web: {name}", duration(seconds), "", target, seconds <= MOST_SECONDS)
