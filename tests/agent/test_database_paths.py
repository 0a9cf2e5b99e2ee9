"""Reaching the database through a pooler, after a failover, and when it is full or hangs."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from cicada.local_db import LocalDatabase
from tests.support.fleet import finish
from tests.support.pgbouncer import pgbouncer
from tests.support.pools import IN_POOL, make_pool
from tests.support.postgres import query, short_folder
from tests.support.proxy import LossyProxy, Proxy
from tests.support.waiting import wait_until


def test_a_pool_works_through_pgbouncer_and_leaves_nothing_in_the_session(fleet):
    with pgbouncer(fleet.settings) as pooled:
        nodes, gate = make_pool(fleet, 2, database=pooled), fleet.gate()
        for node in nodes:
            node.start_resident()
        nodes[0].add("job", f"{gate.script}; echo hi", on_lost="rerun", adhoc_execute=1, **IN_POOL)
        gate.wait_for()
        for node in nodes:
            node.settle()
        gate.open()
        assert fleet.output(fleet.ended("job")) == b"hi\n"
        assert [run["status"] for run in nodes[0].json("list_runs", "--schedule_id=job")] == [
            "succeeded"
        ]
        assert query(pooled, "SELECT pg_listening_channels()") == []
        assert query(pooled, "SHOW enable_seqscan") == [("on",)]


@contextmanager
def standby_of(primary):
    with short_folder() as folder, Proxy(primary.settings) as link:
        standby = LocalDatabase(f"{folder}/db", durable=False)
        primary.stop()
        subprocess.run(["cp", "-a", primary.folder, standby.folder], check=True)
        primary.start()
        signal_file = Path(standby.data_folder, "standby.signal")
        signal_file.touch()
        os.chown(signal_file, os.stat(standby.data_folder).st_uid, -1)
        source = f"host=127.0.0.1 port={link.settings['port']} user=postgres sslmode=disable"
        with Path(standby.data_folder, "postgresql.auto.conf").open("a") as settings:
            settings.write(f"primary_conninfo = '{source}'\n")
        try:
            standby.start()
            yield standby
        finally:
            standby.stop("immediate")


def test_an_agent_follows_a_promoted_standby(fragile_fleet, own_cluster):
    fleet = fragile_fleet
    with standby_of(own_cluster) as standby:
        # The standby comes first, so it has to be passed over while it is one.
        node = fleet.node(database={"host": f"{standby.data_folder},{own_cluster.data_folder}"})
        _, gate = node.hold(then="exit 7")
        wait_until(lambda: query(standby.settings, "SELECT 1 FROM active_runs WHERE is_launched"))
        own_cluster.stop("immediate")
        query(standby.admin_settings, "SELECT pg_promote()")
        fleet.settings = standby.settings
        node.settle()
        gate.open()
        assert (fleet.ended("held").returncode, len(gate.arrivals())) == (7, 1)


def test_a_database_that_has_lost_a_start_hears_of_the_job_again(fleet, node):
    """As when a standby that lagged is promoted."""
    _, gate = node.hold(then="exit 7")
    fleet.sql("DELETE FROM active_runs; DELETE FROM schedule_log")
    fleet.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = 'cicada'"
    )
    fleet.wait_for_launches()
    gate.open()
    assert (fleet.ended("held").returncode, len(gate.arrivals())) == (7, 1)


def test_too_many_connections_only_delays_a_tick(fleet, node):
    tick = node.add_due("job")
    limit = f"ALTER DATABASE {fleet.settings['dbname']} CONNECTION LIMIT "
    with fleet.connect() as holder:
        holder.autocommit = True
        holder.cursor().execute(limit + "1")
        resident = node.start_resident(text=True)
        next(line for line in resident.stderr if "too many connections" in line)
        holder.cursor().execute(limit + "-1")
    fleet.ended("job")
    node.settle()
    assert ([run.scheduled_for for run in fleet.runs("job")], fleet.skips("job")) == ([tick], [])


def test_an_agent_gives_up_on_a_connection_that_hangs_after_a_commit(fleet):
    with LossyProxy(fleet.settings, "cicada_claim(", hangs=True) as proxy:
        node = fleet.node(database=proxy.settings)
        tick = node.add_due("job")
        finish(node.start())
    assert proxy.has_lost_an_answer
    assert [(run.scheduled_for, run.status) for run in fleet.runs()] == [(tick, "succeeded")]
