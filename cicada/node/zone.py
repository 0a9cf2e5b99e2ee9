"""The IANA name of this machine's time zone."""

import os
import time

from cicada.core.errors import BadInputError, ConfigError
from cicada.core.time.zones import zone_of

LOCALTIME = "/etc/localtime"
_NAMES_FOR_UTC = ("", "UTC", "Etc/UTC", "UTC0", "GMT0", "UCT", "Etc/UCT")


def local_zone_name() -> str:
    setting = os.environ.get("TZ", LOCALTIME).removeprefix(":")
    name = _name_of_file(setting) if setting.startswith("/") else setting
    name = name.removeprefix("posix/")
    if name in _NAMES_FOR_UTC:
        return "UTC"
    try:
        return str(zone_of(name))
    except BadInputError as error:
        raise ConfigError(f"Can't tell this node's time zone from TZ={setting}. {error}") from None


def _name_of_file(path: str) -> str:
    if not os.path.exists(path):
        return "UTC"  # as the C library takes it
    _, is_in_zone_folder, name = os.path.realpath(path).rpartition("/zoneinfo/")
    # The link's own target is the name that the person chose, not one of its aliases.
    if os.path.islink(path) and "/zoneinfo/" in os.readlink(path):
        name = os.readlink(path).rpartition("/zoneinfo/")[2]
    elif not is_in_zone_folder:
        return _name_of_copy(path)
    # A container that mounts the host's zone on /etc/localtime has it behind a link to UTC.
    is_mounted_over = name in _NAMES_FOR_UTC and (time.timezone or time.daylight)
    return _name_of_copy(path, other_than=os.path.realpath(path)) if is_mounted_over else name


def _name_of_copy(path: str, other_than: str | None = None) -> str:
    from filecmp import cmp
    from zoneinfo import TZPATH, available_timezones

    for name in ["UTC", *sorted(available_timezones() - {"localtime"})]:
        for folder in TZPATH:
            original = os.path.join(folder, name)
            is_candidate = os.path.isfile(original) and os.path.realpath(original) != other_than
            if is_candidate and cmp(path, original, shallow=False):
                return name
    raise ConfigError(
        f"Can't tell which time zone {path} is. Make it a link into /usr/share/zoneinfo, or set TZ."
    )
