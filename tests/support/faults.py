"""Servers to break, and ways to break them."""

import os
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection

import httpx2
import orjson
import psutil

from tests.support import services
from tests.support.library import prose, spec_of
from tests.support.programs import eventually
from tests.support.server import Server

ON_POSTGRESQL = "DATABASE_URL" in os.environ
VARIABLES = {"variables": {"post": "Hello"}}


class Cluster:
    """Two web servers, two workers and beat. In the PostgreSQL run, on a PostgreSQL and Redis of its own."""

    def __init__(self, home, stack: ExitStack):
        env = {}
        if ON_POSTGRESQL:
            self.database = stack.enter_context(services.postgres())
            self.broker = stack.enter_context(services.redis())
            env = {"DATABASE_URL": self.database.url, "CELERY_BROKER_URL": self.broker.url}
        self.first = stack.enter_context(Server(home, env))
        self.second = stack.enter_context(Server(home, env, "--only", "web", "--only", "worker"))
        self.servers = [self.first, self.second]

    def clients(self, member):
        return [server.client(member.key) for server in self.servers]


class Template:
    """A new template with this many versions, the first of them in production."""

    def __init__(self, api, versions=1, tail="{{ post }}", **label):
        self.api, self.name = api, f"topics-{uuid.uuid4().hex[:8]}"
        self.path = f"/templates/{self.name}"
        self.production = f"{self.path}/labels/production"
        api.post("/templates", json={"name": self.name}).raise_for_status()
        for number in range(versions):
            self.save(api, f"{self.name} {number}", tail).raise_for_status()
        api.put(self.production, json={"version": 1, "warm": False} | label).raise_for_status()

    def save(self, api, words, tail="{{ post }}", **more):
        spec = spec_of(f"{words}\n{prose(1500)}{tail}")
        return api.post(f"{self.path}/versions", json={"spec": spec, "message": words} | more)

    def served(self, api):
        """The version in production, or the status of the refusal."""
        answer = api.post(f"{self.path}/render", json=VARIABLES)
        return answer.json().get("version", answer.status_code)

    def listing(self, path):
        """Oldest first."""
        return self.api.get(f"{self.path}/{path}?limit=1000").raise_for_status().json()["results"][::-1]


def code_of(answer):
    return answer.status_code, answer.json()["errors"][0]["code"]


def processes(server, role):
    """The supervisor's child and its own children: Granian serves from one of those."""
    child = psutil.Process(server.pid_of(role))
    return [child, *child.children()]


def crash(server, *roles):
    """`kill -9`. Returns once the supervisor has started others."""
    before = {role: server.pid_of(role) for role in roles}
    for process in [each for role in roles for each in processes(server, role)]:
        process.kill()
    eventually(lambda: all(server.pid_of(role) != pid for role, pid in before.items()))
    eventually(lambda: server.get("/healthz"), 60)


def unless_cut(call):
    """The answer, or None if the server was not there or died meanwhile."""
    with suppress(httpx2.TransportError):
        return call()


def begin(server, key, method, path, body=None, length=None):
    """Sends a call without waiting for its answer. With a `length` the body never comes."""
    connection = HTTPConnection("127.0.0.1", server.port, timeout=90)
    headers = {"Authorization": f"Bearer {key}"} | ({"Content-Length": length} if length else {})
    connection.request(method, f"/api/v1{path}", body and orjson.dumps(body), headers)
    return connection


@contextmanager
def small_disk(folder, megabytes):
    """Gives whether a tmpfs could be mounted there, which takes root."""
    command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    mounted = subprocess.run(command, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder):
    ballast = folder / "ballast"
    with suppress(OSError), ballast.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
    try:
        yield
    finally:
        ballast.unlink()
