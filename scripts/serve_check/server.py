"""Runs `diptych serve` on a free port of the loopback interface. It needs only the standard library."""

import json
import os
import select
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any

# Compiled engines warm up before the server is ready.
SECONDS_TO_START = 600
SECONDS_TO_STOP = 60
SECONDS_TO_REPLY = 120

# A proxy in the environment must not get the requests.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    body: bytes

    def json(self) -> Any:  # noqa: ANN401
        return json.loads(self.body)


@dataclass(frozen=True)
class Server:
    url: str
    models: list[str]
    key: str | None
    pid: int
    log_file: Path

    def log(self) -> str:
        """What the server has written to standard error so far."""
        return self.log_file.read_text("utf-8")

    def request(self, path: str, body: object = None, headers: Mapping[str, str] | None = None) -> Reply:
        """Posts the body as JSON, or as it is if it is bytes. Without a body, it gets the path."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        usual = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})
        request = urllib.request.Request(self.url + path, data, {**usual, **(headers or {})})
        try:
            with DIRECT.open(request, timeout=SECONDS_TO_REPLY) as reply:
                return Reply(reply.status, reply.headers, reply.read())
        except urllib.error.HTTPError as reply:
            with reply:
                return Reply(reply.code, reply.headers, reply.read())

    def json(self, path: str, body: object = None) -> Any:  # noqa: ANN401
        """The reply to a request that must succeed."""
        reply = self.request(path, body)
        assert reply.status == 200, f"{path} gave {reply.status}: {reply.body.decode()}"
        return reply.json()


@contextmanager
def serve(binary: Path | str, *flags: object, key: str | None = None) -> Iterator[Server]:
    """Starts the server and waits until it is ready. On leaving, it must stop cleanly, and must not have panicked."""
    command = [str(word) for word in [binary, "serve", "--port", 0, *flags, *(["--api-key", key] if key else [])]]
    environment = {name: value for name, value in os.environ.items() if name != "DIPTYCH_API_KEY"}
    with tempfile.NamedTemporaryFile(suffix=".log") as file:
        log_file = Path(file.name)
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=file, env=environment) as process:
            try:
                ready = ready_line(process)
                yield Server(ready["url"], ready["models"], key, process.pid, log_file)
            except BaseException:
                print(
                    "The server's log ends with:", *log_file.read_text().splitlines()[-10:], sep="\n", file=sys.stderr
                )
                raise
            finally:
                stop(process)
        log = log_file.read_text("utf-8")
    assert "panicked" not in log, f"the server panicked: {log[log.index('panicked') :][:2000]}"
    assert process.returncode == 0, f"the server exited with {process.returncode}:\n{log[-2000:]}"


def ready_line(process: subprocess.Popen[bytes]) -> dict[str, Any]:
    assert process.stdout
    assert select.select([process.stdout], [], [], SECONDS_TO_START)[0], "the server did not become ready"
    line = process.stdout.readline()
    assert line, f"the server exited with {process.wait()} before it was ready"
    ready: dict[str, Any] = json.loads(line)
    return ready


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        process.kill()
