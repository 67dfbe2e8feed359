"""A server that takes notices, and short ways to have them sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.utils import timezone

from templates_app.alerts import tasks
from templates_app.alerts.models import Delivery
from tests.support.library import call


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.got.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        status, headers = self.server.answers.pop(0) if self.server.answers else (200, {})
        self.send_response(status)
        for name, value in (headers | {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.got, server.answers = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hook/very-secret"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def add_channel(admin, kind, target, **more):
    return call(admin, "POST", "alert-channels", {"name": kind, "kind": kind, "target": target, **more})


def let_time_pass():
    Delivery.objects.update(due_at=timezone.now())
    tasks.check_alerts()


def types(receiver):
    return [json.loads(body)["type"] for _, body in receiver.got]
