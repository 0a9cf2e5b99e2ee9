"""Commands about nodes."""

import os
from typing import Annotated

from cicada import crontab
from cicada.cli.app import AsJson, Session, command, option
from cicada.cli.render import print_json, print_table, shown
from cicada.operations import servers
from cicada.store.servers import Server

_OUTCOMES = {
    "registered": "Registered {name} as server {id}.",
    "unchanged": "{name} is already registered, as server {id}.",
    "replaced": "This machine is now {name}, server {id}. The old one is locked out.",
}


@command
def register_server(
    session: Session,
    install_crontab: Annotated[
        bool, option("install_crontab", "Add the agent's line to this user's crontab.")
    ] = False,
    replace: Annotated[
        bool, option("replace", "Take the node over from another machine, and lock that one out.")
    ] = False,
) -> None:
    """Add this machine as a node. Safe to repeat."""
    line = crontab.agent_line(session.config.path, os.environ) if install_crontab else None
    with session.database() as database:
        server, outcome = servers.register_server(database, session.config.node, replace=replace)
    print(_OUTCOMES[outcome].format(name=shown(server.hostname), id=server.server_id))
    if server.is_enabled != 1:
        print("It is disabled, so it runs nothing until servers.is_enabled is set to 1.")
    if line:
        is_new = crontab.install_line(line)
        print(f"Added to the crontab: {line}" if is_new else "The crontab already runs the agent.")
    elif outcome != "unchanged":
        print("To have cron start its agent: cicada register_server --install_crontab")


@command
def list_servers(session: Session, as_json: AsJson = False) -> None:
    """List the nodes, with when each was last seen and what it is running."""
    with session.database() as database:
        found = servers.list_servers(database)
    if as_json:
        print_json([server._asdict() for server in found])
        return
    print_table(
        ["ID", "Name", "State", "Last seen", "Schedules", "Running", "Waiting", "Zone", "Version"],
        (
            [
                *(each.server_id, each.hostname, _state_of(each), each.last_seen),
                *(each.schedules, each.running, each.waiting, each.timezone, each.version),
            ]
            for each in found
        ),
    )


def _state_of(server: Server) -> str:
    if server.is_enabled != 1:
        return "disabled"
    if server.last_seen is None:
        return "no pass yet"
    return "silent" if server.is_silent else "up"
