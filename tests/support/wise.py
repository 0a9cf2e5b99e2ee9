"""Wise's Cicada, from PyPI, in a virtual environment of its own under `build/`."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

PEERS = Path(__file__).parents[2] / "build" / "peers"
REQUIREMENT = "cicada==0.10.6"
# It alerts on every exception, whatever its config says, so its Slack client writes to a file.
LAUNCHER = """#!{python}
import socket, sys
import slack_sdk

def keep_alert(self, method, **request):
    with open({home!r} + "/alerts", "a") as file:
        print(request, file=file)

slack_sdk.WebClient.api_call = keep_alert
if hostname := {hostname!r}:
    socket.gethostname = socket.getfqdn = lambda: hostname
    socket.gethostbyname = lambda name: "127.0.0.1"
sys.path.insert(0, {home!r})
from cicada.cli import main
sys.exit(main())
"""


class NotInstalledError(Exception):
    """A peer can't be installed on this machine. Its text says why."""


def wise_python():
    """An interpreter with Wise's Cicada, whose NumPy has no build for Python 3.12 or later."""
    base = sys.executable if sys.version_info[:2] == (3, 11) else shutil.which("python3.11")
    if not base:
        raise NotInstalledError("Wise's Cicada needs python3.11 on the PATH")
    return peer_python("wise", REQUIREMENT, base=base)


def peer_python(name, *requirements, base=sys.executable):
    """The interpreter of an environment that has these installed. It is made once."""
    folder = PEERS / f"{name}-{sys.implementation.cache_tag}"
    python = folder / "bin" / "python"
    PEERS.mkdir(parents=True, exist_ok=True)
    with open(PEERS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
            command = [python, "-m", "pip", "install", "-qq", "--disable-pip-version-check"]
            pip = subprocess.run([*command, *requirements], capture_output=True, check=False)
            if pip.returncode:
                print(errors := pip.stderr.decode(errors="replace").strip(), file=sys.stderr)
                last_line = errors.rpartition("\n")[2]
                raise NotInstalledError(f"pip could not install {name}. {last_line}")
            (folder / "ready").touch()
    return python


def wise_command(folder, settings, hostname=None):
    """Its `cicada` command, for this database, and as if on a host of this name."""
    python = wise_python()
    # It reads its config from beside its package, so each use gets a copy of that.
    home = Path(folder) / f"wise-{hostname or 'here'}"
    (package,) = python.parents[1].glob("lib/*/site-packages/cicada")
    shutil.copytree(package, home / "cicada")
    (home / "config").mkdir()
    config = {
        "db_cicada": {"password": "", **settings},
        "slack": {"token": "", "channel": "", "returncodes_alert": []},
    }
    (home / "config" / "definitions.yml").write_text(yaml.safe_dump(config))
    script = home / "bin" / "cicada"
    script.parent.mkdir()
    script.write_text(LAUNCHER.format(python=python, home=str(home), hostname=hostname))
    script.chmod(0o755)
    return [str(script)]
