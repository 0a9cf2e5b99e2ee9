"""Edits to pipelines: a join must not be a guess, and a step shows what it is paired with."""

import random
from datetime import datetime, timedelta

import pytest
import yaml

import cicada
from cicada.core.errors import InvalidScheduleError
from cicada.operations.fleet import Fleet
from cicada.operations.schedules.edits import read_setting
from cicada.operations.schedules.pipeline_edits import Pipelines
from cicada.store.queries import schedules, steps

JOB = {"exec_command": "true"}
GUESS = {
    "a": JOB | {"interval_mask": "0 2 * * *"},
    "b": JOB | {"interval_mask": "0 14 * * *"},
    "middle": JOB | {"run_after": ["b"]},
    "join": JOB | {"run_after": ["a", "middle"]},
}
SOUND = GUESS | {"b": JOB | {"interval_mask": "0 3 * * *"}}


@pytest.fixture
def apply(tmp_path):
    def apply(entries, *flags):
        path = tmp_path / "schedules.yml"
        path.write_text(yaml.safe_dump({"schedules": entries}, sort_keys=False))
        return "apply_schedules", path, *flags

    return apply


def upsert(schedule_id, *flags):
    return "upsert_schedule", f"--schedule_id={schedule_id}", *flags


@pytest.mark.parametrize("flags", [["--check"], [], ["--commit"]])
def test_a_file_with_a_guess_is_refused_at_its_line(cli, fleet, apply, flags):
    message = cli.error(2, *apply(GUESS, *flags))
    assert "in 'join': run_after: which runs 'join' is to read would be a guess" in message
    assert " 14:00:00+00:00 " in message
    assert "lie 12h apart" in message
    assert fleet.value("SELECT count(*) FROM schedules") == 0
    cli(*apply(GUESS | {"join": GUESS["join"] | {"interval_mask": "0 15 * * *"}}, *flags))


def test_a_check_does_not_guess_at_the_zones_of_nodes(cli, apply):
    cli(*apply(GUESS | {"b": GUESS["b"] | {"server_id": "tokyo"}}, "--check"))
    cli(*apply(GUESS | {"b": GUESS["b"] | {"timezone": "UTC"}}, "--check"))


def test_no_edit_above_a_join_may_make_it_a_guess(cli, fleet, node, apply):
    cli(*apply(SOUND, "--commit"))
    far = fleet.node("far")
    fleet.sql("UPDATE servers SET timezone = 'Pacific/Auckland' WHERE hostname = 'far'")
    edits = [
        upsert("b", "--interval_mask=0 14 * * *"),
        upsert("b", "--timezone=Pacific/Auckland"),
        upsert("b", f"--server_id={far.server_id}"),
        upsert("middle", "--interval_mask=0 14 * * *"),
        ("move_schedules", "--schedule_id=b", f"--to_server_id={far.server_id}"),
        ("move_schedules", "--schedule_id=b", f"--to_server_id={far.server_id}", "--commit"),
        apply({"b": GUESS["b"]}),
    ]
    for edit in edits:
        assert "Give 'join' an interval_mask" in cli.error(2, *edit)
    with cicada.connect(node.config_path) as client, pytest.raises(InvalidScheduleError) as refusal:
        client.upsert("b", interval_mask="0 14 * * *")
    assert refusal.value.field == "interval_mask"
    assert fleet.value("SELECT count(*) FROM changes WHERE schedule_id IS NOT NULL") == len(SOUND)
    # Both can move at once, although either edit would be refused by itself.
    cli(*apply({"a": GUESS["b"], "b": GUESS["b"]}, "--commit"))


def test_a_stored_guess_can_be_edited_and_brought_back(cli, fleet, apply):
    cli(*apply(SOUND, "--commit"))
    fleet.update("b", interval_mask="0 14 * * *")
    cli(*apply(GUESS, "--commit"))
    cli(*upsert("b", "--interval_mask=0 13 * * *"))
    assert "can't be paired" in cli(*upsert("join", "--run_after=a,middle", "--retries=2"))
    cli(*upsert("b", "--interval_mask=0 3 * * *"))
    cli("revert_change", f"--change_id={fleet.value('SELECT max(change_id) FROM changes')}")
    assert fleet.schedule("b").interval_mask == "0 13 * * *"


def test_a_step_shows_its_next_ticks_with_their_pairs(cli, node, apply):
    previewed = cli(*apply(SOUND))
    cli(*apply(SOUND, "--commit"))
    shown = cli.json("show_schedule", "--schedule_id=join")
    first = shown["next_pairs"][0]
    tick = datetime.fromisoformat(first["tick"])
    assert tick.hour == 3
    assert first["pairs"] == {"a": first["tick"].replace("T03", "T02"), "middle": first["tick"]}
    line = f"{tick}  after a at {tick - timedelta(hours=1)}, middle at {tick}\n"
    assert line in previewed
    assert line in cli("show_schedule", "--schedule_id=join")
    assert line in cli(*upsert("join", "--retries=1"))
    listed = {each["schedule_id"]: each["next_tick"] for each in cli.json("list_schedules")}
    assert listed["join"] == first["tick"]
    with cicada.connect(node.config_path) as client:
        assert client.next_ticks("join")[0].pairs["middle"] == tick

    masked = cli(*upsert("join", "--interval_mask=0 9 * * *", "--run_when=ended"))
    assert ", once a and middle have ended." in masked
    assert "0 9 * * * after a, middle" in cli("list_schedules")


def test_a_new_step_counts_its_backlog(cli, fleet, apply):
    since = (fleet.now() - timedelta(days=5)).isoformat()
    catching_up = {"join": SOUND["join"] | {"catch_up": "all", "first_run_date": since}}
    assert "5 past ticks will run" in cli(*apply(SOUND | catching_up))
    cli(*apply(SOUND | catching_up, "--commit"))
    assert cli.json("show_schedule", "--schedule_id=join")["backlog"] == 5


def test_smart_schedule_leaves_a_pipeline_alone(cli, fleet, apply):
    hourly = JOB | {"interval_mask": "0 * * * *"}
    entries = dict.fromkeys(["a", "free", "other"], hourly) | {"b": hourly | {"run_after": ["a"]}}
    cli(*apply({name: dict(each) for name, each in entries.items()}, "--commit"))
    assert "Left alone because of a pipeline: a, b" in cli("smart_schedule")
    assert [fleet.schedule(name).smart_interval_mask for name in "ab"] == [None, None]


def test_a_source_comes_back_with_its_deleted_schedule(cli, fleet, apply):
    def delete_and_revert():
        cli("delete_schedule", "--schedule_id=a")
        cli("revert_change", f"--change_id={fleet.value('SELECT max(change_id) FROM changes')}")

    cli(*apply({"a": GUESS["a"]}, "--source=B", "--commit"))
    delete_and_revert()
    from_a = apply({"a": GUESS["b"]}, "--source=A", "--commit")
    assert "belongs to the source 'B'" in cli.error(2, *from_a)

    cli("delete_schedule", "--schedule_id=a")
    cli(*upsert("a", "--interval_mask=@daily", "--exec_command=true"))
    delete_and_revert()
    assert fleet.sql("TABLE schedule_sources") == []


def test_a_preview_works_out_the_sources_that_the_database_keeps(fleet, node):
    chance, names = random.Random(14), [f"s{number}" for number in range(60)]
    fleet.sql("UPDATE servers SET timezone = 'Europe/Paris'")
    for number, name in enumerate(names):
        upstreams = chance.sample(names[:number], min(number, chance.randrange(4)))
        masks = ["0 2 * * *", "every 90s", "@manual", "every 2h first at 9:00"]
        pool = {"server_id": None, "server_tags": ["x"]} if chance.random() < 0.2 else {}
        node.add(
            name,
            interval_mask=chance.choice(masks + [None] * 6 * bool(upstreams)),
            run_after=upstreams or None,
            timezone=chance.choice([None, "Asia/Tokyo"]),
            last_run_date=chance.choice(["9999-12-31 23:59:59.999Z", "2099-01-01Z"]),
            is_enabled=1,
            **pool,
        )
    with Fleet(str(node.config_path)) as front, front._context() as context:
        database = context.database
        found = steps.pipelines_around(database, names, [])
        worked_out = Pipelines(
            read_setting(database),
            {each.schedule_id: each for each, _ in found},
            {each.schedule_id: since for each, since in found},
        )
        kept = {
            s.schedule.schedule_id: s.cursor.upstreams for s in schedules.list_schedules(database)
        }
    assert len(worked_out.upstreams) > 30
    assert worked_out.upstreams == {name: each for name, each in kept.items() if each}
