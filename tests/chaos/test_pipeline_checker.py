import pytest

from tests.chaos import evidence
from tests.chaos.checker import check
from tests.chaos.evidence import Evidence, Input, Run, Schedule, Skip, read_witness

# `join` has the ticks 101 and 105. The first is paired with `fast` at 100 and `slow` at 101.
FAST = Schedule("fast", 100, 106, period=2)
SLOW = Schedule("slow", 101, 105, period=4)
JOIN = Schedule("join", 101, 105, period=4, run_after=("fast", "slow"), has_mask=False)
PAIRED = {101: ("fast100", "slow101"), 105: ("fast104", "slow105")}


def job(name, tick, start=None, code=0, reads=(), seconds=0.5):
    """A run as the log has it, and its lines in the witness file."""
    start = start or tick
    status = "failed" if code else "succeeded"
    run = Run(f"{name}{tick}", name, 1, tick, 1, start, start + seconds, status, code)
    inputs = tuple(Input(each[:4], int(each[4:]), each) for each in reads)
    return run, [
        evidence.Testimony("start", *run[:5], start, 0, inputs),
        evidence.Testimony("end", *run[:5], run.end, code),
    ]


def violations(schedules, jobs, skips=(), more_lines=(), limits=None):
    witness = [line for _, lines in jobs for line in lines] + list(more_lines)
    runs = [run for run, _ in jobs]
    found = check(Evidence(schedules, witness, runs, skips, [], [], limits))
    return {name for name in found if found[name]}


def pipeline(reads=PAIRED, skips=None, failed=(), delay=2, fast=FAST, **policies):
    jobs = [
        job(name, tick, code=int(f"{name}{tick}" in failed))
        for name, ticks in [("fast", [100, 102, 104, 106]), ("slow", [101, 105])]
        for tick in ticks
    ]
    jobs += [job("join", tick, tick + delay, reads=each) for tick, each in reads.items()]
    skips = [Skip("join", 0, tick, tick, 1, reason) for tick, reason in (skips or {}).items()]
    return violations([fast, SLOW, JOIN._replace(**policies)], jobs, skips)


def test_steps_that_read_their_pairs_are_no_violation():
    assert not pipeline()


@pytest.mark.parametrize(
    "reads",
    [
        ("fast104", "slow101"),
        ("fast102", "slow105"),
        ("fast106", "slow105"),
        ("fast104",),
        ("fast104", "slow105", "join101"),
    ],
)
def test_any_other_inputs_are_a_wrong_pairing(reads):
    assert pipeline(PAIRED | {105: reads}) == {"wrong pairings"}


def test_a_step_may_not_start_before_its_pair_has_ended():
    assert pipeline(delay=0.25) == pipeline(delay=0.25, run_when="ended") == {"wrong pairings"}


def test_only_a_clean_up_may_read_a_failure():
    assert pipeline(failed=["slow101"]) == {"wrong pairings"}
    assert not pipeline(failed=["slow101"], run_when="ended")


def test_a_masked_step_reads_the_latest_tick_and_not_the_nearest():
    mask = {"first_tick": 104, "last_tick": 104, "has_mask": True}
    assert not pipeline({104: ("fast104", "slow101")}, **mask)
    assert pipeline({104: ("fast104", "slow105")}, **mask) == {"wrong pairings"}


def test_a_later_success_stands_in_unless_each_tick_counts():
    mended = PAIRED | {101: ("fast102", "slow101")}
    assert not pipeline(mended, failed=["fast100"])
    each = FAST._replace(catch_up="all")
    assert pipeline(mended, failed=["fast100"], fast=each) == {"wrong pairings"}
    too_late = PAIRED | {101: ("fast104", "slow101")}
    assert pipeline(too_late, failed=["fast100"], delay=4) == {"wrong pairings"}


@pytest.mark.parametrize(
    ("ran", "skips", "more", "is_accounted_for"),
    [
        ([105], {}, {}, False),
        ([101, 105], {101: "late"}, {}, False),
        ([101, 105], {109: "late"}, {}, False),
        ([105], {101: "late"}, {}, True),
        ([105], {101: "late"}, {"catch_up": "all"}, False),
        ([101], {105: "overlap"}, {}, False),
        ([105], {101: "upstream_failed"}, {}, False),
        ([105], {101: "upstream_failed"}, {"failed": ["slow101"]}, True),
        ([105], {101: "upstream_skipped"}, {"failed": ["slow101"]}, False),
        ([105], {101: "upstream_failed"}, {"failed": ["slow101"], "run_when": "ended"}, False),
        ([105], {101: "upstream_failed"}, {"failed": ["fast100"]}, False),
        ([105], {101: "upstream_failed"}, {"failed": ["fast100", "fast102"]}, True),
    ],
)
def test_each_tick_of_a_step_runs_or_is_skipped_with_cause(ran, skips, more, is_accounted_for):
    found = pipeline({tick: PAIRED[tick] for tick in ran}, skips, **more)
    assert found == (set() if is_accounted_for else {"unaccounted steps"})


def holders(starts, **more):
    schedules = [Schedule(name, 100, 100, limits=("two",)) for name in "abc"]
    jobs = [job(name, 100, start, seconds=5) for name, start in zip("abc", starts, strict=True)]
    return violations(schedules, jobs, limits={"two": 2}, **more)


def test_a_limit_is_passed_by_one_holder_too_many():
    assert not holders([100, 101, 105])
    assert holders([100, 101, 104]) == holders([100, 100, 100]) == {"limits passed"}


def test_a_job_that_finds_every_lock_of_its_limit_taken_has_passed_it():
    line = evidence.Testimony("over_limit", "c100", "c", 1, 100, 1, 105)
    assert holders([100, 101, 105], more_lines=[line]) == {"limits passed"}


def test_inputs_are_read_from_the_witness_file():
    tick = "1970-01-01T00:01:40+00:00"
    (line,) = read_witness(f"start r join 1 {tick} 1 2.5 0 P0_A={tick},q \n", 100)
    assert (line.at, line.inputs) == (102.5, (Input("p0_a", 100, "q"),))
