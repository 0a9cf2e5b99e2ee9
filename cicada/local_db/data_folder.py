"""Who owns a data folder, and running PostgreSQL's programs on it as that owner."""

import glob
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


def change_owner(data: str, account: pwd.struct_passwd) -> None:
    """The folder itself comes last, so that an interrupted change is seen and done again."""
    former = os.stat(data).st_uid
    # These are the links that PostgreSQL itself follows to data on other disks.
    links = filter(
        os.path.islink, [f"{data}/pg_wal", *glob.glob(f"{glob.escape(data)}/pg_tblspc/*")]
    )
    for top in map(os.path.realpath, [*links, data]):
        for _, folders, files, parent in os.fwalk(top):
            for name in folders + files:
                if os.lstat(name, dir_fd=parent).st_uid == former:
                    os.chown(
                        name, account.pw_uid, account.pw_gid, dir_fd=parent, follow_symlinks=False
                    )
        if os.stat(top).st_uid == former:
            os.chown(top, account.pw_uid, account.pw_gid)


def run_on_data(command: list[str], data: str, log_path: str, stdin: str = "") -> None:
    """Runs a program as the data's owner. Its output, and any server's, goes to the log."""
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


def _as_owner_of(data: str) -> dict[str, Any]:
    if os.geteuid() != 0:
        return {}
    status = os.stat(data)
    return {"user": status.st_uid, "group": status.st_gid, "extra_groups": []}


def _cause(printed: str) -> str:
    match = re.search("(?:FATAL|PANIC|error): +(.*)", printed)
    return (match[1] if match else printed.strip().rpartition("\n")[2]).rstrip(".")
