"""The processes that take turns, and what a comparison leaves."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from huggingface_hub import snapshot_download

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# A network namespace of its own keeps a peer from sending telemetry.
ISOLATED = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
DIPTYCH = "Diptych"
QA_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BASE_MODEL = "google-bert/bert-base-uncased"
MPNET = "sentence-transformers/all-mpnet-base-v2"
MODERNBERT = "answerdotai/ModernBERT-base"
GRANITE = "ibm-granite/granite-embedding-small-english-r2"
ALBERT = "albert/albert-base-v2"


class Side:
    """A process that loads a model once, and answers each JSON request with a JSON line."""

    def __init__(self, command: Sequence[object], threads: int) -> None:
        environment = os.environ | {
            "RAYON_NUM_THREADS": str(threads),
            "TF_CPP_MIN_LOG_LEVEL": "3",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "PYTHONWARNINGS": "ignore",
        }
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe, text=True, env=environment)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def run(self, **request: object) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        time.sleep(0.1)  # The last side's threads spin for a while after their work.
        print(json.dumps(request, default=str), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            sys.exit(f"{self.process.args!r} ended with status {self.process.wait()}")
        reply: dict[str, Any] = json.loads(line)
        return reply

    def seconds(self, **request: object) -> float:
        return float(self.run(**request)["seconds"])

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6


@dataclass
class Bench:
    """The settings of a run."""

    data: Path
    work: Path
    binaries: Path
    threads: int
    turns: int

    def diptych(self, model: str, precision: str = "f32", threads: int | None = None) -> Side:
        threads = threads or self.threads
        return Side([self.binaries / "cpu-side", model, precision, threads], threads)

    def save(self, name: str, value: object) -> Path:
        (self.work / name).write_text(json.dumps(value))
        return self.work / name

    def take_turns(self, sides: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
        """Each side's measurements. Sides alternate, so that a machine whose speed drifts favours none."""
        turns = [{name: measure() for name, measure in sides.items()} for _ in range(self.turns)]
        return {name: [turn[name] for turn in turns] for name in sides}


@dataclass
class Result:
    """One row of the table."""

    title: str
    unit: str
    """Units of time are the ones where less is better."""
    turns: dict[str, list[float]]
    target: float
    rival: str | None = None
    """The side that the target is against, if it is not the fastest peer."""
    notes: dict[str, str] = field(default_factory=dict)

    def medians(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.turns.items()}

    def ratios(self, peer: str) -> list[float]:
        """Diptych's speed over the peer's, in each turn."""
        pairs = zip(self.turns[DIPTYCH], self.turns[peer], strict=True)
        return [theirs / ours if self.unit in ("ms", "s") else ours / theirs for ours, theirs in pairs]

    def best_peer(self) -> str:
        peers = (name for name in self.turns if name != DIPTYCH)
        return self.rival or min(peers, key=lambda name: statistics.median(self.ratios(name)))


@dataclass
class Check:
    """Something that must hold, apart from speed beside a peer."""

    title: str
    found: str
    passed: bool


Findings = list[Result | Check]


def checkpoint(model: str) -> Path:
    return Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors", "vocab.txt"]))
