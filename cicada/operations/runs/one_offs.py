"""One-off commands: a program that each of some nodes runs once, with no schedule."""

import json
import secrets
import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, timedelta
from typing import NamedTuple

from cicada.core.errors import BadInputError, CicadaError, NotFoundError, naming
from cicada.core.messages import Argument, Command
from cicada.core.runs import ONE_OFF_PREFIX, is_one_off
from cicada.core.schedule.command import program_words
from cicada.core.schedule.fields import read_field
from cicada.core.schedule.kinds import COMMAND
from cicada.core.schedule.values import count_up_to, read_names
from cicada.core.wording import pool_name
from cicada.operations.context import Context
from cicada.operations.nodes.servers import get_server, pool_members
from cicada.operations.runs.expiry import read_expiry
from cicada.store.connection.database import Database
from cicada.store.queries import one_offs
from cicada.store.queries.one_offs import NodeRun
from cicada.store.queries.servers import Server

_MOST_AT_ONCE = 1_000_000
# An id begins with the number of its nodes, in so many hex digits. A restore can lose the request,
# and nodes report only what they ran, so nothing else would show that some are missing.
_COUNT_DIGITS = 4


class OneOff(NamedTuple):
    """A one-off command, and where each of its nodes stands."""

    # In the log, this is its runs' schedule_id.
    command_id: str
    command: str
    requested_by: str | None
    nodes: list[NodeRun]
    # The nodes that were left out as disabled. Only the answer to the request has these.
    disabled: Sequence[str] = ()
    # How many more nodes were asked, of which the database has no record.
    unrecorded: int = 0

    @property
    def has_ended(self) -> bool:
        return all(each.has_ended for each in self.nodes)

    @property
    def succeeded(self) -> bool:
        return not self.unrecorded and all(each.status == "succeeded" for each in self.nodes)

    def as_json(self) -> dict[str, object]:
        return self._asdict() | {
            "nodes": [each._asdict() for each in self.nodes],
            "has_ended": self.has_ended,
            "succeeded": self.succeeded,
        }


def run_command(
    context: Context,
    arguments: Sequence[str],
    *,
    server_ids: Sequence[int] = (),
    server_tags: str | Sequence[str] = (),
    everything: bool = False,
    expires_in: str | timedelta | None = None,
    at_once: int | None = None,
    stop_on_failure: bool = False,
    timeout: str | timedelta | None = None,
    run_as: str | None = None,
    working_dir: str | None = None,
    env_file: str | None = None,
) -> OneOff:
    """Asks each node to run the program, with exactly these arguments. It does not wait."""
    command, expiry = _command_line(arguments), read_expiry(expires_in)
    if at_once is not None:
        with naming("at_once", is_field=True):
            count_up_to(_MOST_AT_ONCE)(at_once)
    elif stop_on_failure:
        raise BadInputError(
            Argument("stop_on_failure"), " stops a roll, so it needs ", Argument("at_once"), "."
        )
    given = {"timeout": timeout, "run_as": run_as, "working_dir": working_dir, "env_file": env_file}
    options = _options(given, context.config.defaults) | {"team": context.caller.team}

    database = context.database
    chosen = _chosen(database, server_ids, server_tags, everything)
    enabled = [each.server_id for each in chosen if each.is_enabled == 1]
    count = min(len(enabled), 16**_COUNT_DIGITS - 1)
    command_id = f"{ONE_OFF_PREFIX}{count:0{_COUNT_DIGITS}x}{secrets.token_hex(6)}"
    with database.transaction():
        one_offs.request(
            database,
            command_id,
            command,
            json.dumps(options, default=timedelta.total_seconds),
            enabled,
            expires_in=expiry,
            at_once=at_once or len(enabled),
            stop_on_failure=stop_on_failure,
        )
        disabled = [each.hostname for each in chosen if each.is_enabled != 1]
        return show_command(database, command_id)._replace(disabled=disabled)


def show_command(database: Database, command_id: str) -> OneOff:
    found = one_offs.runs_of(database, command_id) if is_one_off(command_id) else []
    if not found:
        raise NotFoundError(
            f"No one-off command has the id {command_id!r}. See: ",
            Command("list_runs"),
            fields=["command_id"],
        )
    nodes = one_offs.node_runs(database, [row["run_id"] for row in found])
    asked = int(command_id.removeprefix(ONE_OFF_PREFIX)[:_COUNT_DIGITS], 16)
    command, requested_by = found[0]["command"], found[0]["requested_by"]
    return OneOff(command_id, command, requested_by, nodes, unrecorded=max(asked - len(nodes), 0))


def abort_command(database: Database, command_id: str, *, only_waiting: bool = False) -> OneOff:
    """No further node starts it. Unless `only_waiting`, those that have are told to stop."""
    show_command(database, command_id)
    one_offs.abort(database, command_id, only_waiting)
    return show_command(database, command_id)


def _command_line(arguments: Sequence[str]) -> str:
    """The line that a node splits back into the same arguments."""
    with naming("command", is_field=True):
        if isinstance(arguments, str) or not all(isinstance(each, str) for each in arguments):
            raise BadInputError("give the program and its arguments as a list of strings.")
        line: str = COMMAND.read(shlex.join(arguments), UTC, None)
        program_words(line)
    return line


def _options(given: Mapping[str, object], defaults: Mapping[str, object]) -> dict[str, object]:
    """The config's defaults apply, so that a command has no more rights than a new schedule."""
    return {
        name: read_field(name, defaults.get(name) if value is None else value, UTC)
        for name, value in given.items()
    }


def _chosen(
    database: Database, server_ids: Sequence[int], tags: str | Sequence[str], everything: bool
) -> list[Server]:
    """By name, and at least one of them is enabled. A team's connection shows only its nodes."""
    with naming("server_tags", is_field=True):
        tags = read_names(tags) or ()
    if bool(server_ids) + bool(tags) + everything != 1:
        raise BadInputError(
            *("Give exactly one of ", Argument("server_tags"), ", ", Argument("server_id")),
            *(" and ", Argument("all"), "."),
        )
    if server_ids:
        chosen = [get_server(database, each) for each in set(server_ids)]
        if disabled := next((each for each in chosen if each.is_enabled != 1), None):
            raise CicadaError(
                f"{disabled.hostname} is disabled. To enable it: ",
                Command("update_server", server_id=disabled.server_id, is_enabled=1),
            )
    else:
        chosen = pool_members(database, tags)
    if not any(each.is_enabled == 1 for each in chosen):
        place = pool_name(tags) if tags else "the fleet"
        raise CicadaError(f"No enabled node is in {place}. See: ", Command("list_servers"))
    return sorted(chosen, key=lambda each: each.hostname)
