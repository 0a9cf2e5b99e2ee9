"""A loopback proxy in front of a test's database, which can lose the answer to a statement."""

import select
import socket
import threading
from contextlib import suppress

READY_FOR_QUERY = b"Z\0\0\0\x05I"


class LossyProxy:
    """The first statement that holds `words` is committed, and its answer never arrives.

    The connection is then cut, or with `hangs` left open and silent.
    """

    def __init__(self, settings, words, *, hangs=False):
        self.has_lost_an_answer = False
        self._target = settings
        self._words = words.encode()
        self._hangs = hangs
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        self.settings = {"host": "127.0.0.1", "port": str(port), "sslmode": "disable"}

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _connect(self):
        host, port = self._target["host"], int(self._target.get("port", 5432))
        if not host.startswith("/"):
            return socket.create_connection((host, port))
        server = socket.socket(socket.AF_UNIX)
        server.connect(f"{host}/.s.PGSQL.{port}")
        return server

    def _relay(self, client):
        with suppress(OSError), client, self._connect() as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(1 << 16)
                if not data:
                    return
                (server if source is client else client).sendall(data)
                if source is client and self._words in data and not self.has_lost_an_answer:
                    self._swallow_answer(server)
                    while self._hangs and client.recv(1 << 16):
                        pass
                    return

    def _swallow_answer(self, server):
        answer = b""
        while READY_FOR_QUERY not in answer and (data := server.recv(1 << 16)):
            answer += data
        self.has_lost_an_answer = True
