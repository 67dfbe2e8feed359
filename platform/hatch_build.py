"""Bundles the front end into the wheel, so that an installed server needs no Node."""

import shutil
import subprocess
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class FrontEndHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # The Makefile builds a checkout's assets.
            return
        if not shutil.which("npm"):
            raise SystemExit("Building Ondol's wheel needs Node 20 or later, and npm is not on the PATH.")
        shutil.rmtree(f"{self.root}/frontend/static/dist", ignore_errors=True)
        subprocess.run(["npm", "ci", "--include=dev"], cwd=self.root, check=True)
        subprocess.run(["npm", "run", "build"], cwd=self.root, check=True)
