"""MLflow's prompt registry, holding the same prompt. It only fetches: the caller must render."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from benchmarks import peers, workload
from benchmarks.harness import Server, running
from tests.support.programs import free_port

_API = "/api/2.0/mlflow"
FETCH = f"{_API}/registered-models/alias?name=big&alias=production"


@cache
def program() -> str:
    return str(peers.installed("mlflow", "mlflow==3.19.0") / "mlflow")


@contextmanager
def mlflow_server(folder: str) -> Iterator[Server]:
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///{folder}/mlflow.db"
    with running([program(), "server", *options.split()], port, peers.OFFLINE) as server:
        yield server


def register_prompt(server: Server) -> None:
    """A prompt is a tagged version of a registered model."""
    is_prompt = {"key": "mlflow.prompt.is_prompt", "value": "true"}
    text = {"key": "mlflow.prompt.text", "value": workload.INSTRUCTION + workload.TAIL}
    server.call("POST", f"{_API}/registered-models/create", {"name": "big", "tags": [is_prompt]})
    version = {"name": "big", "source": "dummy-source", "tags": [is_prompt, text]}
    server.call("POST", f"{_API}/model-versions/create", version)
    alias = {"name": "big", "alias": "production", "version": "1"}
    server.call("POST", f"{_API}/registered-models/alias", alias)
    assert text in server.call("GET", FETCH)["model_version"]["tags"]
