"""Where the agent at work hears from later invocations."""

import socket
from typing import Literal, NamedTuple

from cicada.keeper.launch import Surroundings
from cicada.system.folder import NodeFolder
from cicada.system.lock import ProcessLock
from cicada.system.message_stream import PROTOCOL_VERSION, Message, MessageStream

# "exec" starts only what `exec_schedule` asks for, "pass" is cron's, and "resident" is `run_agent`.
Role = Literal["exec", "pass", "resident"]


class Pass(NamedTuple):
    """One call of `exec_server_schedules`, whether it becomes the agent or only wakes it."""

    # The uptime at which its process started.
    invoked_at: float
    # Both are None for a call from a terminal, since a person's variables, folder and zone are not
    # the node's.
    surroundings: Surroundings | None
    zone: str | None


class AgentVersion(NamedTuple):
    """An invocation's code, config and role, which decide whether it replaces the agent."""

    # The version's numbers, then when the code was installed.
    code: list[int]
    config: str
    role: Role


class AgentLock(NamedTuple):
    """The lock that makes a process its node's agent, with the folder and the holder's version."""

    folder: NodeFolder
    lock: ProcessLock
    version: AgentVersion


class WakeSocket:
    """Answers later invocations, and remembers what they have asked of the agent."""

    def __init__(self, agent_lock: AgentLock) -> None:
        folder, lock, own = agent_lock
        self.is_woken = False
        # The uptime at which the latest `exec_server_schedules` began, until a round has served it.
        self.invoked_at: float | None = None
        # The latest pass that cron, or a script, has made.
        self.unattended_pass: Pass | None = None
        self.must_leave = False
        # The agent claims no more, so a pass or a `run_agent` may take over from it.
        self.is_stopping = False
        # Why the agent can't work, for callers to pass on.
        self.trouble: str | None = None
        self._own = own
        self._folder = folder
        self._lock = lock
        self._listener: socket.socket = folder.listen("agent")
        self._callers: list[MessageStream] = []

    @property
    def descriptors(self) -> list[int]:
        return [self._listener.fileno(), *(caller.fileno() for caller in self._callers)]

    def stay_reachable(self) -> None:
        """Put back a deleted lock or socket, or give way to an agent that was quicker."""
        if not self._lock.acquire():
            self.must_leave = True
        elif not self._folder.has_socket("agent"):
            self._listener.close()
            self._listener = self._folder.listen("agent")

    def answer(self) -> None:
        try:
            while True:
                self._callers.append(MessageStream(self._listener.accept()[0]))
        except BlockingIOError:
            pass
        for caller in self._callers:
            for message in caller.receive():
                self._reply(caller, message)
            if not caller.is_open:
                caller.close()
        self._callers = [caller for caller in self._callers if caller.is_open]

    def accept_pass(self, latest: Pass) -> None:
        self.invoked_at = latest.invoked_at
        if latest.surroundings and self._own.role != "resident":
            self.unattended_pass = latest

    def close(self) -> None:
        self._listener.close()
        for caller in self._callers:
            caller.close()

    def _reply(self, caller: MessageStream, message: Message) -> None:
        if message["kind"] == "leave":
            self.must_leave = True
        if self.must_leave:
            caller.send("leaving")
            return
        # The answer "awake" promises the caller that the agent does at least one more round.
        self.is_woken = True
        if message["pass"]:
            invoked_at, surroundings, zone = message["pass"]
            self.accept_pass(Pass(invoked_at, surroundings and Surroundings(*surroundings), zone))
        caller.send(
            "awake",
            version=PROTOCOL_VERSION,
            would_yield=self._yields_to(message),
            trouble=self.trouble,
        )

    def _yields_to(self, caller: Message) -> bool:
        own = self._own
        if caller["role"] == "exec":
            return False
        if own.role == "exec" or self.is_stopping:
            return True
        is_newer = caller["code"] > own.code or caller["config"] != own.config
        return own.role == "pass" and bool(is_newer or caller["role"] == "resident")
