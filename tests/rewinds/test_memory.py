"""The node's memory stays bounded, survives damage, and is reported in bounded batches."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from cicada.agent.journal import memory as memory_module
from cicada.agent.journal.cuts import rest_of
from cicada.agent.journal.memory import Memory, MemoryEntry
from cicada.agent.journal.report import BATCH_ITEMS, batches_of
from cicada.system.folder import NodeFolder

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
DAY = 86400 * 10**6


def started(schedule_id, minute):
    tick = (NOON + timedelta(minutes=minute)).isoformat()
    return json.dumps([{"schedule_id": schedule_id, "origin": "tick", "scheduled_for": tick}])


def add_and_trim(memory, mark, since, items):
    assert memory.add(mark, since, "started", items)
    if memory.needs_trimming:
        return memory.trim(mark, since, lambda ids: [each for each in ids if each != "deleted"])
    return since


def test_it_keeps_its_size_and_each_schedules_position(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_module, "MOST_BYTES", 20_000)
    monkeypatch.setattr(memory_module, "FILE_BYTES", 2_000)
    memory, since = Memory(NodeFolder(tmp_path), "fleet"), 0
    for mark, name in enumerate(["yearly", "deleted", *["busy"] * 1000], 1):
        since = add_and_trim(memory, mark, since, started(name, mark))
        assert sum(path.stat().st_size for path in tmp_path.glob("memory/*")) < 21_000

    memory = Memory(NodeFolder(tmp_path), "fleet")
    assert memory.read_marks() == (1002, since)
    positions, *rest = memory.entries_after(0)
    assert [entry.mark for entry in rest] == list(range(since, 1003))
    assert {each["schedule_id"]: each["last"] for each in positions.items} == {
        "yearly": (NOON + timedelta(minutes=1)).isoformat(),
        "busy": (NOON + timedelta(minutes=since - 1)).isoformat(),
    }
    assert [entry.mark for entry in memory.entries_after(1000)] == [1001, 1002]
    assert Memory(NodeFolder(tmp_path), "another").read_marks() == (None, None)


def test_it_keeps_a_week(tmp_path):
    memory, since = Memory(NodeFolder(tmp_path), "fleet"), 0
    for day in range(1, 21):
        since = add_and_trim(memory, day * DAY, since, started("daily", day))
    kept = [entry.mark // DAY for entry in memory.entries_after(0) if entry.kind == "started"]
    assert kept == list(range(13, 21))


def test_a_torn_line_costs_nothing_and_a_failed_write_is_owned_up_to(tmp_path, monkeypatch):
    memory = Memory(NodeFolder(tmp_path), "fleet")
    memory.add(1, 0, "started", started("a", 1))
    (path,) = Path(tmp_path, "memory").iterdir()
    with open(path, "a") as file:
        file.write('\n[2, "started", [{"schedule_id": "' + "x" * 1000)
    assert Memory(NodeFolder(tmp_path), "fleet").read_marks() == (1, 0)
    memory.add(3, 0, "started", started("a", 3))
    assert [entry.mark for entry in memory.entries_after(0)] == [1, 3]

    full = os.open("/dev/full", os.O_WRONLY)
    monkeypatch.setattr(memory_module, "_open_private", lambda *_: full)
    assert not memory.add(4, 0, "started", started("a", 4))
    assert Memory(NodeFolder(tmp_path), "fleet").read_marks() == (3, None)


@given(st.lists(st.sampled_from([0, 1, 150, BATCH_ITEMS, 1300]), max_size=6))
def test_the_database_never_gets_a_mark_before_all_of_its_news(sizes):
    # Two entries at a time share a mark.
    marks = [1000 * (1 + number // 2) for number in range(len(sizes))]
    entries = [
        MemoryEntry(mark, "ended", [{"mark": mark}] * size)
        for mark, size in zip(marks, sizes, strict=True)
    ]
    left = [item["mark"] for entry in entries for item in entry.items]
    batches = list(batches_of(entries, known=9000))
    for batch in batches:
        assert len(batch.items) <= BATCH_ITEMS
        assert [item["mark"] for _, item in batch.items] == left[: len(batch.items)]
        left = left[len(batch.items) :]
        assert all(mark > batch.mark for mark in left)
    assert (left, batches[-1].mark) == ([], 9000)
    assert [batch.mark for batch in batches] == sorted({batch.mark for batch in batches})


@given(st.sets(st.integers(0, 9), min_size=1), st.sampled_from(["*/5 * * * *", "0 0 * * *", None]))
def test_a_range_is_cut_around_the_ticks_that_ran_whatever_its_mask_is_now(ran, mask):
    ticks = [NOON + timedelta(minutes=5 * number) for number in range(10)]
    skip = {
        "first_tick": ticks[0].isoformat(),
        "last_tick": ticks[-1].isoformat(),
        "tick_count": 10,
        "ticks": [ticks[number].isoformat() for number in ran],
        "zone": "UTC",
        "timing": {"mask": mask, "first_run_date": None},
        "possible_masks": ["not a mask", "0 0 * * *", "every 5m"],
    }
    left = []
    for first, last, count in rest_of(skip):
        inside = [tick for tick in ticks if first <= tick <= last]
        assert (first, last, count) == (inside[0], inside[-1], len(inside))
        left += inside
    assert left == [tick for number, tick in enumerate(ticks) if number not in ran]


def test_an_uneven_range_whose_mask_is_gone_leaves_no_tick_without_a_record():
    nine, ten, five = (NOON.replace(hour=hour) for hour in (9, 10, 17))
    skip = {
        "first_tick": nine.isoformat(),
        "last_tick": five.isoformat(),
        "tick_count": 3,
        "ticks": [nine.isoformat()],
        "zone": None,
        "timing": None,
    }
    assert rest_of(skip | {"possible_masks": ["0 9,10,17 * * *"]}) == [(ten, five, 2)]
    assert rest_of(skip | {"possible_masks": None}) == [(nine, five, 3)]
