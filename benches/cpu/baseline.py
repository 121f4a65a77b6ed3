"""Runs two builds of Diptych in turns, on the work of the CPU and training benchmarks.

Exits with 1 if the two builds' outputs on the native engine differ in any bit.
"""

import argparse
import dataclasses
import functools
import gzip
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import workloads
from findings import DIPTYCH, Result
from sides import BASE_MODEL, ROOT, SENTENCE_MODEL, Bench

BASELINE = "baseline"
TRAINING_QUESTIONS = 60


def report(title: str, turns: dict[str, list[float]], note: str = "") -> None:
    result = Result(title, "s", turns, 1)
    ratios, medians = result.ratios(BASELINE), result.medians()
    speed = f"{result.ratio(BASELINE):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"| {title} | {medians[BASELINE]:.3f} | {medians[DIPTYCH]:.3f} | {speed} | {note} |", flush=True)


def alternate(turns: int, timers: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Each side's times. The order flips in every turn, so that going first favours neither."""
    seconds: dict[str, list[float]] = {name: [] for name in timers}
    for turn in range(turns):
        for name in sorted(timers, reverse=turn % 2 == 1):
            seconds[name].append(timers[name]())
    return seconds


def inference(benches: dict[str, Bench], title: str, model: str, precision: str, request: dict[str, object]) -> bool:
    """Times one request on both builds, and says whether their outputs are the same."""
    saved, outputs = benches[DIPTYCH].work / "output", set()
    with ExitStack() as stack:
        sides = {name: stack.enter_context(bench.diptych(model, precision)) for name, bench in benches.items()}
        for side in sides.values():
            side.run(**request, save=saved)
            outputs.add(saved.read_bytes())
        timers = {name: functools.partial(side.seconds, **request) for name, side in sides.items()}
        turns = alternate(benches[DIPTYCH].turns, dict(timers))
        peaks = " and ".join(f"{side.peak_megabytes():.0f}" for side in sides.values())
    report(title, turns, f"{'same bits' if len(outputs) == 1 else 'OUTPUTS DIFFER'}; peak {peaks} MB")
    return len(outputs) == 1


def first_answer(bench: Bench) -> float:
    command = ["answer", "--question", "When does the ferry leave?", "--context", "The ferry leaves at dawn."]
    began = time.perf_counter()
    subprocess.run([bench.binaries / "diptych", *command], check=True, capture_output=True)
    return time.perf_counter() - began


def training_step(bench: Bench, train: Path) -> float:
    """The mean time of a step in the second epoch, which repeats the first one's batches and so compiles nothing."""
    out, batch_size = bench.work / "job", 10
    options = f"--batch-size={batch_size} --epochs=2 --shuffle=false --log-steps=1 --weight-decay=0.01 --overwrite"
    command = ["train", "qa", f"--model={SENTENCE_MODEL}", f"--train={train}", f"--out={out}", *options.split()]
    subprocess.run([bench.binaries / "diptych", *command], check=True, capture_output=True)
    log = [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]
    return float(statistics.mean(batch_size / line["examples_per_second"] for line in log[len(log) // 2 : -1]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/development.md describes")
    parser.add_argument("baseline", type=Path, help="the folder of the other build's binaries")
    parser.add_argument("--binaries", type=Path, default=ROOT / "target/release")
    parser.add_argument("--turns", type=int, default=6)
    parser.add_argument("--training-turns", type=int, default=4)
    parser.add_argument("--work", type=Path, default=ROOT / "target/baseline-comparison")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.data, args.work.resolve(), args.binaries.resolve(), len(os.sched_getaffinity(0)), args.turns)
    benches = {BASELINE: dataclasses.replace(bench, binaries=args.baseline.resolve()), DIPTYCH: bench}

    squad = json.loads(gzip.decompress((bench.data / workloads.SQUAD).read_bytes()))
    paragraphs = [paragraph for article in squad["data"] for paragraph in article["paragraphs"]]
    texts = bench.save("texts.json", [paragraph["context"] for paragraph in paragraphs])
    batches = [workloads.answering(bench), workloads.embedding(bench)]
    rows = [workloads.base_rows(bench, 16, 12, 1), workloads.base_rows(bench, 128, 4, 1)]
    works = [(work, precision) for precision in ["f32", "int8"] for work in batches] + [(row, "f32") for row in rows]

    print("| Work | Baseline, s | This build, s | Speed over the baseline's | |\n|---|---|---|---|---|")
    same = [inference(benches, f"{work.name}, {kind}", work.model, kind, work.request) for work, kind in works]
    same.append(inference(benches, "tokenizing", BASE_MODEL, "f32", {"work": "tokenize", "input": texts, "repeat": 20}))
    starts = {name: functools.partial(first_answer, each) for name, each in benches.items()}
    report("first answer", alternate(args.turns, dict(starts)))

    sample = paragraphs[:: len(paragraphs) // TRAINING_QUESTIONS][:TRAINING_QUESTIONS]
    article = {"title": "", "paragraphs": [paragraph | {"qas": paragraph["qas"][:1]} for paragraph in sample]}
    train = bench.save("train.json", {"data": [article]})
    steps = {name: functools.partial(training_step, each, train) for name, each in benches.items()}
    report("training step", alternate(args.training_turns, dict(steps)))
    return 0 if all(same) else 1


if __name__ == "__main__":
    sys.exit(main())
