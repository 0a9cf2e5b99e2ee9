"""`make bench`, or `make bench args="burst idle_pass"` for some. Run it on a quiet machine."""

import importlib
import os
import platform
import sys
import time
import traceback
from pathlib import Path

from tabulate import tabulate

from tests.bench.bench import SCALE, Figure, bench_cluster
from tests.support.postgres import query
from tests.support.wise import NotInstalledError

# Every module here that has a `measure`.
BENCHMARKS = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
    if "\ndef measure(" in path.read_text()
]


def main(names):
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"No benchmark {', '.join(sorted(unknown))}. There are: {', '.join(BENCHMARKS)}")
    figures = []
    with bench_cluster() as bench:
        version = query(bench.cluster.admin_settings, "SHOW server_version")[0][0].split()[0]
        print(
            f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, "
            f"PostgreSQL {version} on the same machine with fsync on"
        )
        if SCALE != 1:
            print(f"At {SCALE:g} of full size, so the targets say little")
        for name in names or BENCHMARKS:
            print(f"Measuring {name}...", end=" ", flush=True)
            began = time.monotonic()
            try:
                figures += importlib.import_module(f"tests.bench.{name}").measure(bench)
            except NotInstalledError as error:
                figures.append(Figure(name, "not measured", str(error)))
            except Exception as error:  # The figures of the others took long to get.
                traceback.print_exc()
                figures.append(Figure(name, f"failed: {type(error).__name__}", is_met=False))
            print(f"{time.monotonic() - began:.0f} s")
    rows = [(*figure[:4], {True: "met", False: "MISSED"}.get(figure.is_met)) for figure in figures]
    print(
        "\n" + tabulate(rows, ["Work", "Cicada", "Baseline", "Target", ""], disable_numparse=True)
    )
    return any(figure.is_met is False for figure in figures)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
