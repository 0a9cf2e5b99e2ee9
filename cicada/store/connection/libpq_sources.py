"""The settings that libpq would take from a service file and from PG* variables.

psycopg2 shows them only once it is connecting, which is too late to choose a default.
"""

import os
from collections.abc import Mapping
from contextlib import suppress

# Only the keywords that Cicada's own defaults depend on, or would override.
_VARIABLES = {
    "host": "PGHOST",
    "hostaddr": "PGHOSTADDR",
    "port": "PGPORT",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
}
# libpq has one of these built in: psycopg2-binary's and Debian's, Red Hat's, or Alpine's.
_SYSTEM_FOLDERS = ("/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc", "/etc/postgresql")


def with_libpq_sources(settings: Mapping[str, str]) -> dict[str, str]:
    """In libpq's order: the settings, then their service, then the variables.

    `host` is empty for libpq's default socket, and absent if a service may name one unseen.
    """
    name = settings.get("service") or os.environ.get("PGSERVICE")
    service = _find_service(name) if name else {}
    merged = {} if service is None else {"host": ""}
    merged |= {keyword: value for keyword, value in settings.items() if value}
    for keyword, variable in _VARIABLES.items():
        if value := merged.get(keyword) or (service or {}).get(keyword) or os.environ.get(variable):
            merged[keyword] = value
    # An empty value of any other keyword tells libpq not to look further.
    return {key: value for key, value in settings.items() if key not in _VARIABLES} | merged


def _find_service(name: str) -> dict[str, str] | None:
    """None if it is in no file that we know of, or is looked up in LDAP."""
    own_file = os.environ.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf")
    folders = [folder] if (folder := os.environ.get("PGSYSCONFDIR")) else _SYSTEM_FOLDERS
    for path in (own_file, *(f"{each}/pg_service.conf" for each in folders)):
        # libpq reads the file too, and reports whatever is wrong with it.
        with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            service = _section(file.read(), name)
            if service is not None:
                return None if any(key.startswith("ldap") for key in service) else service
    return None


def _section(text: str, name: str) -> dict[str, str] | None:
    """Unlike configparser, libpq lets the first of two values win, and ignores indentation."""
    section: dict[str, str] | None = None
    for line in map(str.strip, text.split("\n")):
        if line.startswith("["):
            if section is not None:
                break
            section = {} if line.startswith(f"[{name}]") else None
        elif section is not None:
            keyword, _, value = line.partition("=")
            section.setdefault(keyword, value)
    return section
