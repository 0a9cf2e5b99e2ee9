"""Where a crontab is: behind the `crontab` program, in a file, or on standard input."""

import os
import pwd
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cicada.config.bounded_file import read_bounded, too_large
from cicada.core.errors import BadInputError, CicadaError
from cicada.formats.cron_dialects import CRON_NAMES, Cron
from cicada.node import crontab

LARGEST_BYTES = 1 << 20
SYSTEM_FILE = "/etc/crontab"
SYSTEM_FOLDER = "/etc/cron.d"
SYSTEM_OWNER = 0
CRONIES_PROGRAMS = ("/usr/sbin/crond", "/usr/bin/crond", "/usr/bin/cronnext")
# The names in its folder that each cron reads. Both pass over what package managers leave behind.
_NAMES_READ = {
    "debian": r"[A-Za-z0-9_-]+",
    "cronie": r"(?![.#])(?!.+\.rpm(save|orig|new)$).*[^~]",
}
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

    @property
    def is_installed(self) -> bool:
        """Whether it is where cron looks, and so is not just a copy."""
        if self.path in (None, "-"):
            return self.path is None
        path = os.path.abspath(self.path or "")
        return path == SYSTEM_FILE or os.path.dirname(path) in (SYSTEM_FOLDER, *_SPOOL_FOLDERS)

    def live(self) -> "Source":
        """The same crontab, in the form in which it may be changed."""
        if self.path and not self.is_system and self.is_installed:
            return self._replace(path=None)  # A spool file is changed through `crontab`.
        if self.path == "-" or (self.path and not self.is_system):
            raise BadInputError(
                "--take_over and --give_back change what cron reads. Leave FILE out for the live "
                "crontab, or name a system file with --system."
            )
        return self

    def read(self) -> str:
        if self.path is None:
            data = crontab.read_crontab(self._other_user)
        elif self.path == "-":
            data = sys.stdin.buffer.read(LARGEST_BYTES + 1)
        else:
            data = read_bounded(self.path, LARGEST_BYTES, "a crontab")
        if len(data) > LARGEST_BYTES:
            raise BadInputError(too_large(self.name, LARGEST_BYTES, "a crontab"))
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


def installed_cron() -> Cron:
    return "cronie" if any(map(os.path.exists, CRONIES_PROGRAMS)) else "debian"


def sources_of(
    paths: Sequence[str], cron: Cron, *, is_system: bool, user: str | None
) -> tuple[list[Source], list[str]]:
    """The crontabs in these files and folders, and a word on each file that is left out."""
    files: dict[str, str] = {}
    left_out = []
    for path in paths:
        if path == "-" or not os.path.isdir(path):
            files.setdefault(os.path.abspath(path), path)
            continue
        if re.search(r"/cron\.(hourly|daily|weekly|monthly|yearly)$", os.path.abspath(path)):
            raise BadInputError(f"{path} holds scripts. Import the line that runs them instead.")
        for file in _files_in(path):
            # A user's name, which names a spool file, may have a dot.
            if _has_name_for(cron if is_system else "cronie", file):
                files.setdefault(os.path.abspath(file), file)
            else:
                left_out.append(f"{file} is left out: {CRON_NAMES[cron]} passes over such names.")
    named = list(files.values()) if paths else [None]
    return [_source_of(each, is_system, user) for each in named], left_out


def why_ignored(source: Source, cron: Cron) -> Iterator[str]:
    """Why this cron passes over a system file that is where it looks."""
    if not (source.path and source.is_system and source.is_installed):
        return
    status = os.stat(source.path)
    if not _has_name_for(cron, source.path):
        yield "of its name"
    owners = {status.st_uid, os.lstat(source.path).st_uid} if cron == "debian" else {status.st_uid}
    if owners != {SYSTEM_OWNER}:
        yield "it is not root's"
    forbidden = 0o022 if cron == "debian" else 0o7133
    if status.st_mode & forbidden:
        yield f"its mode is {stat.S_IMODE(status.st_mode):o}"


def _files_in(folder: str) -> list[str]:
    try:
        paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError as error:
        raise BadInputError(f"Can't read {folder}: {error.strerror}.") from None
    return [each for each in paths if os.path.isfile(each) and os.path.basename(each)[0] != "."]


def _has_name_for(cron: Cron, path: str) -> bool:
    return re.fullmatch(_NAMES_READ[cron], os.path.basename(path)) is not None


def _source_of(path: str | None, is_system: bool, user: str | None) -> Source:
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


def system_sources(cron: Cron) -> list[Source]:
    """The files that this cron looks at."""
    paths = [SYSTEM_FILE] if os.path.isfile(SYSTEM_FILE) else []
    with suppress(BadInputError):
        paths += [each for each in _files_in(SYSTEM_FOLDER) if _has_name_for(cron, each)]
    return [Source(path, True, "root") for path in paths]


def readable_crontabs() -> dict[Source, str]:
    """All that cron runs on this machine, as far as this user may see."""
    owners = {own_user()}
    for folder in _SPOOL_FOLDERS:
        with suppress(OSError):
            owners.update(each.name for each in Path(folder).iterdir() if each.is_file())
    texts = {}
    personal = [Source(None, False, each) for each in sorted(owners)]
    for source in [*personal, *system_sources(installed_cron())]:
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
