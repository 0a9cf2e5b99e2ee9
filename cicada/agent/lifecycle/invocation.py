"""An invocation: it becomes the node's agent, or wakes the one that is at work."""

import json
import os
import select
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import blake2s

import cicada
from cicada.agent.lifecycle.wake_socket import AgentLock, AgentVersion, Pass, Role
from cicada.config import Config
from cicada.core.errors import CicadaError
from cicada.local_db.upkeep import Upkeep
from cicada.node.state import (
    machine_key,
    open_node_folder,
    other_machine_error,
    state_folder_errors,
    unregistered_error,
)
from cicada.node.surroundings import own_surroundings
from cicada.node.zone import local_zone_name
from cicada.system.folder import NodeFolder
from cicada.system.lock import ProcessLock
from cicada.system.message_stream import PROTOCOL_VERSION, Message, MessageStream
from cicada.system.processes import own_start_uptime

# If the lock's holder neither answers nor lets go in this time, it is stuck, and is killed.
ANSWER_SECONDS = 10.0
# How long the agent at work may keep reporting trouble before this invocation fails with it.
TROUBLE_SECONDS = 12.0
RETRY_SECONDS = 0.02
# Every pass looks at the dates of the code's files, and these folders hold half of them.
_NOT_THE_AGENTS = {
    *("__pycache__", "commands", "web", "operations", "worker", "formats", "planning"),
    *("routines", "migrations", "upgrade", "adoption"),
}


def invoke(config: Config, role: Role = "pass") -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    own_pass = _own_pass(config) if role == "pass" else None
    with taking_agent_lock(config, role, own_pass) as agent_lock:
        if agent_lock:
            # Imported late, so that an invocation which only wakes the agent loads no psycopg2.
            from cicada.agent.loop import Agent

            Agent(config, agent_lock).run(own_pass)


@contextmanager
def taking_agent_lock(
    config: Config, role: Role, own_pass: Pass | None = None
) -> Iterator[AgentLock | None]:
    """Holds the agent's lock. Yields None if another agent has it, and has promised a round."""
    _hide_inherited_descriptors()
    folder = open_node_folder(config.node)
    Upkeep(config).work_and_wait()
    with state_folder_errors(config.node), closing(ProcessLock(folder.agent_lock)) as lock:
        agent_lock = AgentLock(
            folder, lock, AgentVersion(_code_stamp(), _config_stamp(config), role)
        )
        yield agent_lock if _Caller(config, agent_lock, own_pass).get_lock_or_wake() else None


def check_config(config: Config, folder: NodeFolder) -> None:
    """Raises unless an agent could work with this config, so that it displaces none that does."""
    from cicada.store.connection.database import Database
    from cicada.store.queries.servers import registration_of
    from cicada.store.schema import check_schema

    name = config.node.name
    with Database(config.database, statement_seconds=5) as database:
        check_schema(database)
        registration = registration_of(database, name)
    if registration is None:
        raise unregistered_error(name)
    if registration.machine_key not in (None, machine_key(folder)):
        raise other_machine_error(name)


class _Caller:
    """An invocation that tries for the agent's lock, and meanwhile talks to its holder."""

    def __init__(self, config: Config, agent_lock: AgentLock, own_pass: Pass | None) -> None:
        self._config = config
        self._folder, self._lock, version = agent_lock
        self._greeting = {
            **version._asdict(),
            "version": PROTOCOL_VERSION,
            "pass": own_pass,
        }
        self._began = time.monotonic()

    def get_lock_or_wake(self) -> bool:
        """True if we are to be the agent. False once another has promised a round."""
        request, holder, deadline, kills = "wake", None, 0.0, 0
        while not self._lock.acquire():
            if (present_holder := self._lock.holder()) != holder:
                request, holder = "wake", present_holder
                deadline = time.monotonic() + ANSWER_SECONDS
            elif holder is not None and time.monotonic() >= deadline:
                if kills:
                    raise CicadaError(f"The agent (pid {holder}) neither answers nor dies.")
                self._lock.signal_holder(signal.SIGKILL)
                deadline, kills = time.monotonic() + ANSWER_SECONDS, 1
            answer = self._ask(request, deadline)
            if answer and answer["kind"] == "awake":
                deadline = time.monotonic() + ANSWER_SECONDS
                if answer["would_yield"]:
                    check_config(self._config, self._folder)
                    request = "leave"
                elif answer["trouble"]:
                    self._wait_out(answer["trouble"])
                else:
                    return False
            time.sleep(RETRY_SECONDS)
        return True

    def _ask(self, request: str, deadline: float) -> Message | None:
        connection = self._folder.connect("agent")
        if connection is None:
            return None
        with closing(MessageStream(connection)) as stream:
            stream.send(request, **self._greeting)
            poller = select.poll()
            poller.register(stream, select.POLLIN)
            while stream.is_open and poller.poll(max(0, deadline - time.monotonic()) * 1000):
                for message in stream.receive():
                    return message
        return None

    def _wait_out(self, trouble: str) -> None:
        if time.monotonic() > self._began + TROUBLE_SECONDS:
            raise CicadaError(trouble)
        time.sleep(0.5)


def _own_pass(config: Config) -> Pass:
    if any(map(os.isatty, (0, 1, 2))):
        return Pass(own_start_uptime(), None, None)
    return Pass(own_start_uptime(), own_surroundings(config), local_zone_name())


def _code_stamp() -> list[int]:
    """The release, and when the code that an agent runs last changed."""
    newest = 0
    folders = [os.path.dirname(cicada.__file__)]
    while folders:
        with suppress(FileNotFoundError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if not entry.is_dir():
                    with suppress(FileNotFoundError):  # An upgrade may be under way.
                        newest = max(newest, entry.stat().st_mtime_ns)
                elif entry.name not in _NOT_THE_AGENTS:
                    folders.append(entry.path)
    return [*(int(part) for part in cicada.__version__.split(".")[:3]), newest]


def _config_stamp(config: Config) -> str:
    return blake2s(json.dumps(config[1:], sort_keys=True, default=str).encode()).hexdigest()


def _hide_inherited_descriptors() -> None:
    """Keeps what we inherited, such as the lock of `flock`, from the keeper and every job."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2:
            with suppress(OSError):  # The descriptor of the listing itself is closed by now.
                os.set_inheritable(descriptor, False)
