"""Runs the jobs of the `gpu-check` binary."""

import json
import subprocess
from pathlib import Path
from typing import Any

Report = dict[str, Any]


class Job:
    """A running job. It answers in lines of JSON, and its log is shown only if it fails."""

    def __init__(self, command: list[str], folder: Path, name: str, precision: str = "f32", *options: str) -> None:
        self.name = "".join([f"{name}-{precision}", *options])
        self.log = folder / f"{self.name}.log"
        arguments = [*command, name, "--work", str(folder), "--precision", precision, *options]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )

    def request(self) -> Report:
        """Asks the speed job for one more pass."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write("\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        return dict(json.loads(line)) if line else self.finish()

    def finish(self) -> Report:
        """Waits for the job's last report."""
        output, _ = self.process.communicate()
        if self.process.returncode != 0:
            raise SystemExit(
                f"the job {self.name} ended with status {self.process.returncode}:\n{self.log.read_text()}"
            )
        return dict(json.loads(output))
