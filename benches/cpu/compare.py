"""Answers SQuAD questions with Diptych's native engine and with ONNX Runtime in turns, both in f32.

Exits with 1 if their answers differ, or if Diptych is slower or over its memory budget. It needs Linux.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from reading import Answer, Question, Window, best_answer, sample_questions, windows

MODEL = "distilbert/distilbert-base-cased-distilled-squad"
GRAPHS = ["optimized.onnx", "plain.onnx"]
BATCH_SIZES = [1, 2, 4, 8, 16]
LOGIT_TOLERANCE = 1e-4
HERE = Path(__file__).resolve().parent
# A network namespace of its own keeps the peer from sending telemetry.
ISOLATED_PYTHON: list[str | Path] = ["unshare", "-n" if os.geteuid() == 0 else "-rn", sys.executable]


@dataclass
class Side:
    """A process that has loaded its model, and does all the work again on each request."""

    process: subprocess.Popen[str]

    def run(self, request: object = "") -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        time.sleep(0.2)  # The other side's threads spin for a while after their last work.
        print(request, file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            sys.exit(f"{self.process.args!r} ended with status {self.process.wait()}")
        reply: dict[str, Any] = json.loads(line)
        return reply

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6


@contextmanager
def started(*command: object) -> Iterator[Side]:
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Side(process)


def build_driver() -> Path:
    build = "cargo build --release -p diptych-benches --bin cpu_answer --message-format json-render-diagnostics"
    messages = subprocess.run(build.split(), cwd=HERE, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return Path(next(path for line in messages if (path := json.loads(line).get("executable"))))


def write_inputs(checkpoint: Path, questions: list[Question], work: Path) -> list[list[Window]]:
    """Writes text for Diptych and token ids for ONNX Runtime, and returns each question's windows."""
    tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    cut = [windows(tokenizer, question) for question in questions]
    rows = [window.ids for each in cut for window in each]
    (work / "questions.jsonl").write_text("".join(json.dumps(asdict(question)) + "\n" for question in questions))
    (work / "rows.json").write_text(json.dumps(rows))
    print(f"{len(questions)} questions, {len(rows)} windows, {sum(map(len, rows))} tokens")
    return cut


def onnx_command(work: Path, graph: str, threads: int) -> list[object]:
    return [*ISOLATED_PYTHON, HERE / "onnx_answer.py", work / graph, work / "rows.json", threads]


def best_onnx_setting(work: Path, threads: int, questions: int) -> tuple[str, int]:
    """Tries larger batches of each graph until one is clearly slower than that graph's best."""
    rates: dict[tuple[str, int], float] = {}
    for graph in GRAPHS:
        with started(*onnx_command(work, graph, threads)) as side:
            best = 0.0
            for size in BATCH_SIZES:
                rate = rates[graph, size] = questions / side.run(size)["seconds"]
                print(f"ONNX Runtime, {graph}, batches of {size}: {rate:.1f} questions/s")
                if rate < 0.95 * best:
                    break
                best = max(best, rate)
    return max(rates, key=rates.__getitem__)


def answers_agree(ours: list[Answer], theirs: list[Answer]) -> bool:
    pairs = list(zip(ours, theirs, strict=True))
    same = sum((a.start, a.end) == (b.start, b.end) for a, b in pairs)
    gap = max(abs(x - y) for a, b in pairs for x, y in zip(a.logits, b.logits, strict=True))
    gap /= max(abs(logit) for answer in theirs for logit in answer.logits)
    print(f"same answer: {same} of {len(pairs)}; their logits differ by at most {gap:.1e} of the largest")
    return same == len(pairs) and gap <= LOGIT_TOLERANCE


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("squad", type=Path, help="SQuAD's dev-v1.1.json, gzipped or not")
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--work", type=Path, default=HERE.parents[1] / "target/cpu-comparison", help="keeps the export")
    parser.add_argument("--driver", type=Path, help="a cpu_answer binary to use instead of building one")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    driver = args.driver or build_driver()
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    checkpoint = Path(snapshot_download(MODEL, allow_patterns=files))
    args.work.mkdir(parents=True, exist_ok=True)
    if not all((args.work / graph).exists() for graph in GRAPHS):
        subprocess.run([*ISOLATED_PYTHON, HERE / "export.py", checkpoint, args.work], check=True)
    cut = write_inputs(checkpoint, sample_questions(args.squad, args.questions), args.work)
    graph, size = best_onnx_setting(args.work, args.threads, len(cut))

    diptych_command = [driver, MODEL, args.work / "questions.jsonl", args.threads]
    # The first use converts the checkpoint, which is no part of answering.
    subprocess.run(list(map(str, diptych_command)), stdin=subprocess.DEVNULL, check=True)
    with started(*diptych_command) as diptych, started(*onnx_command(args.work, graph, args.threads)) as onnx:
        # This round also warms both up.
        ours = [Answer(**answer) for answer in diptych.run()["answers"]]
        logits = iter(onnx.run(size)["logits"])
        agree = answers_agree(ours, [best_answer(each, logits) for each in cut])
        rates = [
            (len(cut) / diptych.run()["seconds"], len(cut) / onnx.run(size)["seconds"]) for _ in range(args.rounds)
        ]
        peak, onnx_peak = diptych.peak_megabytes(), onnx.peak_megabytes()

    ratios = [ours / theirs for ours, theirs in rates]
    rate, onnx_rate = map(statistics.median, zip(*rates, strict=True))
    ratio = statistics.median(ratios)
    weights = (checkpoint / "model.safetensors").stat().st_size / 1e6
    budget = 1.5 * weights + 150
    print(f"Diptych:      {rate:.1f} questions/s, peak {peak:.0f} MB (weights {weights:.0f}, budget {budget:.0f})")
    print(f"ONNX Runtime: {onnx_rate:.1f} questions/s, peak {onnx_peak:.0f} MB ({graph}, batches of {size})")
    print(f"median ratio {ratio:.2f}, from {min(ratios):.2f} to {max(ratios):.2f}, on {args.threads} threads")
    return 0 if agree and ratio >= 1 and peak < budget else 1


if __name__ == "__main__":
    sys.exit(main())
