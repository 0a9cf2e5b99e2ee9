"""The `crontab` program, and the one line that a node needs."""

import os
import pwd
import re
import shlex
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from cicada.config.libpq import parse_database_url
from cicada.config.loading import Config, short_host_name
from cicada.config.search import find_default_config
from cicada.config.sections import read_sections
from cicada.core.errors import BadInputError, CicadaError, ConfigError

_COMMAND = "exec_server_schedules"
_CARRIED_VARIABLES = ("CICADA_NODE", "CICADA_STATE_DIR", "XDG_STATE_HOME", "CICADA_ENV", "TZ")
# The second form is busybox's, which names the user's file in its spool folder.
_NO_CRONTAB = rb"(crontab: )?no crontab for|crontab: can't open '[^'/]+': No such file or directory"
_PATIENCE_SECONDS = 30


class _Node(NamedTuple):
    """What tells the node that one crontab line runs from the node of another line."""

    name: str
    environment: str
    database: tuple[str, ...] | None  # None where the line's config does not tell.

    def is_same_as(self, other: "_Node") -> bool:
        return (self.name, self.environment) == (other.name, other.environment) and (
            self.database is None or other.database is None or self.database == other.database
        )


def agent_line(config_path: str | None, environ: Mapping[str, str]) -> str:
    """The line that has cron run this installation as this node. Pass the loaded `Config.path`."""
    config_path = _absolute(config_path) if config_path else None
    if url := environ.get("CICADA_DB_URL"):
        _check_file_names_database(config_path, environ.get("CICADA_ENV"), url)
    variables = {name: environ[name] for name in _CARRIED_VARIABLES if environ.get(name)}
    if "CICADA_STATE_DIR" in variables:
        variables["CICADA_STATE_DIR"] = _absolute(variables["CICADA_STATE_DIR"])
    command = [_interpreter(), _script(), _COMMAND]
    if config_path and config_path != _config_found_by_cron():
        command += ["--config", config_path]
    assignments = [f"{name}={_quote(value)}" for name, value in variables.items()]
    return " ".join(["* * * * *", *assignments, *map(_quote, command)])


def install_line(line: str) -> bool:
    """Adds the line to the user's crontab. Returns False if that already runs the same node."""
    crontab = read_crontab()
    wanted = list(_nodes_run_by(line))
    present = _nodes_run_by(os.fsdecode(crontab))
    if os.fsencode(line) in crontab.split(b"\n") or any(
        node.is_same_as(other) for node in present for other in wanted
    ):
        return False
    if crontab and not crontab.endswith(b"\n"):
        crontab += b"\n"
    write_crontab(crontab + os.fsencode(line) + b"\n")
    return True


def has_line_for(config: Config, crontab: str | None = None) -> bool:
    """Whether this text, or else the user's crontab, runs this config's node."""
    crontab = os.fsdecode(read_crontab()) if crontab is None else crontab
    ours = _Node(config.node.name, config.environment or "", _address(config.database))
    return any(node.is_same_as(ours) for node in _nodes_run_by(crontab))


def starts_an_agent(command: str) -> bool:
    """Whether the command is `exec_server_schedules` or `run_agent`, for any node."""
    return "cicada" in command and _runs_agent(_split(command), (_COMMAND, "run_agent"))


def _check_file_names_database(config_path: str | None, environment: str | None, url: str) -> None:
    in_file = read_sections(config_path, environment).get("db_cicada") if config_path else None
    if _address(in_file) != _address(parse_database_url(url)):
        raise ConfigError(
            "Cron won't see $CICADA_DB_URL, and its password must not go in a command line. Put "
            "that database under db_cicada in a config file, as in config/example.yml."
        )


def _address(settings: Mapping[str, str] | None) -> tuple[str, ...] | None:
    if not settings:
        return None
    return (settings.get("host", ""), settings.get("port", "5432"), settings.get("dbname", ""))


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _interpreter() -> str:
    documented = os.path.join(os.path.dirname(sys.executable), "python3")
    is_ours = os.path.realpath(documented) == os.path.realpath(sys.executable)
    return documented if is_ours else sys.executable


def _script() -> str:
    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user")]
    for script in (os.path.join(folder, "cicada") for folder in folders):
        if os.path.isfile(script):
            return script
    raise CicadaError(f"The cicada command is not in {folders[0]}. Install it with make or pip.")


def _config_found_by_cron() -> str | None:
    try:
        # Cron takes HOME from the password file, whatever ours is.
        return find_default_config(home=pwd.getpwuid(os.geteuid()).pw_dir)
    except KeyError:
        return None


def _quote(word: str) -> str:
    if "\n" in word or "\r" in word:
        raise BadInputError(f"A crontab line can't hold the line break in {word!r}.")
    # Cron ends a command at a bare %. Crons differ on a backslash before % or before another
    # backslash, so an empty string follows each one.
    return shlex.quote(word).replace("\\", "\\''").replace("%", "\\%")


def _nodes_run_by(crontab: str) -> Iterator[_Node]:
    variables: dict[str, str] = {}
    for line in crontab.split("\n"):
        if setting := re.fullmatch(r"\s*(\w+)\s*=(.*)", line):
            variables[setting[1]] = setting[2].strip().strip("'\"")
        elif not line.lstrip().startswith("@reboot") and _runs_agent(words := _split(line)):
            yield _node_of(words, variables)


def _split(line: str) -> list[str]:
    if line.lstrip().startswith("#"):
        return []
    lexer = shlex.shlex(line.replace("\\%", "%"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = []
    with suppress(ValueError):  # An unbalanced quote is no fault of ours.
        for word in lexer:
            words.append(word)
    return words


def _runs_agent(words: list[str], commands: tuple[str, ...] = (_COMMAND,)) -> bool:
    return any(os.path.basename(word) == "cicada" for word in words) and any(
        word.replace("-", "_") in commands for word in words
    )


def _node_of(words: list[str], variables: Mapping[str, str]) -> _Node:
    settings = {**variables, **dict(word.split("=", 1) for word in words if "=" in word)}
    for flag in ("--config", "--environment"):
        if flag in words[:-1]:
            settings[flag] = words[words.index(flag) + 1]
    environment = settings.get("--environment") or settings.get("CICADA_ENV", "")
    path = settings.get("--config") or settings.get("CICADA_CONFIG") or _config_found_by_cron()
    try:
        sections = read_sections(os.path.expanduser(path), environment) if path else {}
    except ConfigError:
        sections = {}
    name = settings.get("CICADA_NODE") or sections.get("node", {}).get("name") or short_host_name()
    return _Node(name, environment, _address(sections.get("db_cicada")))


def read_crontab(user: str | None = None) -> bytes:
    result = _run_crontab("-l", user)
    if result.returncode == 0:
        return result.stdout
    # Only this answer means "empty". After any other failure, writing would destroy the crontab.
    if re.match(_NO_CRONTAB, result.stderr, re.IGNORECASE):
        return b""
    raise CicadaError(f"The crontab can't be read, so it was not changed: {_complaint(result)}")


def write_crontab(crontab: bytes, user: str | None = None) -> None:
    result = _run_crontab("-", user, crontab)
    if result.returncode != 0:
        raise CicadaError(f"The crontab was not changed: {_complaint(result)}")


def _run_crontab(
    argument: str, user: str | None, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["crontab", *(["-u", user] if user else []), argument],
            input=stdin,
            capture_output=True,
            # Untranslated messages, and a listing without the header that Debian adds on writing.
            env={**os.environ, "LC_ALL": "C", "CRONTAB_NOHEADER": "Y"},
            timeout=_PATIENCE_SECONDS,
            check=False,
        )
    except OSError as error:
        raise CicadaError(
            f"Can't run crontab: {error.strerror}. Check that the cron package is installed."
        ) from None
    except subprocess.TimeoutExpired:
        raise CicadaError(f"crontab did not answer in {_PATIENCE_SECONDS} s.") from None


def _complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    printed = " ".join(result.stderr.decode(errors="replace").split())
    return printed or f"crontab exited with status {result.returncode}."
