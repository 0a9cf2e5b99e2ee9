"""This node's part of the state folder, and the key that tells this machine from its namesakes."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2s

from cicada.config import NodeConfig
from cicada.core.errors import CicadaError, NotThisMachineError
from cicada.system.folder import NodeFolder, remove, sync

MACHINE_ID = "/etc/machine-id"


@contextmanager
def state_folder_errors(node: NodeConfig) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CicadaError(
            f"Can't use the state folder {node.state_dir}: {error}. "
            "Make it writable and give it room, or set node.state_dir in the config."
        ) from error


def make_state_dir(node: NodeConfig) -> str:
    with state_folder_errors(node):
        os.makedirs(node.state_dir, mode=0o700, exist_ok=True)
    return node.state_dir


def node_folder_of(node: NodeConfig) -> NodeFolder:
    """The node's folder, whether or not it exists yet."""
    # Several nodes may share one state folder, and a node's name may hold any character.
    name = re.sub(r"[^\w.-]", lambda match: f"%{ord(match[0]):X}%", node.name, flags=re.ASCII)
    return NodeFolder(os.path.join(node.state_dir, f"node-{name}"))


def open_node_folder(node: NodeConfig) -> NodeFolder:
    make_state_dir(node)
    folder = node_folder_of(node)
    with state_folder_errors(node):
        for path in (folder.path, folder.runs):
            os.makedirs(path, mode=0o700, exist_ok=True)
        status = os.stat(folder.path)
    # Whoever can write here can make the keeper run anything.
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise CicadaError(
            f"The state folder {folder.path} belongs to another user, or others can write to it. "
            "A node has one Unix user: run this as its owner, and keep its mode at 0700."
        )
    return folder


def machine_key(folder: NodeFolder) -> str:
    """A key that differs between users, and between machines that are clones or share a home."""
    path = f"{folder.path}/identity"
    if not os.path.exists(path):
        _create_once(path, os.urandom(16).hex())
    with open(path, "rb") as file:
        secret = file.read().strip()
    machine_id = b""
    with suppress(FileNotFoundError), open(MACHINE_ID, "rb") as file:
        machine_id = file.read().strip()
    # The machine id is meant to stay on the machine, so only a digest of it is stored.
    return blake2s(secret + machine_id, digest_size=16).hexdigest()


def _create_once(path: str, text: str) -> None:
    draft = f"{path}.{os.getpid()}"
    try:
        with open(draft, "w", encoding="ascii") as file:
            file.write(text)
        sync(draft)
        with suppress(FileExistsError):
            os.link(draft, path)
        sync(os.path.dirname(path))
    finally:
        remove(draft)


def unregistered_error(name: str) -> CicadaError:
    return NotThisMachineError(f"No node is registered as {name!r}. Run: cicada register_server")


def other_machine_error(name: str) -> CicadaError:
    return NotThisMachineError(
        f"The node {name!r} belongs to another machine, user or state folder. Give this one its "
        "own name (node.name in the config), or take over with: cicada register_server --replace"
    )
