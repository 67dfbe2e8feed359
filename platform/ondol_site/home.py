"""The data folder and the secret that is generated in it."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path


def default_home() -> Path:
    """A checkout keeps its data to itself; an installed server uses the user's home folder."""
    checkout = Path(__file__).resolve().parents[2]
    return (checkout if (checkout / "manage.py").exists() else Path.home()) / ".ondol"


def read_or_create_secret(path: Path) -> str:
    if not path.exists():
        # Linking publishes a whole file, and only the first of several starting processes succeeds.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()
