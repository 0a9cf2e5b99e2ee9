"""The keeper's loop: it serves one agent at a time, and leaves when nothing needs it."""

import os
import select
import signal
import socket
from collections import deque
from contextlib import suppress

from cicada.keeper.jobs import Jobs
from cicada.keeper.launch import Launch, Surroundings
from cicada.keeper.pipes import Pipes
from cicada.system.clock import uptime
from cicada.system.folder import NodeFolder
from cicada.system.lock import ProcessLock
from cicada.system.message_stream import PROTOCOL_VERSION, Message, MessageStream

TEND_SECONDS = 0.2
SPAWN_SLICE_SECONDS = 0.02
# In a burst of starts, news waits this long, so that the agent does not compete for the CPU.
BURST_NEWS_SECONDS = 1.0


class Keeper:
    """Waits for an agent's messages, jobs' output and jobs' exits, and tells the agent the news."""

    def __init__(self, folder: NodeFolder, lock: ProcessLock, release: str | None) -> None:
        self._release = release
        self._folder = folder
        self._lock = lock
        self._poller = select.epoll()
        self._pipes = Pipes(folder, self._poller)
        self._jobs = Jobs(folder, self._pipes)
        self._listener = folder.listen("keeper")
        self._poller.register(self._listener, select.EPOLLIN)
        self._child_ended = _descriptor_for_child_signals()
        self._poller.register(self._child_ended, select.EPOLLIN)
        self._agent: MessageStream | None = None
        self._launches: deque[tuple[Launch, Surroundings]] = deque()
        self._tend_at = 0.0
        self._burst_news_at = 0.0

    def run(self, first_agent: socket.socket) -> None:
        self._jobs.adopt_all()
        self._greet(first_agent)
        while self._agent or self._launches or self._pipes or not self._jobs.are_settled:
            for descriptor, _ in self._wait():
                self._serve(descriptor)
            self._start_some()
            is_time_to_tend = uptime() >= self._tend_at
            if is_time_to_tend:
                self._jobs.tend()
                self._stay_reachable()
                self._tend_at = uptime() + TEND_SECONDS
            self._tell_agent(with_output=is_time_to_tend)

    def _stay_reachable(self) -> None:
        """Put back a deleted lock or socket."""
        if self._lock.acquire() and not self._folder.has_socket("keeper"):
            with suppress(OSError):
                deleted, self._listener = self._listener, self._folder.listen("keeper")
                self._poller.unregister(deleted)
                deleted.close()
                self._poller.register(self._listener, select.EPOLLIN)

    def _wait(self) -> list[tuple[int, int]]:
        if agent := self._agent:
            # A message may not fit in the socket, and the agent waits for the rest of it.
            self._poller.modify(agent, select.EPOLLIN | select.EPOLLOUT * agent.has_unsent)
        return self._poller.poll(self._patience())

    def _patience(self) -> float | None:
        if self._launches:
            return 0
        if self._jobs.are_settled:
            return None
        return max(0.0, self._tend_at - uptime())

    def _serve(self, descriptor: int) -> None:
        if descriptor == self._child_ended:
            os.read(descriptor, 1 << 16)
            self._jobs.reap()
        elif descriptor == self._listener.fileno():
            self._greet(self._listener.accept()[0])
        elif self._agent and descriptor == self._agent.fileno():
            self._listen_to(self._agent)
        else:
            self._pipes.read_ready(descriptor)

    def _greet(self, connection: socket.socket) -> None:
        # No doubled start: from here on an earlier agent, frozen perhaps, can start nothing.
        # The new one sees every record, and hands over again whatever has none.
        self._dismiss_agent()
        self._launches.clear()
        self._agent = MessageStream(connection)
        self._poller.register(self._agent, select.EPOLLIN)
        jobs = self._jobs.all.values()
        self._agent.send(
            "hello",
            version=PROTOCOL_VERSION,
            release=self._release,
            capacity=self._pipes.capacity,
            records=[job.record_for_agent() for job in jobs],
            output={job.run_id: job.output_size for job in jobs if job.output_size},
        )
        self._jobs.changed.clear()

    def _dismiss_agent(self) -> None:
        if self._agent:
            self._poller.unregister(self._agent)
            self._agent.close()
            self._agent = None

    def _listen_to(self, agent: MessageStream) -> None:
        agent.flush()
        for message in agent.receive():
            self._obey(agent, message)
        if not agent.is_open:
            self._dismiss_agent()

    def _obey(self, agent: MessageStream, message: Message) -> None:
        match message["kind"]:
            case "start":
                with suppress(OSError):  # Each start then says why it can't be recorded.
                    os.makedirs(self._folder.runs, mode=0o700, exist_ok=True)
                surroundings = Surroundings(**message["surroundings"])
                self._launches += ((Launch(**each), surroundings) for each in message["launches"])
                self._burst_news_at = uptime() + BURST_NEWS_SECONDS
            case "stop":
                self._jobs.stop(message["run_ids"], message["cause"])
            case "renew":
                self._jobs.renew(message["run_ids"], message["lease_ends"])
            case "forget":
                self._jobs.forget(message["run_ids"])
            case "ping":
                agent.send("pong", capacity=self._pipes.capacity)

    def _start_some(self) -> None:
        until = uptime() + SPAWN_SLICE_SECONDS
        while self._launches and uptime() < until:
            self._jobs.start(*self._launches.popleft())
        if not self._is_in_burst():
            self._jobs.record_pids()
        if not self._launches:
            self._pipes.watch_new()

    def _is_in_burst(self) -> bool:
        return bool(self._launches) and uptime() < self._burst_news_at

    def _tell_agent(self, with_output: bool) -> None:
        agent, jobs = self._agent, self._jobs
        if agent is None:
            return
        is_in_burst = self._is_in_burst()
        # Nothing is added while the agent is not reading, so a frozen one costs no memory.
        if (jobs.changed or (with_output and jobs.grown)) and not (agent.has_unsent or is_in_burst):
            agent.send(
                "news",
                capacity=self._pipes.capacity,
                records=[jobs.all[run_id].record_for_agent() for run_id in jobs.changed],
                output={run_id: jobs.all[run_id].output_size for run_id in jobs.grown},
            )
            jobs.changed.clear()
            jobs.grown.clear()
            self._burst_news_at = uptime() + BURST_NEWS_SECONDS


def _descriptor_for_child_signals() -> int:
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return reader
