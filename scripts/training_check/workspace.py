"""A folder with small data files, in which the binary runs."""

import itertools
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE = 1e-4
REPOSITORY = Path(__file__).resolve().parents[2]
FAMILIES = REPOSITORY / "fixtures/families"
QUESTIONS = REPOSITORY / "artifacts/job-v1/train.jsonl"

Record = dict[str, Any]

THINGS = ["ferry", "quick brown fox", "lazy dog", "cold soup", "river"]
PLACES = ["oslo", "the quiet old town"]
SCENES = list(itertools.product(THINGS, PLACES))
CLASSES = ["far", "near", "rare"]
TOPICS = ["animal", "city", "water"]
TAGS = ["B-LOC", "I-LOC", "O"]

# No text occurs twice in a file, so one batch without duplicates holds all of it.
PAIRS: list[Record] = [{"anchor": f"where is the {a} of {b}?", "positive": f"a {a} was in {b}"} for a, b in SCENES]
TRIPLETS = [pair | {"negative": f"{b} has a {a}"} for pair, (a, b) in zip(PAIRS, SCENES[::-1], strict=True)]
SCORED = [pair | {"score": index % 4 / 4} for index, pair in enumerate(PAIRS)]
TEXTS: list[Record] = [{"text": pair["positive"]} for pair in PAIRS]
LABELLED = [text | {"label": CLASSES[2 if index == 0 else index % 3 // 2]} for index, text in enumerate(TEXTS)]
LISTED = [
    {"text": f"a {a} in {b}", "labels": list(itertools.compress(TOPICS, [" " in a, b == "oslo", "r" in a]))}
    for a, b in SCENES
]
TAGGED: list[Record] = [
    {"tokens": ["ferrys", "in", *b.split()], "tags": ["O", "O", "B-LOC"] + ["I-LOC"] * b.count(" ")} for _, b in SCENES
]


class Workspace:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder, self.count = binary, folder, itertools.count()
        self.largest_gap = 0.0

    def path(self, suffix: str = "") -> Path:
        """A name that is not yet taken."""
        return self.folder / f"{next(self.count)}{suffix}"

    def attempt(self, *words: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.binary, *map(str, words)], capture_output=True, check=False, encoding="utf-8")

    def run(self, *words: object) -> list[Any]:
        """The JSON lines that a command prints."""
        done = self.attempt(*words)
        assert done.returncode == 0, f"{words} failed:\n{done.stderr}"
        return [json.loads(line) for line in done.stdout.splitlines()]

    def refuses(self, phrase: str, *words: object) -> None:
        done = self.attempt(*words)
        assert done.returncode == 1 and phrase in done.stderr, f"{words} gave {done.returncode}:\n{done.stderr}"

    def file(self, records: list[Record]) -> Path:
        path = self.path(".jsonl")
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    def train(self, task: str, model: Path, data: Path | list[Record], *flags: object) -> Path:
        """The job's folder."""
        out, file = self.path(), data if isinstance(data, Path) else self.file(data)
        self.run("train", task, "--model", model, "--train", file, "--out", out, *flags)
        return out

    def trained(self, task: str, model: Path, data: Path | list[Record], *flags: object) -> Path:
        """A model whose weights have moved far from their start."""
        return self.train(task, model, data, "--max-steps=4", "--learning-rate=1e-2", "--seed=7", *flags) / "model"

    def export(self, model: Path, target: str = "hf") -> Path:
        out = self.path()
        self.run("export", model, "--format", target, "--out", out)
        return out

    def expect_close(self, what: str, found: ArrayLike, expected: ArrayLike) -> None:
        assert np.shape(found) == np.shape(expected), what
        gap = float(np.abs(np.asarray(found) - np.asarray(expected)).max())
        assert gap <= TOLERANCE, f"{what} differs by {gap}"
        self.largest_gap = max(self.largest_gap, gap)


def column(records: list[Record], name: str) -> list[Any]:
    return [record[name] for record in records]
