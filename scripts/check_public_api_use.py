"""Checks that the `diptych` binary uses only the facade's public API, so that a Rust program can do all that it does.

The binary may depend on no crate of ours but `diptych`, and may use nothing that is marked `#[doc(hidden)]`. The
compiler decides the second: a copy of the workspace is checked with `#[deprecated]` in place of each `#[doc(hidden)]`,
and every use of a deprecated item in the binary is reported. A re-export cannot be deprecated, so the names that a
hidden `pub use` exports are searched for instead. A hidden trait implementation is not detected.

    python scripts/check_public_api_use.py
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path("crates/cli")
NOTE = "hidden from the public API"
HIDDEN_ITEM = re.compile(r"#\[doc\(hidden\)\](?!\s*(?:#\[.*\]\s*)*(?:pub use\b|impl\b[^{]*\bfor\b))")
HIDDEN_EXPORT = re.compile(r"#\[doc\(hidden\)\]\s*(?:#\[.*\]\s*)*pub use ([^;]*;)")


def inner_dependencies() -> Iterator[str]:
    manifest = tomllib.loads((ROOT / BINARY / "Cargo.toml").read_text())
    for name in manifest["dependencies"]:
        if name.startswith("diptych-"):
            yield f"{BINARY}/Cargo.toml: depends on {name}"


def hidden_exports_used() -> Iterator[str]:
    """The binary can name only what the facade exports, so other crates' hidden re-exports are out of its reach."""
    facade = "".join(path.read_text() for path in (ROOT / "crates/diptych/src").rglob("*.rs"))
    names = {name for paths in HIDDEN_EXPORT.findall(facade) for name in re.findall(r"(\w+)\s*[,;}]", paths)}
    for path in sorted((ROOT / BINARY / "src").rglob("*.rs")):
        for name in sorted(names.intersection(re.findall(r"\w+", path.read_text()))):
            yield f"{path.relative_to(ROOT)}: use of `{name}`: {NOTE}"


def hidden_items_used(copy: Path) -> Iterator[str]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        source, target = ROOT / name, copy / name
        if source.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.suffix == ".rs":
                target.write_text(HIDDEN_ITEM.sub(f'#[deprecated = "{NOTE}"]', source.read_text()))
            else:
                shutil.copy(source, target)

    # The copy shares the compiled dependencies. Cargo keeps the results of a workspace wrapper apart from all others,
    # so the wrapper `env`, which changes nothing, keeps the copy's own crates from replacing the real ones.
    environment = {"CARGO_TARGET_DIR": str(ROOT / "target"), **os.environ, "RUSTC_WORKSPACE_WRAPPER": "env"}
    command = ["cargo", "check", "--quiet", "--package", "diptych-cli", "--message-format", "json"]
    check = subprocess.run(command, cwd=copy, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    for line in check.stdout.splitlines():
        if message := json.loads(line).get("message"):
            places = [f"{span['file_name']}:{span['line_start']}" for span in message["spans"] if span["is_primary"]]
            if message["level"] == "error":
                yield message["rendered"]
            elif NOTE in message["message"]:
                yield from (f"{place}: {message['message']}" for place in places if place.startswith(f"{BINARY}/"))
    if check.returncode != 0:
        yield "the copy of the workspace does not compile"


def main() -> int:
    with tempfile.TemporaryDirectory() as copy:
        faults = [*inner_dependencies(), *hidden_exports_used(), *hidden_items_used(Path(copy))]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
