"""From the configured settings to one set of settings for each host, and to its addresses.

libpq can try several hosts and addresses itself, but without blocking it never gives up on one
that hangs.
"""

import re
import socket
from collections.abc import Mapping

from cicada.core.errors import ConfigError
from cicada.store.connection.libpq_sources import with_libpq_sources
from cicada.store.connection.server_proof import is_loopback

_PER_HOST = ("host", "hostaddr", "port")


def settings_by_host(settings: Mapping[str, str]) -> list[dict[str, str]]:
    settings = with_libpq_sources(settings)
    lists = {
        key: [each.strip() for each in settings[key].split(",")]
        for key in _PER_HOST
        if key in settings
    }
    count = max(map(len, lists.values()), default=1)
    if any(len(values) not in (1, count) for values in lists.values()):
        raise ConfigError("db_cicada must give one port, or one for each host.")
    if not re.fullmatch(r"[0-9]{1,6}", settings.get("connect_timeout", "0")):
        raise ConfigError("The database's connect_timeout must be a whole number of seconds.")
    defaults = {"fallback_application_name": "cicada"}
    if count > 1:
        defaults["target_session_attrs"] = "read-write"
    return [
        defaults
        | settings
        | {key: values[index % len(values)] for key, values in lists.items()}
        | {"client_encoding": "UTF8"}
        for index in range(count)
    ]


def addresses_of(host: Mapping[str, str]) -> list[str]:
    """Each `hostaddr` to try, which is empty for a socket. Raises OSError for an unknown name."""
    name = host.get("host", "")
    if host.get("hostaddr") or not name or name[0] in "/@":
        return [host.get("hostaddr", "")]
    # The name is passed as bytes, which spares a pass the import of the IDNA codec.
    found = socket.getaddrinfo(name.encode(errors="replace"), None, type=socket.SOCK_STREAM)
    numeric = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV  # This keeps an IPv6 address's scope.
    addresses = list(dict.fromkeys(socket.getnameinfo(each[4], numeric)[0] for each in found))
    if is_loopback(name):
        # A server at `localhost` need not prove who it is, so that name must not lead to another
        # machine.
        addresses = list(filter(is_loopback, addresses))
        if not addresses:
            raise socket.gaierror("it does not resolve to a loopback address")
    return addresses
