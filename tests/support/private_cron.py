"""Debian's cron and `crontab`, in a mount namespace that hides the machine's own files."""

import subprocess

from tests.support.fleet import CICADA

# `set -e`: no crontab is read or written unless all of the machine's own are hidden.
_HIDE = """
set -e
mount -t tmpfs -o mode=755 none /var/spool/cron
mkdir -m 1730 /var/spool/cron/crontabs
chgrp crontab /var/spool/cron/crontabs
mount -t tmpfs -o mode=755 none /etc/cron.d
mount -t tmpfs -o mode=755 none /run
install -m 644 /dev/null /run/empty
mount --bind /run/empty /etc/crontab
"""


def start_with_private_cron(node, script):
    """Runs a shell script, in which $1 is the `cicada` command."""
    command = ["unshare", "--mount", "--propagation=private", "sh", "-c", _HIDE + script]
    return node.fleet.popen([*command, "-", CICADA], node.env, stderr=subprocess.STDOUT, text=True)
