"""Finds the system's PostgreSQL programs."""

import glob
import os
import re
import shutil
import subprocess

from cicada.core.errors import CicadaError

OLDEST_VERSION = 13
DEBIAN_FOLDERS = "/usr/lib/postgresql/*/bin"

_NEEDED = ("initdb", "pg_ctl", "pg_isready", "postgres")


def find_programs(version: int | None = None) -> str:
    """The folder of that major version's programs, or else of those on PATH, or of the newest."""
    for folder in _candidate_folders():
        found = _major_version(folder)
        if found >= OLDEST_VERSION and version in (None, found):
            return folder
    if version is None:
        raise CicadaError(
            f"The programs of PostgreSQL {OLDEST_VERSION} or later are not installed. Install "
            "the postgresql package, or put their folder on PATH."
        )
    raise CicadaError(
        f"The private database was made by PostgreSQL {version}, whose programs are not "
        f"installed. Install the postgresql-{version} package, or put their folder on PATH."
    )


def program_environment() -> dict[str, str]:
    """A bare environment, since the caller's PG* variables are meant for some other database."""
    environment = {"PATH": os.defpath, "LC_ALL": "C"}
    if "LD_LIBRARY_PATH" in os.environ:
        environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
    return environment


def _candidate_folders() -> list[str]:
    folders = sorted(
        glob.glob(DEBIAN_FOLDERS),
        key=lambda folder: [int(number) for number in re.findall("[0-9]+", folder)],
        reverse=True,
    )
    if initdb := shutil.which("initdb"):
        folders.insert(0, os.path.dirname(os.path.realpath(initdb)))
    return [folder for folder in folders if all(shutil.which(n, path=folder) for n in _NEEDED)]


def _major_version(folder: str) -> int:
    printed = subprocess.run(
        [os.path.join(folder, "pg_ctl"), "--version"],
        capture_output=True,
        env=program_environment(),
        check=False,
    ).stdout
    match = re.search(rb"\(PostgreSQL\) ([0-9]+)", printed)
    return int(match[1]) if match else 0
