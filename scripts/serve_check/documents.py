"""A small folder of documents and its index. It needs only the standard library."""

import json
import subprocess
from pathlib import Path

# Markup that would run if the page took it for its own. A file's name cannot have a slash.
SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(1)>"
SCRIPT_FILE = "<script>alert(1)<img src=x onerror=alert(1)>.txt"

RECORDS = [
    {"id": SCRIPT, "title": SCRIPT, "text": "The harbour froze.", "year": 1891},
    {"id": "b", "title": "Dawn", "text": "At dawn the snow fell.", "year": 1900},
]
FILES = {
    "ferry.md": "# The ferry\r\n\r\nThe ferry left *oslo* at dawn.\r\nIt is old.\r\n# Fox\r\nThe fox is in town.\r\n",
    "snow.html": f"<h1>{SCRIPT.replace('<', '&lt;')}</h1>\n<p>Snow fell on the <b>old</b> harbour &amp; the ferry.</p>",
    "town.txt": f"😀 𠮷北京 is a town.\n\nThe fox is in town. {'W' * 120}\n",
    SCRIPT_FILE: f"The harbour hides {SCRIPT} in it.\n",
    "notes.jsonl": "".join(f"{json.dumps(record)}\n" for record in RECORDS),
}


def make_index(binary: Path, folder: Path, *flags: object) -> Path:
    """Writes the documents to `folder / "docs"`, and returns their index."""
    (folder / "docs").mkdir(parents=True)
    for name, text in FILES.items():
        (folder / "docs" / name).write_bytes(text.encode())
    return update_index(binary, folder, *flags)


def update_index(binary: Path, folder: Path, *flags: object) -> Path:
    command = [binary, "index", "docs", "--out", "index", "--quiet", *flags]
    subprocess.run([str(word) for word in command], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return folder / "index"
