"""Registering, finding, changing and deleting nodes."""

import socket
from collections.abc import Callable, Mapping

import psutil

from cicada.config import NodeConfig
from cicada.core.errors import BadInputError, CicadaError, NotFoundError, naming
from cicada.core.schedule.values import count_up_to, read_flag, read_names
from cicada.node.state import (
    machine_key,
    open_node_folder,
    other_machine_error,
    state_folder_errors,
    unregistered_error,
)
from cicada.node.zone import local_zone_name
from cicada.operations.wording import counted, named
from cicada.store.connection.database import Database
from cicada.store.queries import servers, status
from cicada.store.queries.servers import Machine, Server
from cicada.system.clock import boot_id, uptime

MOST_JOBS = 1_000_000

list_servers = servers.list_servers

_READERS: dict[str, Callable[[object], object]] = {
    "is_enabled": read_flag,
    "tags": lambda value: list(read_names(value or "") or ()),
    "max_jobs": lambda value: None if value in (None, "") else count_up_to(MOST_JOBS)(value),
}


def get_server(database: Database, server_id: int) -> Server:
    found = servers.list_servers(database, server_id)
    if not found:
        raise NotFoundError(f"No server has the id {server_id}. See: cicada list_servers")
    return found[0]


def register_server(
    database: Database,
    node: NodeConfig,
    *,
    replace: bool,
    given: Mapping[str, object] | None = None,
) -> tuple[Server, str]:
    """The node, and what happened: 'registered', 'unchanged' or 'replaced'."""
    values = _read_settings(given or {})
    machine = Machine(
        node.name, _own_key(node), socket.getfqdn(), _own_address(), local_zone_name()
    )
    with database.transaction():
        outcome = "registered" if servers.add_server(database, machine) else "unchanged"
        server_id = node_id(database, node)
        servers.take_unheld_node(database, server_id, machine)
        if not _is_ours(database, node):
            if not replace:
                raise other_machine_error(node.name)
            servers.replace_machine(database, server_id, machine)
            outcome = "replaced"
        servers.note_boot(database, server_id, boot_id(), uptime())
        if values:
            servers.update_server(database, server_id, values)
        return get_server(database, server_id), outcome


def update_server(database: Database, server_id: int, given: Mapping[str, object]) -> Server:
    """Set those of is_enabled, tags and max_jobs that are given. An empty value clears."""
    if not given:
        raise BadInputError("Say what to change: --is_enabled, --tags or --max_jobs.")
    servers.update_server(database, server_id, _read_settings(given))
    return get_server(database, server_id)


def delete_server(database: Database, server_id: int) -> Server:
    with database.transaction():
        servers.lock_server(database, server_id)
        server = get_server(database, server_id)
        if server.schedules:
            raise CicadaError(
                f"{server.hostname} has {counted(server.schedules, 'schedule')}. Delete them, or "
                f"run: cicada move_schedules --from_server_id={server_id} --to_server_id=N"
            )
        if server.running:
            raise CicadaError(
                f"{server.hostname} has {counted(server.running, 'run')} going or lost. Wait with "
                "drain_server, or free a lost one with release_run. See: cicada status"
            )
        moving = status.moving(database).items
        if held := [each.schedule_id for each in moving if each.from_server_id == server_id]:
            raise CicadaError(
                f"{server.hostname} may still run {named(held)} offline. Wait for its next pass, "
                "or if it is gone for good, repeat the move with --force."
            )
        servers.delete_server(database, server_id)
    return server


def stop_agent(database: Database, server_id: int) -> Server:
    """Its agent stops claiming, and leaves when its jobs have ended."""
    server = get_server(database, server_id)
    servers.request_stop(database, server_id)
    return server


def node_id(database: Database, node: NodeConfig) -> int:
    """The server that has this node's name."""
    server_id = servers.id_of_name(database, node.name)
    if server_id is None:
        raise unregistered_error(node.name)
    return server_id


def own_node_id(database: Database, node: NodeConfig) -> int:
    """The same, if this machine may act as it."""
    server_id = node_id(database, node)
    if not _is_ours(database, node):
        raise other_machine_error(node.name)
    return server_id


def _read_settings(given: Mapping[str, object]) -> dict[str, object]:
    values = {}
    for name, value in given.items():
        if name not in _READERS:
            raise BadInputError(f"{name} is not a setting of a server.")
        with naming(name):
            values[name] = _READERS[name](value)
    return values


def _is_ours(database: Database, node: NodeConfig) -> bool:
    registration = servers.registration_of(database, node.name)
    return registration is not None and registration.machine_key in (None, _own_key(node))


def _own_key(node: NodeConfig) -> str:
    with state_folder_errors(node):
        return machine_key(open_node_folder(node))


def _own_address() -> str:
    """For people to read. Nothing connects to it, and nodes may share it."""
    addresses = (
        each.address
        for interface in psutil.net_if_addrs().values()
        for each in interface
        if each.family == socket.AF_INET and not each.address.startswith("127.")
    )
    return next(addresses, "127.0.0.1")
