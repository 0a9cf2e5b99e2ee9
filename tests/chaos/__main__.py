"""`make chaos`: runs a fleet under faults, and counts broken promises."""

import argparse
import os
import pickle
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.chaos.checker import check, late_with_no_fault
from tests.chaos.evidence import expected_ticks
from tests.chaos.sabotage import SABOTAGES
from tests.chaos.sandbox import Trial, run_trial

EXAMPLES = 5
SABOTAGES_AT_ONCE = 4


def main():
    parser = argparse.ArgumentParser(prog="make chaos args=...", description=__doc__)
    for name in ("seed", "seconds", "schedules", "faults"):
        parser.add_argument(f"--{name}", type=int, default=Trial._field_defaults[name])
    parser.add_argument("--revision", help="test this git revision, not the working tree")
    parser.add_argument("--save", type=Path, help="pickle the evidence to this file")
    parser.add_argument(
        "--sabotage",
        nargs="?",
        const="all",
        choices=["all", *SABOTAGES],
        help="remove this guard, or each in turn",
    )
    given = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("Making namespaces needs root.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The sandbox dies with us.
    if given.sabotage:
        # Each fault twice, since some guards matter only if one strikes during a run.
        trial = Trial(given.seed, 20, 30, 26, patience=15, revision=given.revision)
        return prove_checker(
            trial, list(SABOTAGES) if given.sabotage == "all" else [given.sabotage]
        )
    trial = Trial(given.seed, given.seconds, given.schedules, given.faults, revision=given.revision)
    return prove_product(trial, given.save)


def prove_product(trial, save_path):
    print(
        f"Seed {trial.seed}: {trial.schedules} schedules, with pipelines and limits,"
        f" for {trial.seconds} s on 5 nodes",
        flush=True,
    )
    evidence, crashes = run_trial(trial)
    if save_path:
        save_path.write_bytes(pickle.dumps(evidence))
    skipped = Counter()
    for skip in evidence.skips:
        skipped[skip.reason] += skip.tick_count
    print("ticks due:", len(expected_ticks(evidence.schedules)))
    print("ticks run:", sum(run.attempt == 1 for run in evidence.runs))
    print("ticks skipped:", _tally(skipped))
    print("of those, late with no fault to explain it:", late_with_no_fault(evidence))
    print("runs:", _tally(Counter(run.status for run in evidence.runs)))
    steps = {each.schedule_id for each in evidence.schedules if each.run_after}
    limited = {each.schedule_id for each in evidence.schedules if each.limits}
    print("of those, of steps:", sum(run.schedule_id in steps for run in evidence.runs))
    print("of those, with a limit:", sum(run.schedule_id in limited for run in evidence.runs))
    print("faults:", _tally(Counter(fault.kind for fault in evidence.faults)))
    findings = check(evidence) | {"tracebacks": crashes}
    for violation, found in findings.items():
        print(f"{violation}: {len(found)}", *found[:EXAMPLES], sep="\n    ")
    return any(findings.values())


def prove_checker(trial, violations):
    def count(violation):
        evidence, _ = run_trial(trial._replace(sabotage=violation))
        return len(check(evidence)[violation])

    with ThreadPoolExecutor(SABOTAGES_AT_ONCE) as threads:
        counts = dict(zip(violations, threads.map(count, violations), strict=True))
    for violation, found in counts.items():
        print(f"{violation}: {found or 'NONE'} without {SABOTAGES[violation].guard}")
    return not all(counts.values())


def _tally(counts):
    return f"{counts.total()} ({', '.join(f'{n} {name}' for name, n in counts.most_common())})"


if __name__ == "__main__":
    sys.exit(main())
