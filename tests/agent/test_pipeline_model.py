"""Random pipelines against a model: failures, absences, mends and requests, in any order.

The database is real, its clock is virtual, and no job is spawned. Each run's result is its own id,
so a step's inputs say just which runs it read. CICADA_TEST_SEEDS asks for more seeds.
"""

import os
import re
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from cicada.core.plan import PlanContext, plan_ticks
from cicada.core.timing import timing_from
from cicada.node.state import machine_key
from cicada.store.connection.database import Database
from cicada.store.queries.agent import AgentStore, as_json, load_due
from tests.support import pairing_model
from tests.support.fleet import Fleet
from tests.support.pipeline_model import FOR_UPSTREAMS, Member, Pipeline, Run

SEEDS = range(int(os.environ.get("CICADA_TEST_SEEDS", "4")))
EVENTS = 70
MINUTE = timedelta(minutes=1)
ZERO = datetime(2026, 6, 1, 9, 41, 30, tzinfo=UTC)
END = ZERO + timedelta(days=2)
# Each with its ticks in a day.
MASKS = {
    "0 * * * *": 24,
    "10 * * * *": 24,
    "55 * * * *": 24,
    "every 1h": 24,
    "*/30 * * * *": 48,
    "every 20m": 72,
    "5 */2 * * *": 12,
}

VIRTUAL_CLOCK = r"""
CREATE TABLE virtual_clock AS SELECT now() AS instant;
CREATE FUNCTION virtual_now() RETURNS timestamptz LANGUAGE plpgsql STABLE
AS 'BEGIN RETURN (SELECT instant FROM virtual_clock); END';
"""
DEFINITIONS = """
SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'public'::regnamespace
UNION ALL SELECT format('CREATE OR REPLACE VIEW %I AS %s', viewname, definition)
FROM pg_views WHERE schemaname = 'public'
UNION ALL
SELECT format('ALTER TABLE %I ALTER %I SET DEFAULT %s', table_name, column_name, column_default)
FROM information_schema.columns WHERE table_schema = 'public' AND column_default IS NOT NULL
"""
CLOCKS = re.compile(r"\b(now|clock_timestamp)\(\)")


@pytest.fixture(scope="module")
def template(cluster, template):
    """The schema, with every reading of the clock turned to one that the test sets."""
    settings = cluster.create_database(template)
    fleet = Fleet(settings, "")
    changed = [text for (text,) in fleet.sql(DEFINITIONS) if CLOCKS.search(text)]
    fleet.sql(VIRTUAL_CLOCK + CLOCKS.sub("virtual_now()", ";".join(changed)))
    yield settings
    cluster.drop_database(settings)


def with_mask(mask, upstreams):
    ticks = timing_from(mask, "UTC").upcoming(ZERO - 600 * MINUTE, 3 * MASKS[mask])
    return pairing_model.with_mask(MASKS[mask], ticks, "UTC", upstreams)


def random_members(random):
    members = {}
    roots = random.randint(1, 3)
    for number, name in enumerate("abcdefg"[: roots + random.randint(2, 4)]):
        count = min(number, random.choice([1, 1, 2, 2, 3])) if number >= roots else 0
        above = {each: members[each].listed for each in random.sample(list(members), count)}
        mask = None
        if not above or random.random() < 0.2 or pairing_model.is_guess(above, ZERO, END):
            mask = random.choice(list(MASKS))
        members[name] = Member(
            with_mask(mask, above) if mask else pairing_model.without_mask(above),
            list(above),
            mask,
            random.choice(["succeeded"] * 4 + ["failed", "ended"]) if above else "succeeded",
            random.choice(["skip", "latest", "all"]),
        )
    return members


class World:
    """Two nodes whose every move the test makes, and the model that is told of each."""

    def __init__(self, fleet, database, cursor, members):
        self.cursor, self.now = cursor, ZERO
        self.model = Pipeline(members, ZERO)
        self.runs, self.active, self.asked_for, self.skips = {}, {}, set(), {}
        self.wait(timedelta(0))
        self.stores = []
        for name in ("one", "two"):
            node = fleet.node(name)
            self.stores.append(AgentStore(database, machine_key(node.folder), "boot", 30, False))
            self.stores[-1].check_in(name, "UTC", 1)
        self.fleet = fleet

    def add(self, name, **columns):
        member = self.model.members[name]._asdict()
        del member["listed"]
        columns = member | columns | {"run_after": member["run_after"] or None}
        print(name, columns)
        self.fleet.insert(name, is_enabled=1, exec_command="true", retry_wait="1s", **columns)

    def sql(self, statement, *values):
        self.cursor.execute(statement, values)
        return self.cursor.fetchall()

    def wait(self, time=timedelta(seconds=1)):
        self.now += time
        self.sql("UPDATE virtual_clock SET instant = %s RETURNING 1", self.now)

    def tell(self, *words):
        """A failing test thus shows its whole story."""
        print(f"{self.now:%H:%M:%S}", *words)

    def play_round(self, store):
        self.wait()
        readings = self.sql(
            "SELECT reading FROM cursor_readings WHERE server_id = %s AND due_at <= %s"
            " AND NOT (holds_back AND cicada_has_tick_waiting(schedule_id, slot))",
            store.node_id,
            self.now,
        )
        due = [load_due(reading) for (reading,) in readings]
        plans = [(*each, plan_ticks(*each, PlanContext(self.now, "UTC"))) for each in due]
        assert not any(plan.problem for *_, plan in plans)
        done = store.claim_and_start(plans, room=99, keeps_chain_whole=True)
        self.tell("round of node", store.node_id)
        self.observe()
        return any(done)

    def going(self):
        ids = (run_id for run_id, row in self.active.items() if row.started_at)
        return sorted((self.runs[each] for each in ids), key=lambda run: (run.name, run.start))

    def end(self, run, status):
        self.wait()
        self.tell(status, run.name, run.tick, run.run_id)
        run.status, run.end = status, self.now
        self.wait(timedelta(milliseconds=1))
        result = {
            "schedule_log_id": run.run_id,
            "schedule_id": run.name,
            "full_command": "true",
            "attempt": 1,
            "start_time": run.start,
            "end_time": run.end,
            "status": status,
            "returncode": int(status == "failed"),
            "output_bytes": 0,
            "result": {"run": run.run_id},
        }
        node = self.active[run.run_id].server_id
        self.sql("SELECT cicada_finish(%s, %s, '{}', '{}', '{}')", node, as_json([result]))
        self.observe(ended=run)

    def ask(self, call, *values):
        self.wait()
        self.tell(call, *values)
        self.asked_for |= {run_id for (run_id,) in self.sql(f"SELECT {call}", *values)}
        self.observe()

    def observe(self, ended=None):
        rows = self.sql("SELECT * FROM active_runs ORDER BY scheduled_for, attempt")
        self.active = {row.run_id: row for row in rows}
        skips = defaultdict(lambda: defaultdict(list))
        for skip in self.sql("SELECT * FROM skipped_ticks"):
            ticks = self.model.members[skip.schedule_id].listed.ticks
            ticks = [tick for tick in ticks if skip.first_tick <= tick <= skip.last_tick]
            assert len(ticks) == skip.tick_count, skip
            for tick in ticks:
                skips[skip.schedule_id][tick].append(skip.reason)
        for name in self.model.members:  # Upstreams come first.
            for tick, reasons in skips[name].items():
                if reasons != self.skips.get(name, {}).get(tick):
                    self.tell("  skipped", name, tick, reasons)
                    if reasons[-1] not in FOR_UPSTREAMS:
                        self.model.lose_turn(name, tick)
            for row in rows:
                if row.schedule_id == name:
                    self.observe_run(row, ended)
        self.skips = skips

    def observe_run(self, row, ended):
        inputs = row.inputs and {name: each.get("run") for name, each in row.inputs.items()}
        run = self.runs.get(row.run_id)
        if not run:
            run = Run(row.run_id, row.schedule_id, row.scheduled_for, inputs, row.is_alone)
            self.runs[row.run_id] = run
            self.tell("  entered", run.name, run.tick, run.run_id, inputs)
            if row.retries_used:
                self.model.retry(ended, run)
            else:
                self.model.enter(run, row.run_id in self.asked_for)
        if row.started_at and not run.start:
            self.tell("  started", run.name, run.tick, run.run_id, inputs)
            run.dated_at = row.dated_at
            self.model.start(run, row.started_at, inputs)

    def come_to_rest(self, random):
        quiet_rounds = 0
        while quiet_rounds < 2:
            was_busy = sum(map(self.play_round, self.stores))
            while going := self.going():
                self.end(random.choice(going), random_status(random))
            quiet_rounds = 0 if was_busy or self.active else quiet_rounds + 1
            if quiet_rounds == 1:
                rested_at = self.now - timedelta(seconds=2)
                # What has been opened again with no signal to follow is looked at after 10 s.
                self.wait(timedelta(seconds=10))
        self.tell("at rest")
        for name in self.model.members:
            self.model.check_at_rest(name, rested_at, self.now, self.skips[name])


def random_status(random):
    return "failed" if random.random() < 0.25 else "succeeded"


@contextmanager
def world_of(fleet, members):
    with Database(fleet.settings) as database, fleet.connect() as connection:
        connection.autocommit = True
        yield World(fleet, database, connection.cursor(), members)


@contextmanager
def hourly_world(fleet, roots="a", **run_after):
    """The roots run on the hour, and the steps have no mask."""
    hourly = Member(with_mask("0 * * * *", {}), [], "0 * * * *", "succeeded", "skip")
    members = dict.fromkeys(roots, hourly)
    for name, upstreams in run_after.items():
        listed = pairing_model.without_mask({each: members[each].listed for each in upstreams})
        members[name] = Member(listed, list(upstreams), None, "succeeded", "skip")
    with world_of(fleet, members) as world:
        for name in members:
            world.add(name, server_id=world.stores[0].node_id)
        yield world


def run_and_end(world, name, status="succeeded"):
    world.play_round(world.stores[0])
    world.end(next(run for run in world.going() if run.name == name), status)


def test_a_step_that_followed_a_request_from_before_a_tick_does_not_stand_in_for_it(fleet):
    with hourly_world(fleet, b="a", c="b") as world:
        world.ask("cicada_request('a', NULL)")
        run_and_end(world, "a")
        world.wait(19 * MINUTE)
        run_and_end(world, "a", "failed")
        run_and_end(world, "b")
        assert [run.tick for run in world.model.all_runs["c"]] == [None]
        assert list(world.skips["c"].values()) == [["upstream_failed"]]


# The database takes steps in an order that depends on their names.
@pytest.mark.parametrize(("side", "join"), ["bc", "cb"])
def test_a_success_that_mends_both_sides_of_a_join_takes_it_up_once(fleet, side, join):
    with hourly_world(fleet, **{side: "a", join: ["a", side]}) as world:
        world.wait(19 * MINUTE)
        run_and_end(world, "a", "failed")
        for name in (side, "a"):
            world.ask("cicada_request(%s, NULL)", name)
            run_and_end(world, name)
        assert world.model.all_runs[join] == []
        run_and_end(world, side)
        assert len(world.model.all_runs[join]) == 1


def test_a_skip_that_is_mended_in_part_changes_its_reason_all_the_way_down(fleet):
    with hourly_world(fleet, roots="ab", c="ab", d="c") as world:
        world.wait(30 * MINUTE)
        world.play_round(world.stores[0])
        (tick,) = world.skips["a"]
        world.ask("cicada_redo('a', %s, NULL)", [tick])
        run_and_end(world, "a", "failed")
        assert world.skips["d"] == {tick: ["upstream_failed"]}
        world.ask("cicada_request('a', NULL)")
        run_and_end(world, "a")
        assert world.skips["c"] == world.skips["d"] == {tick: ["upstream_skipped"]}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_pipeline_does_what_the_model_says(fleet, seed):
    random = Random(seed)
    members = random_members(random)
    with world_of(fleet, members) as world:
        for name in members:
            world.add(
                name,
                server_id=random.choice(world.stores).node_id,
                overlap=random.choice(["skip", "queue", "allow"]),
                retries=random.choice([0, 0, 1]),
            )
        for _ in range(EVENTS):
            play_event(world, random)
        world.come_to_rest(random)
    assert any(run.inputs for run in world.runs.values()) or any(world.skips.values())


def play_event(world, random):
    events = {"wait": 4, "round": 7, "end": 8, "request": 2, "redo": 2, "rest": 1}
    (event,) = random.choices(list(events), events.values())
    name = random.choice(list(world.model.members))
    if event == "wait":
        world.wait(random.choice([2, 5, 10, 20, 30, 130]) * MINUTE)
        # Otherwise most ticks would be found too late to run.
        if random.random() < 0.7:
            ticks = (tick for each in world.model.members.values() for tick in each.listed.ticks)
            world.wait(min(tick for tick in ticks if tick > world.now) - world.now)
            world.play_round(random.choice(world.stores))
    elif event == "round":
        world.play_round(random.choice(world.stores))
    elif event == "end" and world.going():
        world.end(random.choice(world.going()), random_status(random))
    elif event == "request":
        world.ask("cicada_request(%s, NULL, %s)", name, random.random() < 0.15)
    elif event == "redo":
        ran = {run.tick for run in world.model.all_runs[name] if run.tick}
        if ticks := sorted(ran | set(world.skips.get(name, ())))[-3:]:
            world.ask("cicada_redo(%s, %s, NULL)", name, [random.choice(ticks)])
    elif event == "rest":
        world.come_to_rest(random)
