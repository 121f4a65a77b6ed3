"""A server's process on loopback, and what it uses of the processor and of memory."""

import json
import os
import re
import select
import subprocess
import sys
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from sides import ISOLATED, checkpoint, short_name

LOOPBACK = "127.0.0.1"
START_SECONDS = 300
# This variable is set in the network namespace.
INSIDE = "DIPTYCH_BENCH_ISOLATED"
# A proxy from the environment could not reach the namespace.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def is_isolated() -> bool:
    return INSIDE in os.environ


def restart_isolated() -> None:
    """Starts this program again in a network namespace that has only loopback, so that nothing can be sent out."""
    command = [*ISOLATED, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
    os.execvpe(command[0], command, os.environ | {INSIDE: "1", "HF_HUB_OFFLINE": "1"})


def imported(binary: Path, model: str, work: Path) -> Path:
    """A published model in Diptych's format."""
    out = work / "diptych" / short_name(model)
    if not out.exists():
        subprocess.run([binary, "--quiet", "import", checkpoint(model), "--out", out], check=True, stdout=sys.stderr)
    return out


def version_of(binary: Path) -> str:
    return subprocess.run([binary, "--version"], check=True, capture_output=True, text=True).stdout.strip()


def process_tree(folder: Path) -> Iterator[Path]:
    """The folders in /proc of a process and of its descendants."""
    yield folder
    for thread in folder.glob("task/*"):
        try:
            children = (thread / "children").read_text().split()
        except (FileNotFoundError, ProcessLookupError):  # The thread has just ended.
            continue
        for child in children:
            yield from process_tree(folder.with_name(child))


class Server:
    """A process that listens on `port`, with its standard error in `log`."""

    def __init__(
        self, command: Sequence[object], log: Path, variables: dict[str, str] | None = None, port: int = 0
    ) -> None:
        """Without a port, it waits for the line in which `diptych serve` gives its URL."""
        self.log, environment = log, os.environ | (variables or {})
        with log.open("w") as file:
            output = file if port else subprocess.PIPE
            self.process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=file, env=environment)
        self.port = port or self.announced_port()

    def announced_port(self) -> int:
        assert self.process.stdout
        if select.select([self.process.stdout], [], [], START_SECONDS)[0] and (line := self.process.stdout.readline()):
            return int(json.loads(line)["url"].rpartition(":")[2])
        raise self.failure("did not start")

    def failure(self, what: str) -> SystemExit:
        self.__exit__()
        return SystemExit(f"{self.process.args!r} {what}:\n{self.log.read_text(errors='replace')[-3000:]}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def fetch(self, path: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        url = f"http://{LOOPBACK}:{self.port}{path}"
        with OPENER.open(urllib.request.Request(url, data, {"Content-Type": "application/json"}), timeout=60) as reply:
            return bytes(reply.read())

    def tree(self) -> list[Path]:
        return list(process_tree(Path(f"/proc/{self.process.pid}")))

    def processor_seconds(self) -> float:
        """The time in user mode and in the kernel, of all threads."""
        fields = ((folder / "stat").read_text().rpartition(") ")[2].split() for folder in self.tree())
        return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field: str) -> float:
        statuses = "".join((folder / "status").read_text() for folder in self.tree())
        return sum(map(int, re.findall(rf"{field}:\s*(\d+) kB", statuses))) * 1024 / 1e6

    def resident_megabytes(self) -> float:
        return self.megabytes("VmRSS")

    def peak_megabytes(self) -> float:
        return self.megabytes("VmHWM")

    def forget_peak(self) -> None:
        for folder in self.tree():
            (folder / "clear_refs").write_text("5")

    def open_files(self) -> int:
        return sum(len(os.listdir(folder / "fd")) for folder in self.tree())
