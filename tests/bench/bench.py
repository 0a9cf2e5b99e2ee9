"""What the benchmarks share: a database that waits for the disk, and a row of the report."""

import os
import resource
from contextlib import contextmanager
from typing import NamedTuple

from cicada.local_db import LocalDatabase
from cicada.operations.setup.database import init_db
from tests.support.fleet import Fleet
from tests.support.postgres import Cluster, query, short_folder

# BENCH_SCALE=0.1 shrinks the long benchmarks, to try them out. The targets are for full size.
SCALE = float(os.environ.get("BENCH_SCALE", "1"))
MIB = 2**20


class Figure(NamedTuple):
    work: str
    ours: str
    baseline: str = ""
    target: str = ""
    is_met: bool | None = None


def scaled(size):
    return max(1, round(size * SCALE))


def ratio_figure(work, ours, baseline, baseline_name, most):
    """For two times, in seconds."""
    return Figure(
        work,
        f"{duration(ours)} ({ours / baseline:.2f} x)",
        f"{baseline_name}: {duration(baseline)}",
        f"at most {most} x",
        ours <= most * baseline,
    )


def race_figure(work, ours, theirs, peer):
    """For two times, in seconds, of which ours must be the shorter."""
    result = f"{duration(ours)} ({ours / theirs:.2f} x)"
    return Figure(work, result, f"{peer}: {duration(theirs)}", "ahead", ours < theirs)


def unmeasured_figure(work, peer, obstacle):
    return Figure(work, "not measured", f"{peer}: {obstacle}")


def allow_many_files():
    """Raises the limit on descriptors, for this process and all that it starts."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.5 else f"{seconds * 1000:.0f} ms"


class Bench:
    def __init__(self, database):
        self.database = database
        self.cluster = Cluster(database.admin_settings, database.settings)

    @contextmanager
    def fleet(self):
        with self.empty_fleet() as fleet:
            init_db(fleet.settings)
            yield fleet

    @contextmanager
    def empty_fleet(self):
        """Its database has no tables, for a peer to make its own."""
        settings = self.cluster.create_database()
        with short_folder() as folder:
            fleet = Fleet(settings, folder)
            try:
                yield fleet
            finally:
                fleet.kill_all()
                self.cluster.drop_database(settings)


@contextmanager
def bench_cluster(**server_settings):
    with short_folder() as folder:
        database = LocalDatabase(os.path.join(folder, "db"))
        try:
            database.start()
            if server_settings:
                for name, value in server_settings.items():
                    query(database.admin_settings, f"ALTER SYSTEM SET {name} = %s", [value])
                database.stop()
                database.start()
            yield Bench(database)
        finally:
            database.stop("immediate")
