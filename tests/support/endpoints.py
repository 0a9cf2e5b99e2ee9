"""Loopback stand-ins for the services that alerts go to."""

import json
import socket
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from typing import NamedTuple

from tests.support.waiting import wait_until

OK = (200, {}, {"ok": True})


class Request(NamedTuple):
    path: str
    headers: dict
    body: dict
    was_taken: bool


class Endpoint:
    """A webhook, and Slack's API. It gives `answers` one by one, and then `answer`."""

    def __init__(self):
        self.requests = []
        self.answers = []
        self.answer = OK
        # A word that makes it refuse a message.
        self.refuses = None
        self.may_answer = Event()
        self.may_answer.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self.address = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    def url(self, path="hook"):
        return f"json://{self.address}/{path}"

    def slack(self, **settings):
        api_url = f"http://{self.address}/slack"
        return {"token": "xoxb-hunter2", "channel": "#ops", "api_url": api_url, **settings}

    def taken(self, path="hook"):
        return [r.body for r in self.requests if r.was_taken and r.path.split("/")[1] == path]

    def titles(self, path="hook"):
        return [body.get("title") or body["text"].partition("\n")[0] for body in self.taken(path)]

    def wait_for(self, count=1, path="hook"):
        return wait_until(lambda: self.taken(path)[count - 1 :], f"message {count} at {path}")[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        endpoint = self.server.endpoint
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        answer = endpoint.answers.pop(0) if endpoint.answers else endpoint.answer
        if endpoint.refuses and endpoint.refuses in str(body):
            answer = (400, {}, {})
        endpoint.requests.append(Request(self.path, dict(self.headers), body, answer == OK))
        endpoint.may_answer.wait()
        status, headers, content = answer
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@contextmanager
def mail_server():
    """Yields its Apprise URL, and the list that its mails go to."""
    from aiosmtpd.controller import Controller

    mails = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            mails.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    controller = Controller(Inbox(), hostname="127.0.0.1", port=port, ready_timeout=60)
    controller.start()
    try:
        yield f"mailto://127.0.0.1:{port}?from=cicada@example.com&to=ops@example.com", mails
    finally:
        controller.stop()
