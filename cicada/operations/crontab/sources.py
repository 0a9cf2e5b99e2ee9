"""Where a crontab is: behind the `crontab` program, in a file, or on standard input."""

import os
import pwd
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cicada.core.errors import BadInputError, CicadaError
from cicada.node import crontab

LARGEST_BYTES = 1 << 20
SYSTEM_FILE = "/etc/crontab"
SYSTEM_FOLDER = "/etc/cron.d"
_SPOOL_FOLDERS = ("/var/spool/cron", "/var/spool/cron/crontabs")


class Source(NamedTuple):
    """One crontab, which can be read and replaced."""

    # None is the owner's live crontab, and "-" is standard input.
    path: str | None
    is_system: bool
    # Whose jobs they are, unless each line says.
    owner: str

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path or f"{self.owner}'s crontab"

    @property
    def file_name(self) -> str:
        return os.path.basename(self.path or "") if self.is_system else ""

    def read(self) -> str:
        if self.path is None:
            data = crontab.read_crontab(self._other_user)
        elif self.path == "-":
            data = sys.stdin.buffer.read(LARGEST_BYTES + 1)
        else:
            try:
                with open(self.path, "rb") as file:
                    data = file.read(LARGEST_BYTES + 1)
            except OSError as error:
                raise BadInputError(f"Can't read {self.path}: {error.strerror}.") from None
        if len(data) > LARGEST_BYTES:
            raise BadInputError(f"{self.name} is over 1 MiB, the limit for a crontab. Split it.")
        # A comment in another encoding is written back as it was.
        return data.decode(errors="surrogateescape")

    def replace(self, before: str, after: str) -> None:
        if self.read() != before:
            raise CicadaError(f"Somebody changed {self.name} meanwhile. Try again.")
        data = after.encode(errors="surrogateescape")
        if self.path is None:
            crontab.write_crontab(data, self._other_user)
            return
        try:
            _replace_file(os.path.realpath(self.path), data)
        except OSError as error:
            raise CicadaError(f"Can't write {self.path}: {error.strerror}.") from None

    @property
    def _other_user(self) -> str | None:
        # Some crons let only root use -u, even for one's own name.
        return None if self.owner == own_user() else self.owner


def source_of(path: str | None, *, is_system: bool = False, user: str | None = None) -> Source:
    if path == "":
        raise BadInputError("FILE is empty. For your live crontab, leave it out.")
    if is_system and (path is None or user):
        raise BadInputError(f"--system needs a file, such as {SYSTEM_FILE}, and takes no --user.")
    if path and path != "-":
        folder, name = os.path.split(os.path.abspath(path))
        if not is_system and (folder == SYSTEM_FOLDER or f"{folder}/{name}" == SYSTEM_FILE):
            raise BadInputError(f"{path} has a user on each line. Add --system.")
        if folder in _SPOOL_FOLDERS:
            user = user or name
    return Source(path, is_system, user or own_user())


def system_sources() -> list[Source]:
    """The files that Debian's cron reads. It passes over names such as `x.dpkg-old`."""
    names = sorted(each.name for each in Path(SYSTEM_FOLDER).glob("*"))
    paths = [f"{SYSTEM_FOLDER}/{name}" for name in names if re.fullmatch(r"[\w-]+", name)]
    return [Source(path, True, "root") for path in [SYSTEM_FILE, *paths] if os.path.isfile(path)]


def readable_crontabs() -> dict[Source, str]:
    """All that cron runs on this machine, as far as this user may see."""
    owners = {own_user()}
    for folder in _SPOOL_FOLDERS:
        with suppress(OSError):
            owners.update(each.name for each in Path(folder).iterdir() if each.is_file())
    texts = {}
    for source in [*(Source(None, False, each) for each in sorted(owners)), *system_sources()]:
        with suppress(CicadaError):
            texts[source] = source.read()
    return texts


def own_user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise CicadaError(f"User {os.geteuid()} has no name, so it can have no crontab.") from None


def _replace_file(path: str, data: bytes) -> None:
    """Cron never sees half a file, and passes over a name that begins with a dot."""
    status = os.stat(path)
    descriptor, draft = tempfile.mkstemp(prefix=".cicada.", dir=os.path.dirname(path))
    try:
        with open(descriptor, "wb") as file:
            os.fchown(descriptor, status.st_uid, status.st_gid)
            shutil.copystat(path, draft)
            file.write(data)  # After the copy of the times: cron looks for a new one.
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
