"""The processes that take turns, and the settings of a run."""

import json
import os
import re
import select
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from huggingface_hub import snapshot_download

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# A network namespace of its own keeps a peer from sending telemetry.
ISOLATED = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
# No request takes this long unless a side has hung.
MOST_SECONDS = 600
QA_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
SQUAD2_MODEL = "deepset/roberta-base-squad2"
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BASE_MODEL = "google-bert/bert-base-uncased"
MPNET = "sentence-transformers/all-mpnet-base-v2"
MODERNBERT = "answerdotai/ModernBERT-base"
GRANITE = "ibm-granite/granite-embedding-small-english-r2"
ALBERT = "albert/albert-base-v2"
XLM_R = "FacebookAI/xlm-roberta-base"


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
        try:
            self.process.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.communicate()

    def run(self, **request: object) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        time.sleep(0.1)  # The last side's threads spin for a while after their work.
        print(json.dumps(request, default=str), file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], MOST_SECONDS)[0]:
            sys.exit(f"{self.process.args!r} gave no reply in {MOST_SECONDS} seconds")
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
    scored_questions: int = 1000
    """How many questions measure the loss that stands beside a speed."""
    without: Sequence[str] = ()
    """The peers that are left out."""
    only_prepares: bool = False
    """Whether to stop before the turns, once the peers' models, fastest settings and outputs are kept."""
    accuracy_questions: int = 2000
    accuracy_models: Sequence[str] = ()
    accuracy_precisions: Sequence[str] = ()

    def diptych(self, model: str, precision: str = "f32", threads: int | None = None) -> Side:
        threads = threads or self.threads
        return Side([self.binaries / "cpu-side", model, precision, threads], threads)

    def save(self, name: str, value: object) -> Path:
        (self.work / name).write_text(json.dumps(value))
        return self.work / name

    def kept(self, *names: str) -> Path:
        """A file in the work folder, whose own folder exists."""
        file = self.work.joinpath(*names)
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def take_turns(self, sides: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
        """Each side's measurements. Sides alternate, so that a machine whose speed drifts favours none."""
        turns = [{name: measure() for name, measure in sides.items()} for _ in range(self.turns)]
        return {name: [turn[name] for turn in turns] for name in sides}


def short_name(model: str) -> str:
    return model.split("/")[1]


def checkpoint(model: str) -> Path:
    return Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors", "vocab.txt"]))
