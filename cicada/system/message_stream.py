"""Messages between a node's processes: one JSON object a line, never blocking."""

import json
import socket
from typing import Any

PROTOCOL_VERSION = 1

Message = dict[str, Any]


class MessageStream:
    """One end of a socket, which buffers the JSON messages that go each way."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._connection = connection
        self._incoming = bytearray()
        self._outgoing = bytearray()
        self.is_open = True

    def fileno(self) -> int:
        return self._connection.fileno()

    @property
    def has_unsent(self) -> bool:
        return bool(self._outgoing)

    def send(self, kind: str, **content: object) -> None:
        self._outgoing += json.dumps({"kind": kind, **content}).encode() + b"\n"
        self.flush()

    def flush(self) -> None:
        try:
            while self._outgoing:
                del self._outgoing[: self._connection.send(self._outgoing, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            pass
        except ConnectionError:
            # What the peer sent before it left can still be read; `receive` finds the end.
            self._outgoing.clear()

    def receive(self) -> list[Message]:
        """The whole messages that have arrived."""
        try:
            while data := self._connection.recv(1 << 16):
                self._incoming += data
            self.is_open = False
        except BlockingIOError:
            pass
        except ConnectionError:
            self.is_open = False
        *lines, self._incoming = self._incoming.split(b"\n")
        return [json.loads(line) for line in lines]

    def close(self) -> None:
        self.is_open = False
        self._connection.close()
