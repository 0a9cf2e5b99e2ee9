"""The times of runs over several reboots with no database, on a clock that is fast now and then."""

import random
from itertools import pairwise
from types import SimpleNamespace

import pytest

from cicada.agent.journal.true_time import offsets_by_boot, with_true_times
from cicada.keeper.record import Record
from cicada.system.clock import boot_id

FAST_SECONDS = 3600
NOW = 1_800_000_000


@pytest.mark.parametrize("last_seen", ["ended_at", "stopped_at"])
def test_a_run_of_an_earlier_boot_keeps_the_length_that_it_is_known_to_have_had(last_seen):
    ticket = {"is_time_guessed": True}
    record = Record("run", ticket, "earlier", NOW + 120, 10, started_at=5, **{last_seen: 3605})
    keeper, store = SimpleNamespace(records={}), SimpleNamespace(clock=lambda: NOW)
    (right,) = with_true_times([record], keeper, store)
    assert right.started_at + right.clock_offset == pytest.approx(NOW - 3600, abs=60)


def random_boots(dice):
    """Each boot's name, its true offset and its runs. The last is the present one."""
    booted_at = 1_000_000
    names = [*(f"boot-{dice.random()}" for _ in range(dice.randint(1, 4))), boot_id()]
    for number, name in enumerate(names, start=1):
        ticket, runs, now = {"is_time_guessed": True, "boot_number": number}, [], 0
        for _ in range(dice.randint(1, 5)):
            started_at, now = now + dice.randint(1, 60), now + dice.randint(61, 120)
            guess = booted_at + dice.choice([0, FAST_SECONDS])
            runs.append(Record("id", ticket, name, guess, 0, started_at, ended_at=now))
        yield name, booted_at, runs
        booted_at += now + dice.randint(1, 60)


@pytest.mark.parametrize("seed", range(50))
def test_runs_keep_their_order_and_one_right_guess_dates_its_whole_boot(seed):
    dice = random.Random(seed)
    boots = list(random_boots(dice))
    runs = [run for _, _, own in boots for run in own]
    offsets = offsets_by_boot(dice.sample(runs, len(runs)), present_offset=boots[-1][1])
    for first, second in pairwise(runs):
        ended_at = first.ended_at + offsets[first.boot_id]
        assert ended_at <= second.started_at + offsets[second.boot_id]
    for name, booted_at, own in boots:
        if any(run.clock_offset == booted_at for run in own):
            assert offsets[name] == booted_at
