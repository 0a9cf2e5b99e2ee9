"""A run's record after a write that was cut short."""

import os
import select
import subprocess
import sys

import pytest

from cicada.keeper.jobs import Jobs
from cicada.keeper.pipes import Pipes
from cicada.keeper.record import Record, amend_record, create_record, read_record
from cicada.system.folder import NodeFolder

RECORD = Record("run", {"schedule_id": "é"}, "boot", 1.0, 10.0, 5.0)


def test_a_torn_write_loses_only_itself(tmp_path):
    path = tmp_path / "record"
    create_record(path, RECORD)
    first_line = path.stat().st_size
    amend_record(path, {"pid": 12})
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        amend_record(path, {"exit_code": 7})
        assert read_record(path) == (RECORD._replace(exit_code=7) if length >= first_line else None)


def test_later_fields_are_ignored_and_a_later_version_is_refused(tmp_path):
    path = tmp_path / "record"
    create_record(path, RECORD)
    amend_record(path, {"novelty": 1})
    assert read_record(path) == RECORD
    amend_record(path, {"version": 99})
    with pytest.raises(ValueError, match="later Cicada"):
        read_record(path)


def test_a_keeper_that_died_in_a_burst_leaves_every_start_on_record(tmp_path):
    folder = NodeFolder(str(tmp_path))
    (tmp_path / "runs").mkdir()
    run_ids = [f"{tmp_path.name}-{os.getpid()}-{number}" for number in range(20)]
    script = f"""if True:
        import os, select
        from cicada.keeper.jobs import Jobs, Launch, NodeFolder, Pipes, Surroundings
        folder = NodeFolder({str(tmp_path)!r})
        jobs = Jobs(folder, Pipes(folder, select.epoll()))
        for run_id in {run_ids}:
            jobs.start(Launch(run_id, {{}}, 0, 1, ["true"], {{}}), Surroundings({{}}, "/", 0, 1024))
        os._exit(0)"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert 0 < len(folder.run_ids(".run")) < 20
    with select.epoll() as poller:
        jobs = Jobs(folder, Pipes(folder, poller))
        jobs.adopt_all()
    assert sorted(jobs.all) == sorted(folder.run_ids(".run")) == sorted(run_ids)
    assert not os.path.exists(folder.burst)
