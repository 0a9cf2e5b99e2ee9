"""Registering and finding nodes."""

import socket

import psutil

from cicada.config import NodeConfig
from cicada.core.errors import NotFoundError
from cicada.keeper.clock import boot_id, uptime
from cicada.node.state import (
    machine_key,
    open_node_folder,
    other_machine_error,
    state_folder_errors,
    unregistered_error,
)
from cicada.node.zone import local_zone_name
from cicada.store import servers
from cicada.store.database import Database
from cicada.store.servers import Machine, Server

list_servers = servers.list_servers


def get_server(database: Database, server_id: int) -> Server:
    found = servers.list_servers(database, server_id)
    if not found:
        raise NotFoundError(f"No server has the id {server_id}. See: cicada list_servers")
    return found[0]


def register_server(database: Database, node: NodeConfig, *, replace: bool) -> tuple[Server, str]:
    """The node, and what happened: 'registered', 'unchanged' or 'replaced'."""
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
        return get_server(database, server_id), outcome


def node_id(database: Database, node: NodeConfig) -> int:
    """The server that has this node's name."""
    registration = servers.registration_of(database, node.name)
    if registration is None:
        raise unregistered_error(node.name)
    return registration.server_id


def own_node_id(database: Database, node: NodeConfig) -> int:
    """The same, if this machine may act as it."""
    server_id = node_id(database, node)
    if not _is_ours(database, node):
        raise other_machine_error(node.name)
    return server_id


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
