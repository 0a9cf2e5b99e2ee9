"""`apply_schedules --commit` on a large file, from the command's start to its exit."""

import time

from tests.bench.bench import Figure, duration

SCHEDULES = 10_000
NODES = 10
MOST_SECONDS = 10


def measure(bench):
    figures = []
    with bench.fleet() as fleet:
        nodes = [fleet.node(f"node-{number}") for number in range(NODES)]
        path = fleet.folder / "schedules.yml"
        for outcome, version in [("created", 1), ("changed", 2), ("unchanged", 2)]:
            path.write_text("schedules:\n" + "".join(entry(n, version) for n in range(SCHEDULES)))
            began = time.perf_counter()
            output = nodes[0].cicada("apply_schedules", path, "--commit").stdout
            seconds = time.perf_counter() - began
            assert f"{SCHEDULES:,} {outcome}" in output.replace(" schedules", "")
            work = f"Apply {SCHEDULES:,} schedules, all {outcome}"
            target = f"under {MOST_SECONDS} s"
            figures.append(Figure(work, duration(seconds), "", target, seconds < MOST_SECONDS))
        assert fleet.value("SELECT count(*) FROM schedules WHERE retries = 2") == SCHEDULES
    return figures


def entry(number, version):
    """Each version re-times every schedule."""
    hour, minute = divmod((number + version) % 1440, 60)
    return (
        f"  job-{number}:\n"
        f"    server_id: node-{number % NODES}\n"
        f"    interval_mask: {minute} {hour} * * *\n"
        f"    exec_command: /opt/jobs/load --table t{number}\n"
        f"    timeout: 30m\n"
        f"    retries: {version}\n"
        f"    tags: [etl, team-{number % 20}]\n"
    )
