"""The rig's network: a bridge with the databases' addresses, and a namespace for each node."""

import itertools
import subprocess
from contextlib import ExitStack, contextmanager

DATABASE_ADDRESSES = ("10.77.0.101", "10.77.0.102")
_table_numbers = itertools.count()


def inside(node):
    return ["nsenter", f"--net=/run/netns/node{node}"]


def build(nodes):
    _ip(
        "link set lo up",
        "link add name rig type bridge",
        *(f"address add {address}/24 dev rig" for address in DATABASE_ADDRESSES),
        "link set rig up",
    )
    for node in nodes:
        _ip(
            f"netns add node{node}",
            f"link add name port{node} type veth peer name eth0 netns node{node}",
            f"link set port{node} master rig up",
        )
        _ip(f"address add {_address(node)}/24 dev eth0", "link set eth0 up", prefix=inside(node))
        # The namespace outlives a node's death, and must not go on sending a dead agent's requests.
        _feed([*inside(node), "sh", "-c", "cat >/proc/sys/net/ipv4/tcp_orphan_retries"], "1")


@contextmanager
def partition(node, *, requests=True, answers=True):
    """Drops packets as they arrive, so that their sender hears nothing of it."""
    with ExitStack() as stack:
        if requests:
            stack.enter_context(_dropping([], f"ip saddr {_address(node)}"))
        if answers:
            stack.enter_context(_dropping(inside(node), f"ip daddr {_address(node)}"))
        yield


@contextmanager
def _dropping(prefix, match):
    table = f"table ip cut{next(_table_numbers)}"
    chain = f"chain arriving {{\ntype filter hook input priority 0\n{match} drop\n}}"
    _feed([*prefix, "nft", "--file", "-"], f"{table} {{\n{chain}\n}}")
    yield
    _feed([*prefix, "nft", "--file", "-"], f"delete {table}")


def _address(node):
    return f"10.77.0.{node}"


def _ip(*commands, prefix=()):
    _feed([*prefix, "ip", "-batch", "-"], "\n".join(commands))


def _feed(command, text):
    subprocess.run(command, input=text + "\n", text=True, check=True)
