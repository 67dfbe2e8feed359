"""The compose file's own commands, as plain processes on a PostgreSQL and a Redis that then fail."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.support import services
from tests.support.programs import eventually
from tests.support.server import ROOT, Server

SERVICES = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
BEHIND_TLS = {"ONDOL_PUBLIC_URL": "https://ondol.example.com"}


def as_process(name, home, env):
    _, *args = SERVICES[name]["command"]
    server = Server(home, env)
    server.args = [{"8000": str(server.port), "0.0.0.0": "127.0.0.1"}.get(arg, arg) for arg in args]
    return server


def is_healthy(name, server):
    kind, *words = SERVICES[name]["healthcheck"]["test"]
    words = [word.replace("$$", "$").replace(":8000", f":{server.port}") for word in words]
    command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
    env = server.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(command, env=env, capture_output=True).returncode == 0


def test_the_compose_file_has_health_checks_and_no_secret_of_its_own():
    for service in SERVICES.values():
        assert service["healthcheck"]["test"]
        for name, value in service.get("environment", {}).items():
            if any(word in name for word in ("SECRET", "PASSWORD", "DATABASE_URL")):
                assert ":?" in value


def test_djangos_deployment_check_is_clean_behind_tls(tmp_path):
    done = Server(tmp_path, BEHIND_TLS).run("check", "--deploy", "--fail-level", "WARNING")
    assert "no issues (0 silenced)" in done.stdout


@pytest.mark.skipif(
    "DATABASE_URL" not in os.environ, reason="It is slow, so it runs in `make test-postgres`."
)
def test_the_compose_services_work_and_outlast_redis_and_postgresql(tmp_path):
    with services.postgres() as database, services.redis() as broker, ExitStack() as stack:
        env = BEHIND_TLS | {
            "ONDOL_SECRET_KEY": secrets.token_urlsafe(50),
            "ONDOL_LOG_FORMAT": "json",
            "DATABASE_URL": database.url,
            "CELERY_BROKER_URL": broker.url,
        }
        running = {name: as_process(name, tmp_path / name, env) for name in ("web", "worker", "beat")}
        for name, server in running.items():
            stack.enter_context(server)
            eventually(lambda name=name, server=server: is_healthy(name, server))
        web, worker = running["web"], running["worker"]

        assert web.get("/").headers["location"].startswith("https://")
        proxied = {"Host": "ondol.example.com", "X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.1"}
        page = web.get(web.setup_url.removeprefix(BEHIND_TLS["ONDOL_PUBLIC_URL"]), headers=proxied)
        assert "Secure" in page.headers["set-cookie"]

        api = web.client(worker.run("createkey", "--team", "Acme", "--role", "admin").stdout.strip())
        spec = {"model": "openai:gpt-5.6-terra", "messages": [{"role": "user", "content": "Sort {{ post }}"}]}
        api.post("/templates", json={"name": "topics"}).raise_for_status()
        api.post("/templates/topics/versions", json={"spec": spec}).raise_for_status()

        broker.stop()
        api.put("/templates/topics/labels/production", json={"version": 1}).raise_for_status()
        broker.start()
        api.post("/templates/topics/render", json={"variables": {"post": "Hello"}}).raise_for_status()

        database.stop()
        assert api.post("/templates", json={"name": "other"}).status_code == 503
        database.start()
        eventually(lambda: api.post("/templates", json={"name": "other"}).status_code == 201)
        assert web.get("/readyz").status_code == 200
        worker.wait_for_worker()

        assert [server.stop() for server in running.values()] == [0, 0, 0]
        entries = [json.loads(line) for line in worker.output.splitlines() if line.startswith("{")]
        assert any(entry["logger"].startswith("celery") for entry in entries)
