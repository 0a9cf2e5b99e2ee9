"""Debian's cron daemon starts the agent, through the line that `register_server` installs."""

import subprocess

import pytest

from tests.support.fleet import CICADA, MARK
from tests.support.waiting import PATIENCE_SECONDS, wait_until

# `set -e`: no crontab is read or written unless all of the machine's own are hidden.
PRIVATE_CRON = """
set -e
mount -t tmpfs -o mode=755 none /var/spool/cron
mkdir -m 1730 /var/spool/cron/crontabs
chgrp crontab /var/spool/cron/crontabs
mount -t tmpfs -o mode=755 none /etc/cron.d
mount -t tmpfs -o mode=755 none /run
install -m 644 /dev/null /run/empty
mount --bind /run/empty /etc/crontab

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

    command = ["unshare", "--mount", "--propagation=private", "sh", "-c", PRIVATE_CRON, "-", CICADA]
    cron = fleet.popen(command, node.env, stderr=subprocess.STDOUT, text=True)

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
