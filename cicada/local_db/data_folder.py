"""Runs PostgreSQL's programs on one data folder, as that folder's owner."""

import os
import pwd
import re
import subprocess
from typing import Any

from cicada.core.errors import CicadaError
from cicada.local_db.programs import program_environment

# Stands for the data folder in a program's arguments.
DATA = "<data>"


class ProgramError(CicadaError):
    """One of PostgreSQL's programs failed."""


def create_data_folder(path: str) -> None:
    os.mkdir(path, mode=0o700)
    if os.geteuid() == 0:
        account = _unprivileged_account()
        os.chown(path, account.pw_uid, account.pw_gid)


def run_on_data(command: list[str], data: str, log_path: str, stdin: str = "") -> None:
    """Its output, and that of a server that it leaves behind, goes to the log."""
    # PostgreSQL refuses to run as root, and the user it runs as can't enter a private folder
    # such as /root. An inherited descriptor leads it in without loosening any permission.
    descriptor = os.open(data, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with open(log_path, "a+b") as log:
            start = log.tell()
            status = subprocess.run(
                [word.replace(DATA, f"/proc/self/fd/{descriptor}") for word in command],
                input=stdin.encode(),
                stdout=log,
                stderr=log,
                pass_fds=[descriptor],
                cwd="/",
                env=program_environment(),
                start_new_session=True,
                check=False,
                **_as_owner_of(data),
            ).returncode
            if status != 0:
                log.seek(start)
                cause = _cause(log.read().decode(errors="replace")) or f"exit status {status}"
                raise ProgramError(
                    f"PostgreSQL's {os.path.basename(command[0])} failed: {cause}. See {log_path}."
                )
    finally:
        os.close(descriptor)


def _unprivileged_account() -> pwd.struct_passwd:
    for name in ("postgres", "nobody"):
        try:
            return pwd.getpwnam(name)
        except KeyError:
            continue
    raise CicadaError("PostgreSQL won't run as root. Create a user named postgres for it.")


def _as_owner_of(data: str) -> dict[str, Any]:
    if os.geteuid() != 0:
        return {}
    status = os.stat(data)
    return {"user": status.st_uid, "group": status.st_gid, "extra_groups": []}


def _cause(printed: str) -> str:
    match = re.search("(?:FATAL|PANIC|error): +(.*)", printed)
    return (match[1] if match else printed.strip().rpartition("\n")[2]).rstrip(".")
