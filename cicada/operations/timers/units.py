"""Finding a unit's file, its template and its drop-ins, as systemd does."""

import os
import pwd
import re
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cicada.config.bounded_file import read_bounded
from cicada.core.errors import BadInputError
from cicada.formats.timer_schedules import UnfitTimerError, Unit
from cicada.formats.unit_files import UnitSetting, parse_unit
from cicada.operations.crontab.sources import LARGEST_BYTES, own_user

# In the order in which systemd looks.
SYSTEM_FOLDERS = (
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
)
SHARED_USER_FOLDERS = ("/etc/systemd/user", "/usr/local/lib/systemd/user", "/usr/lib/systemd/user")
_OWN_USER_FOLDER = "/.config/systemd/user"


class TimerPlace(NamedTuple):
    """A timer's name, and the folder in which it was asked for."""

    name: str
    folder: str

    @property
    def path(self) -> str:
        return f"{self.folder}/{self.name}"

    @property
    def owner(self) -> str | None:
        """The user whose own timer it is. None for one of the system's."""
        if self.folder.endswith(_OWN_USER_FOLDER):
            return user_named(str(os.stat(self.folder).st_uid))
        return own_user() if self.folder in SHARED_USER_FOLDERS else None

    @property
    def is_installed(self) -> bool:
        return self.folder in SYSTEM_FOLDERS or self.owner is not None

    @property
    def folders(self) -> Sequence[str]:
        """Where its units are looked for. A copy's are all beside it."""
        if self.owner:
            return list(dict.fromkeys([self.folder, *SHARED_USER_FOLDERS]))
        return SYSTEM_FOLDERS if self.is_installed else [self.folder]

    @property
    def is_enabled(self) -> bool:
        return self.name in _wanted_timers(self.folders)

    def unit(self, name: str) -> Unit:
        """Raises UnfitTimerError if the unit is masked or missing."""
        paths = (f"{folder}/{each}" for each in _names_of(name) for folder in self.folders)
        path = next(filter(os.path.exists, paths), None)
        if path is None:
            raise UnfitTimerError(f"there is no {name} in {' or '.join(self.folders[:2])}")
        if not os.path.getsize(path):
            raise UnfitTimerError(f"{name} is masked")
        files = [path, *_drop_ins(name, self.folders)]
        settings = [setting for each in files for setting in _read(each)]
        return Unit(name, settings, _specifiers(self.owner))


def find_timers(arguments: Sequence[str]) -> list[TimerPlace]:
    places: list[TimerPlace] = []
    for argument in arguments:
        if not argument:
            raise BadInputError("TIMER is empty. For all of this machine's own, leave it out.")
        if os.path.isdir(argument):
            folder = os.path.abspath(argument)
            names = {each.name for each in Path(folder).glob("[!.]*.timer")}
            # An instance has only a link in a folder such as timers.target.wants.
            names |= {each for each in _wanted_timers([folder]) if _names_of(each)[-1] in names}
            places += [TimerPlace(name, folder) for name in sorted(names)]
        else:
            places.append(_place_of(argument))
    return list(dict.fromkeys(each for place in places for each in _instances(place)))


def user_named(name_or_id: str) -> str:
    try:
        return pwd.getpwuid(int(name_or_id)).pw_name
    except (KeyError, ValueError, OverflowError):
        return name_or_id


def _place_of(argument: str) -> TimerPlace:
    folder, name = os.path.split(argument)
    if name.endswith(".service") or (folder and not name.endswith(".timer")):
        raise BadInputError(f"{argument} is neither a folder nor a file whose name ends in .timer.")
    name = name.removesuffix(".timer") + ".timer"
    # The links in such a folder stand for the units of the folder above it.
    folder = re.sub(r"/[^/]+\.wants$", "", os.path.abspath(folder)) if folder else ""
    for each in [folder] if folder else [os.getcwd(), *SYSTEM_FOLDERS]:
        if any(os.path.exists(f"{each}/{file}") for file in _names_of(name)):
            return TimerPlace(name, each)
    raise BadInputError(f"There is no timer {argument}.")


def _instances(place: TimerPlace) -> list[TimerPlace]:
    """A template stands for its enabled instances. With none, it is kept so as to be named."""
    if not place.name.endswith("@.timer"):
        return [place]
    names = [each for each in _wanted_timers(place.folders) if _names_of(each)[-1] == place.name]
    return [place._replace(name=name) for name in sorted(names)] or [place]


def _wanted_timers(folders: Sequence[str]) -> set[str]:
    # Not `glob` for the links themselves: in a copy of the folder, they may lead nowhere.
    wants = (each for folder in folders for each in Path(folder).glob("*.wants") if each.is_dir())
    return {name for each in wants for name in os.listdir(each) if name.endswith(".timer")}


def _names_of(name: str) -> list[str]:
    """The unit's own, and then its template's."""
    return list(dict.fromkeys([name, re.sub(r"@.*(\.\w+)$", r"@\1", name)]))


def _drop_ins(name: str, folders: Sequence[str]) -> list[str]:
    """Of those with one file name only the first that is found counts, and they apply by name."""
    stem, _, kind = name.rpartition(".")
    prefixes = [stem[: dash.end()] for dash in re.finditer("-", stem.partition("@")[0])]
    owners = [*_names_of(name), *(f"{each}.{kind}" for each in reversed(prefixes))]
    places = [Path(folder, f"{each}.d") for folder in folders for each in owners]
    found: dict[str, str] = {}
    for place in [*places, *(Path(folder, f"{kind}.d") for folder in folders)]:
        for path in place.glob("[!.]*.conf"):
            found.setdefault(path.name, str(path))
    return [found[each] for each in sorted(found)]


def _read(path: str) -> Iterator[UnitSetting]:
    data = read_bounded(path, LARGEST_BYTES, "a unit file")
    yield from parse_unit(data.decode(errors="surrogateescape"), path)


def _specifiers(owner: str | None) -> dict[str, str]:
    """These describe the systemd that runs the unit, whatever the service's `User` is."""
    host = socket.gethostname()
    common = {"H": host, "l": host.partition(".")[0], "T": "/tmp", "V": "/var/tmp"}
    if owner is None:
        folders = {"t": "/run", "S": "/var/lib", "C": "/var/cache", "L": "/var/log", "E": "/etc"}
        return common | folders | {"u": "root", "U": "0", "g": "root", "G": "0", "h": "/root"}
    try:
        user = pwd.getpwnam(owner)
    except KeyError:
        raise UnfitTimerError(f"this node has no user {owner}") from None
    home = user.pw_dir
    folders = {"t": f"/run/user/{user.pw_uid}", "C": f"{home}/.cache", "E": f"{home}/.config"}
    return common | folders | {"u": owner, "U": str(user.pw_uid), "h": home}
