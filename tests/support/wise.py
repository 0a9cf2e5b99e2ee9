"""Wise's Cicada, from PyPI, in a virtual environment of its own under `build/`."""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

PEERS = Path(__file__).parents[2] / "build" / "peers"
REQUIREMENT = "cicada==0.10.6"


def peer_python(name, *requirements):
    """The interpreter of an environment that has these installed. It is made once."""
    folder = PEERS / f"{name}-{sys.implementation.cache_tag}"
    python = folder / "bin" / "python"
    PEERS.mkdir(parents=True, exist_ok=True)
    with open(PEERS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "-qq", *requirements], check=True)
            (folder / "ready").touch()
    return python


def wise_command(folder, settings):
    """Its `cicada` command, for this database."""
    python = peer_python("wise", REQUIREMENT)
    # It reads its config from beside its package, so each use gets a copy of that.
    home = Path(folder) / "wise"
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
    script.write_text(
        f"#!{python}\nimport sys\nsys.path.insert(0, {str(home)!r})\n"
        "from cicada.cli import main\nsys.exit(main())\n"
    )
    script.chmod(0o755)
    return [str(script)]
