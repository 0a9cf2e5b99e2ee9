"""Where the config file is. The working folder is never searched: anyone may have written it."""

import os

from cicada.core.errors import ConfigError

SYSTEM_CONFIG = "/etc/cicada/definitions.yml"
PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def find_config(path: str | None = None) -> str | None:
    """The absolute path of the file in force. One that was asked for by name must exist."""
    source = "--config" if path else "$CICADA_CONFIG"
    named = path or os.environ.get("CICADA_CONFIG")
    if not named:
        return find_default_config()
    named = os.path.abspath(os.path.expanduser(named))
    try:
        os.stat(named)
    except OSError as error:
        raise ConfigError(f"{source} names {named}: {error.strerror}.") from None
    return named


def find_default_config(home: str | None = None) -> str | None:
    """The file in force when none is named."""
    # A broken link counts, so that it is reported and another database is not used in its place.
    return next(filter(os.path.lexists, default_config_paths(home)), None)


def default_config_paths(home: str | None = None) -> list[str]:
    paths = [user_config_path(home), SYSTEM_CONFIG]
    if _is_checkout(PACKAGE_PARENT):
        paths.insert(0, os.path.join(PACKAGE_PARENT, "config", "definitions.yml"))
    return paths


def user_config_path(home: str | None = None) -> str:
    # Not $XDG_CONFIG_HOME: cron doesn't set it, and must find the same file as a shell does.
    return os.path.join(home or os.path.expanduser("~"), ".config", "cicada", "definitions.yml")


def _is_checkout(folder: str) -> bool:
    is_installed = os.path.basename(folder) in ("site-packages", "dist-packages")
    return not is_installed and os.path.isfile(os.path.join(folder, "pyproject.toml"))
