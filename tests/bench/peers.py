"""The burst's jobs under other schedulers. Each function returns the seconds to the last start."""

import os
import shutil
import socket
import time

from psycopg2.extensions import make_dsn

from tests.bench.bench import bench_cluster
from tests.bench.starts import JOB, add_due_jobs, seconds_to_last_start
from tests.support.fleet import CICADA, MARK
from tests.support.postgres import query
from tests.support.private_cron import start_with_private_cron
from tests.support.wise import NotInstalledError, wise_command

SETUP_SECONDS = 5
SPARE_CONNECTIONS = 50


def why_no_cron():
    if os.geteuid() != 0:
        return "needs root"
    return None if os.path.exists("/usr/sbin/cron") else "not installed"


def why_no_pgagent():
    return None if shutil.which("pgagent") else "not installed"


def why_not_installed(install):
    """For a peer from PyPI. `install` makes its environment, unless an earlier run has."""
    try:
        install()
    except NotInstalledError as error:
        return str(error)
    return None


def cron_seconds(bench, jobs):
    with bench.fleet() as fleet:
        commands = [JOB % number for number in range(jobs)]
        return _seconds_from_mark(fleet, fleet.node(), jobs, commands, _next_mark())


def ours_under_cron_seconds(bench, jobs):
    with bench.fleet() as fleet:
        node = fleet.node()
        mark = _next_mark()
        add_due_jobs(fleet, node, jobs, minutes_since_tick=0)
        command = f"{CICADA} exec_server_schedules --config {node.config_path}"
        return _seconds_from_mark(fleet, node, jobs, [command], mark)


def pgagent_seconds(jobs):
    with _cluster_for(3 * jobs) as bench, bench.fleet() as fleet:
        admin = bench.cluster.admin_settings | {"dbname": fleet.settings["dbname"]}
        query(
            admin,
            "CREATE EXTENSION pgagent;"
            "INSERT INTO pgagent.pga_job (jobid, jobjclid, jobname, jobnextrun)"
            " SELECT n, 1, n, now() FROM generate_series(1, %s) n;"
            "INSERT INTO pgagent.pga_jobstep (jstjobid, jstname, jstkind, jstcode)"
            " SELECT jobid, 'job', 'b', format(%s, jobid) FROM pgagent.pga_job; ANALYZE",
            [jobs, JOB],
        )
        # It looks for due jobs as soon as it starts, so its polling interval does not count.
        command = ["pgagent", "-f", "-s", "pgagent.log", make_dsn(**admin)]
        env = fleet.node().env | {"TMPDIR": str(fleet.folder)}
        ended = "SELECT count(*) FROM pgagent.pga_joblog WHERE jlgstatus <> 'r'"
        seconds = seconds_to_last_start(
            fleet,
            jobs,
            lambda: fleet.popen(command, env),
            count_failures=lambda: query(admin, ended)[0][0],
        )
        # In a burst it fails to start some. They are left out, which can only favour it.
        if failures := query(admin, ended)[0][0]:
            print(f"(pgagent failed to start {failures} of {jobs:,} jobs)", end=" ")
        return seconds


def wise_seconds(jobs):
    with _cluster_for(2 * jobs) as bench, bench.fleet() as fleet:
        node = fleet.node(socket.gethostname().partition(".")[0])
        add_due_jobs(fleet, node, jobs)
        command = [*wise_command(fleet.folder, fleet.settings), "exec_server_schedules"]
        return seconds_to_last_start(fleet, jobs, lambda: fleet.popen(command, node.env))


def _cluster_for(connections):
    """These peers connect for each job, which the default limit would stop."""
    return bench_cluster(max_connections=connections + SPARE_CONNECTIONS)


def _next_mark():
    """The next whole minute, once there is time to set up before it."""
    if (left := -time.time() % 60) < SETUP_SECONDS:
        time.sleep(left + 0.1)
    return (time.time() // 60 + 1) * 60


def _seconds_from_mark(fleet, node, jobs, commands, mark):
    # Cron runs commands in HOME.
    lines = ['MAILTO=""', f"HOME={fleet.folder}", f"{MARK}={fleet.folder}"]
    lines += [f"* * * * * {command}" for command in commands]
    (fleet.folder / "crontab").write_text("\n".join(lines) + "\n")

    def start_cron():
        start_with_private_cron(node, "crontab crontab; exec /usr/sbin/cron -f")
        assert time.time() < mark - 1, "setting up took until the minute"

    return seconds_to_last_start(fleet, jobs, start_cron, since=mark)
