"""max_memory: the keeper kills a job whose processes together pass it."""

import shlex
import sys

import pytest

from cicada.core.errors import BadInputError
from cicada.core.schedule.sizes import bytes_in, read_size


def python(code):
    return f"{sys.executable} -S -c {shlex.quote(code)}"


@pytest.mark.parametrize(
    ("given", "size", "mebibytes"),
    [("2G", "2G", 2048), (" 512 mb", "512M", 512), ("1.5GiB", "1.5G", 1536), ("1t", "1T", 2**20)],
)
def test_sizes(given, size, mebibytes):
    assert (read_size(given), bytes_in(size)) == (size, mebibytes << 20)


@pytest.mark.parametrize("given", ["2048", 2048, "0G", "0.5M", "-1G", "2 gigs", "1,5G", "G", "２G"])
def test_what_is_no_size(given):
    with pytest.raises(BadInputError, match="Write 512M"):
        read_size(given)


def test_processes_count_together_and_shared_pages_once(fleet, node):
    hold = python("import time; kept = b'x' * (40 << 20); time.sleep(600)")
    # Four processes with one copy of 40 MiB. They outlive the look that kills the other job.
    share = python(
        "import os, time; kept = b'x' * (40 << 20); os.fork(); os.fork(); open('forked', 'w')\n"
        "while not os.path.exists('done'): time.sleep(0.05)"
    )
    node.add("sharing", share, max_memory="100M", adhoc_execute=1)
    # Each is under the limit, one has left the job's session, and all ignore SIGTERM.
    greedy = (
        f"until [ -e forked ]; do sleep 0.05; done; trap '' TERM; setsid {hold} & {hold} & {hold}"
    )
    node.add("greedy", greedy)
    node.cicada(
        "upsert_schedule", "--schedule_id=greedy", "--max_memory=100mb", "--adhoc_execute=1"
    )
    node.start()
    killed = fleet.ended("greedy")
    assert (killed.status, killed.returncode) == ("failed", -9)
    assert killed.error_detail.endswith(" MiB and its max_memory is 100 MiB")
    assert killed.max_rss_bytes > 100 << 20
    assert fleet.value("SELECT detail FROM cicada_find_failures()").startswith("It was killed, bec")
    assert not [each for each in fleet.processes() if "sleep(600)" in " ".join(each.cmdline())]
    (fleet.folder / "done").touch()
    assert fleet.ended("sharing").status == "succeeded"


def test_a_size_that_sql_wrote_wrongly_starts_no_job(fleet, node):
    run = node.run_now("touch ran", max_memory="lots")
    assert run.status == "failed"
    assert "max_memory" in run.error_detail
    assert not (fleet.folder / "ran").exists()
