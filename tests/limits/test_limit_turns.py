"""Who gets a limit, with the test in the place of the agents so that it decides the order."""

import random

import psycopg2
import pytest

from cicada.store.connection.database import Database
from cicada.store.queries import runs
from tests.support.reads import reading_fewer_than

# Agents and workers switch JIT off too.
START = "SET jit = off; SELECT cicada_start(%s, 'key', 'boot', false, 100, 30)"
START_TASKS = "SET jit = off; SELECT cicada_start_tasks('worker', 'w', '{task}', NULL, %s, %s, 30)"


class Site:
    """Nodes 1 and 2 in the pool `web`, and a worker."""

    def __init__(self, fleet):
        self.fleet = fleet
        fleet.sql(
            "INSERT INTO servers (hostname, fqdn, ip4_address, is_enabled, tags)"
            " SELECT n, n, n, 1, '{web}' FROM generate_series(1, 2) n;"
            "INSERT INTO agents (server_id, machine_key, last_seen)"
            " SELECT server_id, 'key', now() FROM servers;"
            "SELECT cicada_worker_check_in('worker', '{task}', NULL, '0')"
        )

    def limit(self, **max_runs):
        for row in max_runs.items():
            self.fleet.sql(
                "INSERT INTO limits (name, max_runs) VALUES (%s, %s)"
                " ON CONFLICT (name) DO UPDATE SET max_runs = excluded.max_runs",
                *row,
            )

    def add(self, schedule_id, limits, where=1, **columns):
        """Each letter of `limits` is a name."""
        target = {
            "pool": {"server_tags": ["web"], "exec_command": "true"},
            "task": {"task_type": "task"},
        }.get(where, {"server_id": where, "exec_command": "true"})
        columns |= target | {"interval_mask": "@manual", "limits": list(limits) or None}
        self.fleet.insert(schedule_id, **columns)

    def ask(self, schedule_id, *details, **columns):
        if details:
            self.add(schedule_id, *details, **columns)
        self.fleet.sql("SELECT cicada_request(%s, NULL)", schedule_id)

    def start(self):
        """Gives everybody a try, and returns what is going."""
        self.fleet.sql(START_TASKS, 100, 0)
        self.fleet.sql(START, 2)
        self.fleet.sql(START, 1)
        return self.going()

    def going(self):
        going = "SELECT schedule_id FROM active_runs WHERE started_at IS NOT NULL ORDER BY 1"
        return [row.schedule_id for row in self.fleet.sql(going)]

    def end(self, schedule_id, status="succeeded"):
        self.fleet.sql(
            "SELECT cicada_free_slot(min(run_id), %s, true) FROM active_runs"
            " WHERE schedule_id = %s AND started_at IS NOT NULL",
            status,
            schedule_id,
        )

    def waits(self):
        with Database(self.fleet.settings) as database:
            return {r.schedule_id: r.waits_for for r in runs.active_runs(database) if r.waits_for}


@pytest.fixture
def site(fleet):
    site = Site(fleet)
    site.limit(a=1, b=1)
    return site


def test_the_oldest_goes_first_wherever_it_runs(site):
    places = {"z": 1, "y": "task", "x": "pool", "w": 2, "v": 1}
    for order, (name, where) in enumerate(places.items()):
        site.ask(name, "a", where, schedule_order=10 - order)
    for name in places:
        assert site.start() == site.start() == [name]
        assert set(site.waits().values()) <= {"limit"}
        site.end(name)


def test_one_batch_takes_only_the_free_places(site):
    site.limit(a=3)
    for number in range(9):
        site.ask(f"job-{number}", "a")
    site.fleet.sql("SELECT cicada_begin(ARRAY(SELECT run_id FROM active_runs), 1, NULL, 'b', 30)")
    assert site.going() == ["job-0", "job-1", "job-2"]


def test_a_start_neither_waits_for_a_locked_limit_nor_passes_it(site, fleet):
    site.ask("young", "a", 1)
    with fleet.connect() as uncommitted:
        uncommitted.cursor().execute(START, [1])
        site.ask("old", "a", 2)
        site.ask("free", "", 2)
        fleet.sql("UPDATE active_runs SET not_before = '2020-01-01' WHERE schedule_id = 'old'")
        fleet.sql(START, 2)
        uncommitted.commit()
    assert site.start() == ["free", "young"]


def test_an_old_snapshot_does_not_pass_a_limit(site, fleet):
    repeatable = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; "
    site.ask("young", "a", 1)
    with fleet.connect() as first, fleet.connect() as second:
        first.cursor().execute(repeatable + START, [1])
        site.ask("old", "a", 2)
        fleet.sql("UPDATE active_runs SET not_before = '2020-01-01' WHERE schedule_id = 'old'")
        second.cursor().execute(repeatable + "SELECT FROM limits")
        first.commit()
        with pytest.raises(psycopg2.errors.SerializationFailure):
            second.cursor().execute(START, [2])


def test_a_run_takes_all_its_limits_or_none_and_is_not_starved(site):
    site.ask("holder", "a")
    site.start()
    site.ask("both", "ba", 2)
    site.ask("later", "b")
    assert site.start() == ["holder"]
    site.end("holder")
    assert site.start() == ["both"]
    site.end("both")
    assert site.start() == ["later"]


def test_a_crowd_at_a_narrow_limit_leaves_a_wide_one_usable(site):
    site.limit(b=3)
    for number in range(5):
        site.ask(f"narrow-{number}", "ab")
    site.ask("wide", "b")
    assert site.start() == ["narrow-0", "wide"]


@pytest.mark.parametrize(
    ("change", "waits_for"),
    [
        ("UPDATE agents SET last_seen = now() - interval '1 h' WHERE server_id = 2", "agent"),
        ("UPDATE servers SET is_enabled = 0 WHERE server_id = 2", "server_disabled"),
        ("UPDATE servers SET max_jobs = 1 WHERE server_id = 2", "max_jobs"),
        ("UPDATE active_runs SET not_before = '2999-01-01' WHERE schedule_id = 'old'", "delay"),
        ("UPDATE schedules SET task_type = 'unserved' WHERE schedule_id = 'old'", "no_worker"),
    ],
)
def test_a_run_that_could_not_start_has_no_place_in_line(site, fleet, change, waits_for):
    site.ask("other", "", 2)
    site.start()
    site.ask("old", "a", 2)
    site.ask("young", "a", 1)
    fleet.sql(change)
    fleet.sql(START, 1)
    assert site.going() == ["other", "young"]
    assert site.waits() == {"old": waits_for}


def test_a_retry_holds_nothing_and_a_lost_run_holds_until_it_is_freed(site, fleet):
    site.ask("flaky", "a", retries=1, retry_wait="1h")
    site.ask("lost", "a")
    site.ask("last", "a", 2)
    site.start()
    site.end("flaky", "failed")
    assert site.start() == ["lost"]
    lost = "FROM active_runs WHERE schedule_id = 'lost'"
    fleet.sql(f"SELECT cicada_show_lost(run_id, '') {lost}")
    assert site.start() == ["lost"]
    fleet.sql(f"SELECT cicada_close_lost(ARRAY[run_id], '') {lost}")
    assert site.start() == ["last"]


def test_a_lower_max_runs_stops_nothing_and_holds_for_the_next(site):
    site.limit(a=2)
    for name in "xyz":
        site.ask(name, "a")
    site.start()
    site.limit(a=1)
    site.end("x")
    assert site.start() == ["y"]
    site.end("y")
    assert site.start() == ["z"]


def test_an_edit_reaches_waiting_runs_and_not_those_that_have_started(site, fleet):
    for name in "xyz":
        site.ask(name, "a")
    site.start()
    fleet.update("x", limits=["b"])
    assert site.start() == ["x"]
    fleet.update("y", limits=["b"])
    assert site.start() == ["x", "y"]
    fleet.update("z", limits=None)
    assert site.start() == ["x", "y", "z"]


def test_a_run_that_missed_an_edit_still_takes_its_limit(site, fleet):
    site.ask("holder", "a")
    site.add("job", "")
    with fleet.connect() as edit:
        edit.cursor().execute("UPDATE schedules SET limits = '{a}' WHERE schedule_id = 'job'")
        site.ask("job")
        edit.commit()
    assert site.start() == ["holder"]
    site.end("holder")
    assert site.start() == ["job"]


def test_a_readopted_run_counts(site, fleet):
    site.add("found", "a")
    found = (
        '[{"run_id": "r", "schedule_id": "found", "slot": 0, "origin": "tick", "attempt": 1,'
        ' "full_command": "true", "start_time": "2020-01-01"}]'
    )
    fleet.sql("SELECT cicada_readopt(1, %s)", found)
    site.ask("job", "a", 2)
    assert site.start() == ["found"]


def test_a_limited_task_is_never_a_spare_and_gives_its_place_back(site, fleet):
    site.limit(a=2)
    for name in "xyz":
        site.ask(name, "a", "task")
    fleet.sql(START_TASKS, 1, 10)
    assert site.going() == ["x"]
    fleet.sql("SELECT cicada_put_back('worker', ARRAY(SELECT run_id FROM limit_holders))")
    assert fleet.sql("SELECT * FROM limit_holders") == []
    assert site.start() == ["x", "y"]


def test_each_node_of_run_on_all_takes_a_place(site):
    site.ask("each", "a", "pool", run_on="all")
    for _ in range(2):
        assert site.start() == ["each"]
        site.end("each")
    assert site.waits() == {}


def test_a_sync_chain_keeps_its_order_while_a_run_waits_for_a_limit(site, fleet):
    site.ask("holder", "a", 2)
    site.start()
    chain = [("z", "a", 1), ("y", "", "pool"), ("x", "a", 1), ("w", "", 1)]
    for order, (name, limits, where) in enumerate(chain):
        site.ask(name, limits, where, schedule_order=order)
    fleet.sql("UPDATE active_runs SET chain = md5('')::uuid, server_id = 1 WHERE line IS NOT NULL")
    assert site.start() == ["holder"]
    assert site.waits() == {"z": "limit", "y": "chain", "x": "chain", "w": "chain"}
    site.end("holder")
    for name, _, _ in chain:
        assert site.start() == [name]
        site.end(name)


@pytest.mark.parametrize(("where", "channel"), [(2, "cicada_2"), ("task", "cicada_tasks")])
@pytest.mark.parametrize("event", ["end", "raise"])
def test_the_next_in_line_is_woken(site, fleet, where, channel, event):
    site.ask("holder", "a")
    site.ask("next", "a", where)
    site.start()
    with fleet.connect() as listener:
        listener.autocommit = True
        listener.cursor().execute(f"LISTEN {channel}")
        site.end("holder") if event == "end" else site.limit(a=2)
        listener.cursor().execute("SELECT")
        assert [each.channel for each in listener.notifies] == [channel]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE schedules SET limits = '{a,c}'", "no limit is named 'c'"),
        ("UPDATE schedules SET limits = '{a,a}'", "different names"),
        ("UPDATE schedules SET limits = '{NULL}'", "different names"),
        ("UPDATE schedules SET run_offline = 1", "can't go with limits"),
        ("DELETE FROM limits", "'a' is in use by 'job'"),
        ("TRUNCATE limits", "'a' is in use by 'job'"),
        ("UPDATE limits SET name = 'c' WHERE name = 'a'", "'a' is in use by 'job'"),
        ("DELETE FROM schedules; DELETE FROM limits", "'a' is in use by 'job'"),
        ("UPDATE limits SET max_runs = 0", "max_runs"),
    ],
)
def test_plain_sql_is_refused_too(site, fleet, statement, message):
    site.ask("job", "a")
    site.start()
    with pytest.raises(psycopg2.errors.CheckViolation, match=message):
        fleet.sql(statement)


@pytest.mark.parametrize("kind", ["schedules", "backfill", "chain", "silent node"])
def test_a_start_reads_little_of_what_waits(site, fleet, kind):
    fleet.sql(
        "INSERT INTO schedules (schedule_id, server_id, exec_command, interval_mask, limits)"
        " SELECT 'job-' || n, %s, 'true', '@manual', '{a}' FROM generate_series(1, 500) n",
        2 if kind == "silent node" else 1,
    )
    if kind == "backfill":
        ticks = "ARRAY(SELECT now() - n * interval '1 h' FROM generate_series(1, 500) n)"
        fleet.sql(f"SELECT cicada_redo('job-1', {ticks}, NULL)")
    else:
        fleet.sql(
            "INSERT INTO active_runs (schedule_id, server_id, origin, chain)"
            " SELECT schedule_id, server_id, 'tick', md5(%s)::uuid FROM schedules",
            "chain" if kind == "chain" else None,
        )
    fleet.sql("UPDATE agents SET last_seen = now() - interval '1 h' WHERE server_id = 2")
    site.ask("young", "a")
    with reading_fewer_than(fleet, 250):
        fleet.sql(f"SET enable_seqscan = off; SET enable_bitmapscan = off; {START}", 1)
    assert site.going() == ["young" if kind == "silent node" else "job-1"]


@pytest.mark.parametrize("seed", range(3))
def test_no_limit_is_passed_and_every_run_gets_its_turn(site, seed):
    dice = random.Random(seed)
    allowed = {name: dice.randint(1, 3) for name in "abc"}
    site.limit(**allowed)
    needs = {f"job-{number}": dice.sample("abc", dice.randint(1, 3)) for number in range(6)}
    for name, limits in needs.items():
        where, overlap = dice.choice([1, 2, "pool", "task"]), dice.choice(["skip", "allow"])
        site.add(name, limits, where, overlap=overlap)
    asked = dice.choices(list(needs), k=16)
    for name in asked:
        site.ask(name)
    for _ in asked:
        going = site.start()
        for limit, most in allowed.items():
            assert sum(limit in needs[name] for name in going) <= most
        site.end(dice.choice(going))
    assert sorted(run.schedule_id for run in site.fleet.runs()) == sorted(asked)
