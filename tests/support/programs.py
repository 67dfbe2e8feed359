"""Programs that some tests need and a fresh machine may lack."""

import os
import shutil
from pathlib import Path

import pytest


def program(*names):
    """The path of the first that is installed. With none the test is skipped, or in CI fails."""
    # Debian keeps PostgreSQL's programs off the PATH.
    folders = [*os.get_exec_path(), *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    for name in names:
        if path := shutil.which(name, path=os.pathsep.join(folders)):
            return path
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"This test needs {names[0]}, which is not installed.")
