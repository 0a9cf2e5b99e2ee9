import json
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cicada.core.cursor import Cursor
from cicada.core.plan import PlanContext, plan_ticks
from cicada.core.schedule.fields import Schedule
from cicada.core.timing import timing_from
from cicada.planning.levelling import level, load_of, piece_of
from cicada.planning.shifts import hand_over, minutes_between, shiftable
from cicada.planning.spreading import MoveGroup, spread
from tests.support.wise import REQUIREMENT, peer_python

MASKS = [
    *("*/2 * * * *", "*/15 * * * *", "5,35 * * * *", "@hourly", "40 * * * *", "30 1 * * *"),
    *("20 0,1,2 * * *", "10 */2 * * *", "5-59/20 0-2 * * *", "@daily"),
]
MINUTE = timedelta(minutes=1)
# An ordinary night, and those on which London's clocks change.
NIGHTS = [datetime(2027, *day, 23, tzinfo=UTC) for day in [(1, 9), (3, 27), (10, 30)]]


@settings(max_examples=200)
@given(
    mask=st.sampled_from(MASKS),
    zone=st.sampled_from(["UTC", "Europe/London", "Asia/Kathmandu"]),
    night=st.sampled_from(NIGHTS),
    catch_up=st.sampled_from(["skip", "latest", "all"]),
    delay=st.sampled_from([0, 0, 7]),
    # The minute of each change, whether it comes before that minute's pass, and the new shift.
    changes=st.lists(st.tuples(st.integers(0, 200), st.booleans(), st.integers(0, 59)), max_size=6),
)
def test_each_period_gets_one_run_whenever_shifts_change(
    mask, zone, night, catch_up, delay, changes
):
    form = shiftable(mask, ZoneInfo(zone), 2027)
    schedule = Schedule(
        schedule_id="job",
        interval_mask=mask,
        exec_command="true",
        server_id=1,
        timezone=zone,
        catch_up=catch_up,
        delay=delay * MINUTE,
    )
    cursor, ran, due_at = Cursor(ticks_from=night), [], night

    def change(minute, is_early):
        nonlocal schedule, cursor, due_at
        now = night + minute * MINUTE + timedelta(seconds=0.5 if is_early else 30)
        for choice in (each[2] for each in changes if each[:2] == (minute, is_early)):
            shift = form.shifts[choice % len(form.shifts)] if choice % 4 else 0
            shifted = schedule._replace(smart_interval_mask=form.shifted(shift))
            handover = hand_over(schedule, shifted.mask, cursor, None, now)
            due_at = now
            ran.extend([handover.old_tick] * handover.is_carried)
            schedule, cursor = shifted, cursor._replace(ticks_from=handover.ticks_from)

    for minute in range(330):
        change(minute, True)
        now = night + minute * MINUTE + timedelta(seconds=1)
        while due_at <= now:
            plan = plan_ticks(schedule, cursor, PlanContext(now))
            assert (plan.skips, plan.problem) == ([], None)
            ran.extend(filter(None, [plan.tick]))
            cursor, due_at = cursor._replace(last_tick=plan.last_tick), plan.due_at
        change(minute, False)

    ticks = timing_from(mask, zone).upcoming(night - MINUTE, 200)
    due = [tick for tick in ticks if tick < night + 260 * MINUTE]
    if night == NIGHTS[1] and zone == "Europe/London" and mask in MASKS[6:9:2]:
        # Fixed times in the gap merge into one tick, or not, as their minutes fall.
        assert len(set(ran)) == len(ran)
        return
    assert len(ran) >= len(due)
    for tick, run in zip(ticks, ran, strict=False):
        assert (run - tick) // MINUTE in form.shifts


@pytest.mark.parametrize(
    ("mask", "shift", "shifted"),
    [
        ("*/15 9-17 * * MON-FRI", 14, "14-59/15 9-17 * * mon-fri"),
        ("30 * * * *", -30, "0 * * * *"),
        ("30 2 * * *", 59, "29 3 * * *"),
        ("10 23 * * *", 49, "59 23 * * *"),
        ("45 23 * * *", -45, "0 23 * * *"),
        ("@weekly", 59, "59 0 * * 0"),
    ],
)
def test_the_furthest_shift(mask, shift, shifted):
    form = shiftable(mask, UTC, 2027)
    assert max(form.shifts, key=abs) == shift
    assert form.shifted(shift) == shifted
    assert minutes_between(mask, shifted) == shift


@pytest.mark.parametrize(
    "mask",
    [
        "* * * * *",
        "*/7 * * * *",
        "0,10 * * * *",
        "every 1h",
        "@reboot",
        "0 0 */2 * 1",
        "*/5 1 * * *",
    ],
)
def test_masks_that_are_not_shifted(mask):
    assert shiftable(mask, ZoneInfo("Europe/London"), 2027) is None


def test_wises_croniter_reads_shifted_masks_alike():
    forms = [shiftable(mask, UTC, 2027) for mask in [*MASKS, "@monthly", "*/30 9-17 * * MON-FRI"]]
    masks = [form.shifted(shift) for form in forms for shift in form.shifts if shift]
    script = (
        "import croniter, json, sys\n"
        f"crons = [croniter.croniter(m, {NIGHTS[0].timestamp()}) for m in json.load(sys.stdin)]\n"
        "print(json.dumps([[each.get_next() for _ in range(30)] for each in crons]))"
    )
    command = [peer_python("wise", REQUIREMENT), "-c", script]
    theirs = json.loads(subprocess.check_output(command, input=json.dumps(masks), text=True))
    for mask, ticks in zip(masks, theirs, strict=True):
        assert [t.timestamp() for t in timing_from(mask, None).upcoming(NIGHTS[0], 30)] == ticks


@settings(max_examples=12)
@given(st.lists(st.tuples(st.sampled_from([2, 3, 4, 6]), st.integers(1, 7)), max_size=4))
def test_levelling_finds_the_lowest_peak_of_a_small_node(jobs):
    pieces = [piece_of([0], minutes, period, range(period)) for period, minutes in jobs]
    fixed = [0] * 1440
    chosen = level(fixed, pieces, [0] * len(pieces), seed=0)
    every_choice = product(*(piece.shifts for piece in pieces))
    lowest = min(max(load_of(fixed, pieces, shifts)) for shifts in every_choice)
    assert max(load_of(fixed, pieces, chosen)) == lowest
    assert level(fixed, pieces, chosen, seed=1) == chosen


@given(
    st.lists(st.tuples(st.integers(1, 1000), st.integers(1, 4)), min_size=1, max_size=40),
    st.sets(st.integers(1, 4), min_size=1),
)
def test_spreading_is_even_and_then_moves_nothing(drawn, targets):
    groups = [MoveGroup(seconds, (str(n),), home) for n, (seconds, home) in enumerate(drawn)]
    staying = dict.fromkeys(targets, 0)
    by_node = spread(groups, staying)
    assert sorted(group for hand in by_node.values() for group in hand) == sorted(groups)
    loads = [sum(group.seconds for group in hand) for hand in by_node.values()]
    assert max(loads) - min(loads) <= 1.05 * max(group.seconds for group in groups)
    settled = {node: [p._replace(server_id=node) for p in hand] for node, hand in by_node.items()}
    assert spread([group for hand in settled.values() for group in hand], staying) == settled
