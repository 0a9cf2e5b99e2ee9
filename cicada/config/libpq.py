"""Connection settings as libpq takes them. No message repeats a value."""

import re

from cicada.core.errors import BadInputError, ConfigError

KEYWORDS = (
    "host", "hostaddr", "port", "dbname", "user", "password", "passfile", "service",
    "application_name", "fallback_application_name", "client_encoding", "options", "replication",
    "connect_timeout", "tcp_user_timeout", "target_session_attrs", "load_balance_hosts",
    "keepalives", "keepalives_count", "keepalives_idle", "keepalives_interval",
    "channel_binding", "require_auth", "requirepeer",
    "gssdelegation", "gssencmode", "gsslib", "krbsrvname",
    "sslcert", "sslcertmode", "sslcompression", "sslcrl", "sslcrldir", "sslkey", "sslmode",
    "sslnegotiation", "sslpassword", "sslrootcert", "sslsni",
    "ssl_max_protocol_version", "ssl_min_protocol_version",
)  # fmt: skip

_TLS_VERSIONS = ("TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3")
# libpq rejects a wrong choice only as it connects, where that would look like an outage.
CHOICES = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "sslcertmode": ("disable", "allow", "require"),
    "sslnegotiation": ("postgres", "direct"),
    "gssencmode": ("disable", "prefer", "require"),
    "channel_binding": ("disable", "prefer", "require"),
    "load_balance_hosts": ("disable", "random"),
    "target_session_attrs": (
        "any", "read-write", "read-only", "primary", "standby", "prefer-standby",
    ),
    "ssl_min_protocol_version": _TLS_VERSIONS,
    "ssl_max_protocol_version": _TLS_VERSIONS,
}  # fmt: skip

# libpq would take part of such a password for the host or the database, and show it in errors.
_UNESCAPED_PASSWORD = r"\w+://[^?]*[@/][^?]*@"


def parse_ports(text: str) -> str:
    """One port, or one for each host. An empty one means the default."""
    ports = [port.strip() for port in text.split(",")]
    for port in filter(None, ports):
        if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
            raise BadInputError("must be a number from 1 to 65535, or one for each host")
    return ",".join(ports)


def parse_choice(keyword: str, text: str) -> str:
    """The choice that the text names, in the letter case that libpq wants."""
    for choice in CHOICES[keyword]:
        if choice.lower() == text.strip().lower():
            return choice
    raise BadInputError(f"must be one of {', '.join(CHOICES[keyword])}")


def parse_database_url(url: str) -> dict[str, str]:
    from psycopg2 import ProgrammingError
    from psycopg2.extensions import parse_dsn

    try:
        settings: dict[str, str] = parse_dsn(url.strip())
        parse_ports(settings.get("port", ""))
    except (ProgrammingError, UnicodeError, BadInputError):
        settings = {}
    if not settings or re.match(_UNESCAPED_PASSWORD, url.strip()):
        raise ConfigError(
            "$CICADA_DB_URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DBNAME. Check "
            "its port and keywords, and percent-encode any @, /, ? or % in the password."
        )
    for keyword in CHOICES.keys() & settings.keys():
        try:
            settings[keyword] = parse_choice(keyword, settings[keyword])
        except BadInputError as error:
            raise ConfigError(f"{keyword} in $CICADA_DB_URL {error}.") from None
    return settings
