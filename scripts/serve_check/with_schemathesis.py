"""Has schemathesis make up requests from `/openapi.json`, and hold the replies to that document."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from product import Workspace
from server import Server

REQUIREMENTS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
]


def conformance(server: Server, workspace: Workspace, examples: int, seed: int) -> None:
    folder = workspace.scratch()
    options = {
        "url": server.url,
        "header": f"Authorization: Bearer {server.key}",
        "checks": ",".join(REQUIREMENTS),
        "phases": "examples,coverage,fuzzing",
        "max-examples": examples,
        "seed": seed,
        "generation-database": "none",
        "max-redirects": 0,
        # They judge the speed and the yield of its own generators. The counts below judge what it reached.
        "suppress-health-check": "all",
        "warnings": "off",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--no-color"]
    command += [f"--{name}={value}" for name, value in options.items()]
    environment = os.environ | {"SCHEMATHESIS_HOOKS": "steering", "PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert (folder / "replies.jsonl").exists(), done.stdout + done.stderr

    paths = server.json("/openapi.json")["paths"]
    routes = [f"{method.upper()} {path}" for path, item in paths.items() for method in item]
    statuses = {route: Counter[int]() for route in routes}
    for route, status in map(json.loads, (folder / "replies.jsonl").read_text().splitlines()):
        statuses.setdefault(route, Counter())[status] += 1
    for route, counts in statuses.items():
        print(f"  {route:<52} {counts[200]:>5} of {counts.total():>5} requests got 200")
    print(f"  All replies, by status: {dict(sorted(sum(statuses.values(), Counter()).items()))}")

    assert done.returncode == 0, done.stdout + done.stderr
    unreached = [route for route, counts in statuses.items() if not counts[200]]
    assert not unreached, f"no request succeeded on {unreached}"
    # On TEI's routes a model's failure is a 424, which only the log tells from a request to the wrong model.
    assert "error=backend" not in server.log(), "a model failed"


CHECKS = [conformance]
