"""A seeded mix of schedules."""

from datetime import UTC, datetime
from pathlib import Path

from tests.chaos.evidence import LEASE_SECONDS, Schedule

JOB_SCRIPT = Path(__file__).with_name("job.sh")
NODES = (1, 2, 3, 4, 5)
POOLS = {"everywhere": NODES, "some": (2, 3, 4)}
# Seconds, attempts that fail, and the policies that go with that.
JOBS = {
    "instant": ("0", 0, {}),
    "brief": ("0.3", 0, {}),
    "slow": ("1.5", 0, {}),
    "outlasts_lease": (str(LEASE_SECONDS + 4), 0, {}),
    "fails": ("0", 9, {}),
    "retried": ("0", 1, {"retries": 2}),
    "hangs": ("20", 0, {"timeout": 2, "retries": 1}),
}
QUICK_JOBS = ["instant", "instant", "brief", "fails"]


def tags_of(node):
    return [tag for tag, nodes in POOLS.items() if node in nodes]


def deal(random, cards):
    """Each card once before any comes again, so that a small workload has them all."""
    while True:
        yield from random.sample(cards, len(cards))


def make_schedules(random, count, first_tick, last_tick):
    """Yields each as the checker knows it, and as a row of `schedules`."""
    places = deal(random, ["pinned"] * 4 + ["chain"] * 2 + ["any"] * 3 + ["all"])
    overlaps = deal(random, ["skip", "queue", "replace", "allow"])
    catch_ups = deal(random, ["skip", "latest", "all"])
    jobs = deal(random, [*JOBS, "instant", "outlasts_lease"])
    pinned_recoveries = deal(random, ["report", "rerun", "offline"])
    pool_recoveries = deal(random, ["report", "rerun"])
    nodes = deal(random, NODES)
    for number in range(count):
        place, overlap, catch_up = next(places), next(overlaps), next(catch_ups)
        # A backlog or a chain of slow jobs would never drain.
        job = random.choice(QUICK_JOBS) if catch_up == "all" or place == "chain" else next(jobs)
        seconds, failures, policies = JOBS[job]
        recovery = next(pool_recoveries if place in ("any", "all") else pinned_recoveries)
        policies = policies | {
            "schedule_id": f"{number}-{place}-{recovery}-{overlap}-{catch_up}-{job}",
            "overlap": overlap,
            "catch_up": catch_up,
            "on_lost": "rerun" if recovery == "rerun" else "report",
            "run_offline": int(recovery == "offline"),
        }
        slot = "none" if overlap == "allow" else "node" if place == "all" else "one"
        row = policies | {
            "is_enabled": 1,
            "interval_mask": "every 1s",
            "first_run_date": datetime.fromtimestamp(first_tick, UTC),
            "last_run_date": datetime.fromtimestamp(last_tick, UTC),
            "exec_command": "sh",
            "parameters": f"'{JOB_SCRIPT}' {slot} {seconds} {failures}",
            "env": '{"LD_PRELOAD": ""}',
            "timeout": f"{policies['timeout']} s" if "timeout" in policies else None,
            "retry_wait": "1 s",
            "is_async": int(place != "chain"),
            "schedule_order": number,
        }
        if place in ("any", "all"):
            pool = "some" if place == "all" else random.choice(list(POOLS))
            row |= {"server_tags": [pool], "run_on": place}
        else:
            row["server_id"] = next(nodes)
        on_each_of = POOLS["some"] if place == "all" else ()
        yield (
            Schedule(**policies, first_tick=first_tick, last_tick=last_tick, on_each_of=on_each_of),
            row,
        )
