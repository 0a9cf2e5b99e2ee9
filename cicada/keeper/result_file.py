"""$CICADA_RESULT_FILE, in which a job leaves NAME=VALUE lines for the steps below it."""

import errno
import os
import re
import stat
from contextlib import ExitStack, suppress
from typing import Any

from cicada.keeper.record import Record
from cicada.keeper.secrets import Replacements, redacted
from cicada.system.folder import NodeFolder
from cicada.system.portable import spawn_in_session

LARGEST_RESULT_BYTES = 64 << 10
RESULT_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_NOT_PLAIN = "It is not a plain file"


class ResultError(Exception):
    """Why a result can't be handed on. It never quotes the file, which may hold a secret."""


def make_private_folder(run_id: str, user: int, group: int) -> dict[str, Any]:
    """Makes room for the file of a job that can't enter the state folder, because of `run_as`.

    Returns what the run's ticket needs in order to find it.
    """
    path = f"/tmp/cicada-{run_id}-{os.urandom(8).hex()}"
    # If this fails, the job still starts. One that writes a result is told that it can't.
    with suppress(OSError):
        os.mkdir(path, 0o700)
        os.chmod(path, 0o700)
        os.chown(path, user, group)
    return {"result_folder": path, "result_owner": user}


class ResultFile:
    """The place of one run's result file. Nothing is there unless the job has written it."""

    def __init__(self, folder: NodeFolder, run_id: str, ticket: dict[str, Any]) -> None:
        self._private_folder: str | None = ticket.get("result_folder")
        self._owner: int | None = ticket.get("result_owner")
        self.path = (
            f"{self._private_folder}/result" if self._private_folder else folder.result(run_id)
        )

    def collect(self, secrets: Replacements | None) -> dict[str, Any]:
        """What the file adds to its run's record. `secrets` is None if they are not known."""
        try:
            values = parse_result(self._read())
            if values and secrets is None:
                raise ResultError("The job's secrets are not known, so they can't be replaced")
        except FileNotFoundError:
            return {}
        except OSError as error:
            is_link = error.errno == errno.ELOOP
            return {"result_failure": _NOT_PLAIN if is_link else error.strerror}
        except ResultError as error:
            return {"result_failure": str(error)}
        return {"result": {name: redacted(each, secrets or {}) for name, each in values.items()}}

    def discard(self) -> None:
        try:
            with suppress(FileNotFoundError):
                if self._private_folder:
                    _remove_folder(self._private_folder)
                else:
                    os.unlink(self.path)
        except OSError:
            # The job has left a tree here. `rm` follows no link in it, and holds nobody up.
            with suppress(OSError):
                silence = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
                spawn_in_session(["/bin/rm", "-rf", self._private_folder or self.path], {}, silence)

    def _read(self) -> bytes:
        # A link could have root read a private file, and a pipe could hold up every other job.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        with ExitStack() as closing:
            if self._private_folder:
                descriptor = os.open(
                    "result", flags, dir_fd=_open_folder(self._private_folder, closing)
                )
            else:
                descriptor = os.open(self.path, flags)
            closing.callback(os.close, descriptor)
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise ResultError(_NOT_PLAIN)
            if self._owner not in (None, status.st_uid):
                raise ResultError("It does not belong to the job's user")
            with open(descriptor, "rb", closefd=False) as file:
                return file.read(LARGEST_RESULT_BYTES + 1)


def _open_folder(path: str, closing: ExitStack) -> int:
    """The job's user owns the folder, and so could have put a link in its place."""
    descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    closing.callback(os.close, descriptor)
    return descriptor


def _remove_folder(path: str) -> None:
    with ExitStack() as closing, suppress(FileNotFoundError):
        os.unlink("result", dir_fd=_open_folder(path, closing))
    os.rmdir(path)


def collect_late(folder: NodeFolder, record: Record) -> dict[str, Any]:
    """As `ResultFile.collect`, for a job whose keeper, of an earlier release, did not look."""
    if record.result is not None or record.result_failure:
        return {}
    secrets: Replacements | None = None if record.ticket.get("secret_variables") else {}
    return ResultFile(folder, record.run_id, record.ticket).collect(secrets)


def parse_result(data: bytes) -> dict[str, str]:
    """A value is the rest of its line, with no escapes. A name's last value counts."""
    if len(data) > LARGEST_RESULT_BYTES:
        raise ResultError("It is over 64 KiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ResultError("It is not UTF-8 text") from None
    values = {}
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        if "\0" in line:
            raise ResultError(f"Line {number} has a NUL")
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        parts = re.fullmatch(rf"(?:export\s+)?({RESULT_NAME})\s*=(.*)", line.strip())
        if parts is None:
            raise ResultError(f"Line {number} is not NAME=VALUE, with a name of A-Z, 0-9 and _")
        value = parts[2].strip()
        values[parts[1]] = value[1:-1] if re.fullmatch(r"\"[^\"]*\"|'[^']*'", value) else value
    return values
