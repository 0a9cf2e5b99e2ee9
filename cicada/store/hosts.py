"""From the configured settings to one set of settings for each host."""

import os
import re

from cicada.core.errors import ConfigError

_PER_HOST = {"host": "PGHOST", "hostaddr": "PGHOSTADDR", "port": "PGPORT"}


def settings_by_host(settings: dict[str, str]) -> list[dict[str, str]]:
    """libpq can try several hosts itself, but without blocking it never gives up on a hung one."""
    lists = {
        key: [each.strip() for each in value.split(",")]
        for key, variable in _PER_HOST.items()
        if (value := settings.get(key) or os.environ.get(variable))
    }
    count = max(map(len, lists.values()), default=1)
    if any(len(values) not in (1, count) for values in lists.values()):
        raise ConfigError("db_cicada must give one port, or one for each host.")
    if not re.fullmatch(r"[0-9]{1,6}", settings.get("connect_timeout", "0")):
        raise ConfigError("The database's connect_timeout must be a whole number of seconds.")
    defaults = {"fallback_application_name": "cicada"}
    if count > 1:
        defaults["target_session_attrs"] = "read-write"
    hosts = [
        defaults
        | settings
        | {key: values[index % len(values)] for key, values in lists.items()}
        | {"client_encoding": "UTF8"}
        for index in range(count)
    ]
    for host in hosts:
        if not _is_local(host) and "PGSSLMODE" not in os.environ:
            host.setdefault("sslmode", "require")
    return hosts


def _is_local(settings: dict[str, str]) -> bool:
    address = settings.get("hostaddr") or settings.get("host")
    if not address:
        # A service file may name any host.
        return "service" not in settings and "PGSERVICE" not in os.environ
    is_loopback_ipv4 = address.startswith("127.") and address.replace(".", "").isdigit()
    return address[0] in "/@" or address.lower() in ("localhost", "::1") or is_loopback_ipv4
