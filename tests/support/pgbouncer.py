"""A real PgBouncer, in transaction mode, in front of a test's database."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.postgres import short_folder
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


@contextmanager
def pgbouncer(settings):
    """Yields connection settings. All clients share one server connection."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "PgBouncer is not installed. `make test` installs it."
    # It won't run as root, and another user can reach the private socket only through the proxy.
    account = {"user": "nobody"} if os.geteuid() == 0 else {}
    with short_folder() as folder, Proxy(settings) as proxy:
        target = settings | proxy.settings
        del target["sslmode"]
        config = Path(folder, "pgbouncer.ini")
        config.write_text(
            f"[databases]\n{settings['dbname']} = {' '.join(map('='.join, target.items()))}\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 6432\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        if account:
            shutil.chown(folder, **account)
            shutil.chown(config, **account)
        with subprocess.Popen([program, "--quiet", config], **account) as process:
            try:
                wait_until(Path(folder, ".s.PGSQL.6432").exists, "PgBouncer to listen")
                yield settings | {"host": folder, "port": "6432", "sslmode": "disable"}
            finally:
                process.kill()
