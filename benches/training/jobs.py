"""Runs `diptych train qa`, and PyTorch from the same start on the same batches, each in a process of its own."""

import argparse
import gzip
import json
import os
import random
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--binary", type=Path, default=Path("target/release/diptych"))
    parser.add_argument("--engine", choices=["native", "tensorflow", "pjrt"], default="native")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the jobs' files")
    return parser


def read_questions(source: Path) -> tuple[Json, list[Json]]:
    """A SQuAD-style file, and a paragraph for each of its questions."""
    with (gzip.open if source.suffix == ".gz" else open)(source, "rb") as file:
        document = json.load(file)
    paragraphs = (paragraph for article in document["data"] for paragraph in article["paragraphs"])
    return document, [paragraph | {"qas": [question]} for paragraph in paragraphs for question in paragraph["qas"]]


def choose_questions(source: Path, count: int, out: Path, shortest: bool = False) -> Path:
    """Saves `count` questions of a SQuAD-style file: a seeded sample, or those with the shortest passages."""
    document, singles = read_questions(source)
    if len(singles) < count:
        raise SystemExit(f"{source} has only {len(singles)} questions")
    if shortest:
        chosen = sorted(singles, key=lambda paragraph: len(paragraph["context"]))[:count]
    else:
        chosen = random.Random(0).sample(singles, count)
    return write_questions(document, chosen, out)


def write_questions(document: Json, paragraphs: list[Json], out: Path) -> Path:
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(document | {"data": [{"title": "", "paragraphs": paragraphs}]}))
    return out


def flags(options: Json) -> list[str]:
    """Options as a command line. One that is True takes no value, and one that is None is left out."""
    given = {f"--{name.replace('_', '-')}": value for name, value in options.items() if value is not None}
    return [flag if value is True else f"{flag}={value}" for flag, value in given.items()]


@dataclass(frozen=True)
class Outcome:
    """A finished job."""

    command: list[str]
    folder: Path
    started: float
    """Seconds since 1970, like the `time` of a line of the log."""
    seconds: float
    peak_megabytes: float

    def log(self) -> list[Json]:
        return [json.loads(line) for line in (self.folder / "log.jsonl").read_text().splitlines()]


def run(command: list[str], out: Path) -> Outcome:
    """A child's peak memory starts at its parent's, so this module imports nothing large."""
    out.parent.mkdir(parents=True, exist_ok=True)
    messages = out.with_suffix(".txt")
    command = [*command, f"--out={out}"]
    with messages.open("w") as file:
        started = time.time()
        process = subprocess.Popen(command, stdout=file, stderr=file)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.time() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed:\n{messages.read_text()}")
    return Outcome(command, out, started, seconds, usage.ru_maxrss / 1024)


@dataclass(frozen=True)
class Experiment:
    """A model, a training file and options, under the names that `diptych train qa` gives them."""

    arguments: argparse.Namespace
    folder: Path
    options: Json

    def diptych(self, name: str = "diptych", **changes: object) -> Outcome:
        """Trains. The job's batches are kept for PyTorch."""
        own = {"engine": self.arguments.engine, "write_batches": self.folder / f"{name}.jsonl", "overwrite": True}
        if "precision" in self.arguments:
            own["precision"] = self.arguments.precision
        command = [str(self.arguments.binary), "train", "qa", *flags(self.options | own | changes)]
        return run(command, self.folder / name)

    def pytorch(self, like: str = "diptych") -> Outcome:
        """Repeats the job called `like` in PyTorch."""
        start = self.diptych("start", max_steps=0).folder
        shared = {name: self.options.get(name) for name in ["model", "num_layers", "dropout", "weight_decay"]}
        files = {"head": start / "model/heads/qa/weights.safetensors", "batches": self.folder / f"{like}.jsonl"}
        script = Path(__file__).with_name("pytorch_job.py")
        return run([sys.executable, str(script), *flags(shared | files)], self.folder / "pytorch")

    def score(self, outcome: Outcome, questions: Path) -> Json:
        """The metrics of a job's model. Both sides' models go through the same decoder."""
        windows = {name: self.options.get(name) for name in ["max_seq_length", "doc_overlap", "max_answer_length"]}
        files = {"model": outcome.folder / "model", "input": questions}
        out = outcome.folder.with_name(f"{outcome.folder.name}-predictions")
        run([str(self.arguments.binary), "predict", *flags(windows | files)], out)
        return dict(json.loads((out / "metrics.json").read_text()))


def verdict(passed: bool, finding: str) -> bool:
    print(f"{'pass' if passed else 'FAIL'}  {finding}", flush=True)
    return passed
