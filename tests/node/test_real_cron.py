"""Debian's cron daemon starts the agent, through the line that `register_server` installs."""

import pytest

from tests.support.fleet import CICADA, MARK
from tests.support.private_cron import start_with_private_cron
from tests.support.waiting import PATIENCE_SECONDS, wait_until

INSTALL_AND_START = """
crontab before
"$1" register_server --install_crontab
crontab -l >after
exec /usr/sbin/cron -f
"""


@pytest.mark.root
def test_cron_starts_the_agent_and_the_job_is_logged(fleet, node):
    before = f'MAILTO=""\nSET_IN_CRONTAB=yes\n{MARK}={fleet.folder}\n'
    (fleet.folder / "before").write_text(before)
    script = 'echo "$SET_IN_CRONTAB $LOGNAME"'
    node.add("from-cron", script, interval_mask="* * * * *", is_enabled=1)

    cron = start_with_private_cron(node, INSTALL_AND_START)

    def has_run():
        assert cron.poll() is None, cron.stdout.read()
        return fleet.runs()

    wait_until(has_run, "cron's next minute", seconds=60 + PATIENCE_SECONDS)
    run = fleet.ended("from-cron")
    assert (run.status, run.server_id) == ("succeeded", node.server_id)
    assert fleet.output(run) == b"yes root\n"
    kept, _, line = (fleet.folder / "after").read_text().partition("* * * * * ")
    assert kept == before
    assert line.endswith(f" {CICADA} exec_server_schedules --config {node.config_path}\n")
