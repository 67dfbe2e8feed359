"""Other products, each in a virtual environment of its own under .peers/, with telemetry off."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import HERE

OFFLINE = {
    "DO_NOT_TRACK": "1",
    "LANGFUSE_TRACING_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def installed(name: str, *requirements: str) -> Path:
    """The environment's `bin` folder."""
    folder = HERE.parent / ".peers" / name
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    uv = Path(sys.executable).with_name("uv")
    options = ["--quiet", "--compile-bytecode", "--python", folder / "bin/python"]
    subprocess.run([uv, "pip", "install", *options, *requirements], check=True)
    return folder / "bin"
