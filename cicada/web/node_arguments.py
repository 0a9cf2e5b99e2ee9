"""The API's arguments that take a node's name or id. A route is given the id."""

from typing import Annotated

from fastapi import Depends

from cicada.core.node_names import NodeNames
from cicada.operations.fleet import Fleet
from cicada.web.access import SignedIn
from cicada.web.api.models import Node


def node_id(fleet: Fleet, given: int | str | None) -> int | None:
    return NodeNames(fleet.list_servers).id_of(given)


def node_ids(fleet: Fleet, given: list[int | str]) -> list[int]:
    nodes = NodeNames(fleet.list_servers)
    return [nodes.id_of(each) for each in given]


def _in_path(fleet: SignedIn, server_id: Node) -> int | None:
    return node_id(fleet, server_id)


def _in_query(fleet: SignedIn, server_id: Node | None = None) -> int | None:
    return node_id(fleet, server_id)


NodeId = Annotated[int, Depends(_in_path)]
NodeFilter = Annotated[int | None, Depends(_in_query)]
