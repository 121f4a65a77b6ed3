"""Runs a released binary as the tests run today's: in a scratch folder with a copy of `artifacts/`, and offline."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

ARTIFACTS = Path(__file__).parent.parent / "artifacts"


class Sandbox:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = binary.resolve(), folder
        shutil.copytree(ARTIFACTS, folder / "artifacts")
        self.environment = {
            "DIPTYCH_CACHE": str(folder / "cache"),
            "PATH": str(folder / "bin"),
            "HOME": str(folder / "home"),
            "HF_HUB_OFFLINE": "1",
            # The help then has one line for each option.
            "COLUMNS": "1000",
            **{name: os.environ[name] for name in ["TENSORFLOW_DIR"] if name in os.environ},
        }

    def run(self, command: str) -> subprocess.CompletedProcess[str]:
        arguments = [str(self.binary), *shlex.split(command)]
        return subprocess.run(
            arguments,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
