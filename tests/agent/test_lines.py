"""Long lines of waiting runs: they keep their order, and a start reads only their fronts."""

from datetime import timedelta

import pytest

from tests.support.reads import reading_fewer_than


@pytest.mark.parametrize("overlap", ["skip", "allow"])
def test_requests_keep_their_order_and_go_before_a_backfill(fleet, node, overlap):
    fleet.sql("UPDATE servers SET max_jobs = 1")
    node.add("job", overlap=overlap)
    now = fleet.now().replace(microsecond=0)
    ticks = [now - timedelta(hours=hours) for hours in range(25, 0, -1)]
    fleet.sql("SELECT cicada_redo('job', %s, NULL)", ticks)
    requests = [f"-c ': {number}'" for number in range(25)]
    for parameters in requests:
        fleet.sql("SELECT cicada_request('job', %s)", parameters)
    node.run_pass()
    assert [run.adhoc_parameters or run.scheduled_for for run in fleet.runs()] == requests + ticks


@pytest.mark.parametrize("kind", ["backfill", "chain", "full node"])
def test_choosing_a_start_reads_little_of_what_waits(fleet, node, kind):
    fleet.sql(
        "INSERT INTO schedules (schedule_id, server_id, exec_command, interval_mask)"
        " SELECT 'job-' || n, %s, 'true', '@manual' FROM generate_series(1, 500) n",
        node.server_id,
    )
    if kind == "backfill":
        fleet.sql(
            "SELECT cicada_redo('job-1', ARRAY("
            "SELECT now() - n * interval '1 h' FROM generate_series(1, 500) n), NULL)"
        )
    else:
        fleet.sql("UPDATE servers SET max_jobs = %s", 1 if kind == "full node" else None)
        fleet.sql(
            "INSERT INTO active_runs (schedule_id, server_id, origin, chain)"
            " SELECT schedule_id, server_id, 'tick', md5(%s)::uuid FROM schedules",
            "chain" if kind == "chain" else None,
        )
    with reading_fewer_than(fleet, 250):
        chosen = fleet.value(
            "SET enable_seqscan = off; SET enable_bitmapscan = off;"
            "SELECT cicada_startable(%s, false, 100)::text[]",
            node.server_id,
        )
    assert len(chosen) == 1


def test_an_upload_of_output_reads_little_of_what_is_stored(fleet):
    fleet.sql("INSERT INTO active_runs (run_id, schedule_id, origin) VALUES ('run', 'job', 'tick')")
    add = "SELECT cicada_add_output('{run}', ARRAY[%s::bigint], ARRAY[%s::bytea], 1000000, 1000000)"
    fleet.sql(
        "INSERT INTO run_output SELECT 'run', n * 1000, repeat('x', 1000)::bytea"
        " FROM generate_series(0, 499) n"
    )
    with reading_fewer_than(fleet, 20):
        for offset, data in [(500_000, b"one\n"), (500_004, b"two\n")]:
            fleet.sql(f"SET enable_seqscan = off; {add}", offset, data)
    last = fleet.value("SELECT data FROM run_output ORDER BY byte_offset DESC LIMIT 1")
    assert bytes(last) == b"one\ntwo\n"
