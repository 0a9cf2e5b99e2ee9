"""What the benchmarks share: a database that waits for the disk, and a row of the report."""

import os
from contextlib import contextmanager
from typing import NamedTuple

from cicada.local_db import LocalDatabase
from cicada.operations.setup import init_db
from tests.support.fleet import Fleet
from tests.support.postgres import Cluster, short_folder


class Figure(NamedTuple):
    work: str
    ours: str
    baseline: str = ""
    target: str = ""
    is_met: bool | None = None


def ratio_figure(work, ours, baseline, baseline_name, most):
    """For two times, in seconds."""
    return Figure(
        work,
        f"{duration(ours)} ({ours / baseline:.2f} x)",
        f"{baseline_name}: {duration(baseline)}",
        f"at most {most} x",
        ours <= most * baseline,
    )


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.5 else f"{seconds * 1000:.0f} ms"


class Bench:
    def __init__(self, cluster):
        self.cluster = cluster

    @contextmanager
    def fleet(self):
        settings = self.cluster.create_database()
        init_db(settings)
        with short_folder() as folder:
            fleet = Fleet(settings, folder)
            try:
                yield fleet
            finally:
                fleet.kill_all()
                self.cluster.drop_database(settings)


@contextmanager
def bench_cluster():
    with short_folder() as folder:
        database = LocalDatabase(os.path.join(folder, "db"))
        try:
            database.start()
            yield Bench(Cluster(database.admin_settings, database.settings))
        finally:
            database.stop("immediate")
