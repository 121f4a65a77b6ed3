"""Runs `diptych` commands in order, and prints a JSON line for each with what it printed and the files that it wrote.

Standard input has one command on each line, without the program's name. Training needs $TENSORFLOW_DIR.
"""

import argparse
import json
import re
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from sandbox import Sandbox

# The layout of these folders is not promised. A job only has to resume from them.
PRIVATE = re.compile(r"^cache/|/(checkpoints|best|tensorboard)/|\.lock$")
# These hold digests, so only their presence is recorded.
UNREAD = {"manifest.json", "identity.json", "tokenizer.json", "diptych.json"}


def documents(text: str) -> list[Any]:
    """The values in a JSON document or in JSON Lines."""
    try:
        return [json.loads(text)]
    except json.JSONDecodeError:
        return [json.loads(line) for line in text.splitlines()]


def content(file: Path) -> dict[str, Any]:
    if file.suffix in (".json", ".jsonl") and file.name not in UNREAD:
        return {"json": documents(file.read_text())}
    if file.suffix == ".toml":
        job = tomllib.loads(file.read_text())
        sections = {"": job, **{f"[tasks.{name}]": keys for name, keys in job.pop("tasks", {}).items()}}
        return {"keys": {section + key: True for section, keys in sections.items() for key in keys}}
    if file.suffix == ".tfrecord":
        return {"hex": file.read_bytes().hex()}
    if file.suffix == ".safetensors" and file.name != "weights.safetensors":
        data = file.read_bytes()
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        tensors = {name: entry for name, entry in header.items() if name != "__metadata__"}
        return {
            "tensors": {name: {"dtype": entry["dtype"], "shape": entry["shape"]} for name, entry in tensors.items()}
        }
    return {}


def modification_times(folder: Path) -> dict[str, int]:
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_mtime_ns for file in files}


def record(sandbox: Sandbox, command: str) -> dict[str, Any]:
    before, run = modification_times(sandbox.folder), sandbox.run(command)
    if run.returncode != 0:
        raise SystemExit(f"diptych {command}\n{run.stderr}")
    written = [name for name, time in modification_times(sandbox.folder).items() if before.get(name) != time]
    return {
        "command": command,
        # Text for people may be reworded.
        "stdout": {"json": documents(run.stdout)} if run.stdout.startswith(("{", "[")) else {},
        "files": {name: content(sandbox.folder / name) for name in written if not PRIVATE.search(name)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the release's `diptych`")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(arguments.binary, Path(folder))
        for command in sys.stdin.read().splitlines():
            print(json.dumps(record(sandbox, command), ensure_ascii=False, separators=(",", ":")))


if __name__ == "__main__":
    main()
