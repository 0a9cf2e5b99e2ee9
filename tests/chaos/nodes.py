"""A machine of the rig: its own network, processes, boot id and wall clock."""

import subprocess
import threading
import uuid
from contextlib import closing, suppress
from pathlib import Path

import psutil
import yaml

from cicada.system.lock import ProcessLock
from tests.chaos import network
from tests.chaos.evidence import LEASE_SECONDS
from tests.support.fleet import CICADA
from tests.support.waiting import wait_until
from tests.support.wrong_clock import WrongClock

BOOT_SCRIPT = Path(__file__).with_name("boot.sh")


class Node:
    def __init__(self, rig_folder, number):
        self.number = number
        # Held while it is down.
        self.power = threading.Lock()
        self._home = rig_folder / f"node{number}"
        self._home.mkdir()
        self._state = self._home / f"node-{number}"
        self._machine = None
        config = {
            "db_cicada": {
                "host": ",".join(network.DATABASE_ADDRESSES),
                "dbname": "cicada",
                "user": "cicada",
                "sslmode": "disable",
            },
            "node": {
                "name": str(number),
                "state_dir": str(self._home),
                "lease": f"{LEASE_SECONDS}s",
                "kill_after": "1s",
            },
        }
        (self._home / "config.yml").write_text(yaml.safe_dump(config))
        self.clock = WrongClock(self._home / "skew")
        self._environment = {
            "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(self._home),
            "TZ": "UTC",
            "PYTHONPATH": str(rig_folder / "package"),
            "CICADA_CONFIG": str(self._home / "config.yml"),
            "CHAOS_FOLDER": str(rig_folder),
            "CHAOS_NODE": str(number),
            "CHAOS_FAKETIME": self.clock.library,
            **self.clock.environment,
        }

    def cicada(self, *arguments):
        command = [*network.inside(self.number), CICADA, *arguments]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True, **self._at_home())

    def boot(self):
        boot_id = self._home / "boot_id"
        boot_id.write_text(f"{uuid.uuid4()}\n")
        kind = "resident" if self.number % 2 else "cron"
        command = [*network.inside(self.number), "unshare", "--pid", "--fork", "--mount-proc"]
        command += ["sh", BOOT_SCRIPT, boot_id, kind, CICADA]
        with open(self._home / "console.log", "a") as log:
            self._machine = subprocess.Popen(command, stdout=log, stderr=log, **self._at_home())

    def die(self):
        """The kernel kills every process of a pid namespace with its first."""
        machine = psutil.Process(self._machine.pid)
        wait_until(machine.children, "the node to boot")[0].kill()
        self._machine.wait()

    def process(self, role):
        """Its agent or its keeper, if it has one."""
        with (
            suppress(FileNotFoundError, psutil.NoSuchProcess),
            closing(ProcessLock(str(self._state / f"{role}.lock"))) as lock,
        ):
            if pid := lock.holder():
                return psutil.Process(pid)
        return None

    def unreported(self):
        return [*self._state.glob("runs/*.run"), *self._state.glob("offline.journal")]

    def crashes(self):
        """The tracebacks that its agents and keepers have printed."""
        logs = [self._home / "console.log", *self._state.glob("keeper.log")]
        return [text for log in logs for text in log.read_text().split("Traceback")[1:]]

    def _at_home(self):
        return {"env": self._environment, "cwd": self._home, "stdin": subprocess.DEVNULL}
