"""Fine-tunes classifiers and taggers on public data, and holds their scores to PyTorch's from the same start."""

import argparse
import json
import statistics
import sys
from pathlib import Path

from jobs import Json, Outcome, argument_parser, flags, run, verdict

TINY = "google/bert_uncased_L-2_H-128_A-2"
SST2_TRAIN = "sst2/train.tsv.gz"
SST2 = {"model": TINY, "learning_rate": 3e-4, "batch_size": 64, "epochs": 2}
# The task, its files, its recipe, the score, and what a constant guess gets.
PAIRED: dict[str, tuple[str, str, str, Json, str, float]] = {
    "mrpc": (
        "match",
        "mrpc/msr_paraphrase_train.txt.gz",
        "mrpc/msr_paraphrase_test.txt",
        {"learning_rate": 3e-4, "epochs": 3},
        "accuracy",
        66.5,
    ),
    "stsb": (
        "classify",
        "stsb/stsb-en-train.csv",
        "stsb/stsb-en-dev.csv",
        {"learning_rate": 3e-4, "epochs": 3},
        "spearman",
        0,
    ),
    "wnut17": (
        "tag",
        "wnut17/wnut17train.conll",
        "wnut17/emerging.dev.conll",
        {"learning_rate": 1e-3, "epochs": 4},
        "f1",
        0,
    ),
}
# What PyTorch scored on those jobs, for --without-pytorch.
RECORDED = {"mrpc": 70.03, "stsb": 83.59, "wnut17": 31.17}
CHINESE = {
    "chnsenticorp": ("classify", "chnsenticorp/train.tsv.gz", {}),
    "afqmc": ("match", "afqmc/train.tsv.gz", {}),
    "msra": ("tag", "msra-ner/test.tsv.gz", {"crf": True}),
}


def train(arguments: argparse.Namespace, task: str, name: str, options: Json) -> Outcome:
    shared = {"engine": arguments.engine, "overwrite": True, "save_steps": 0}
    return run([str(arguments.binary), "train", task, *flags(shared | options)], arguments.work / name)


def score(arguments: argparse.Namespace, outcome: Outcome, file: str, name: str) -> float:
    out = outcome.folder.with_name(f"{outcome.folder.name}-predictions")
    files = {"model": outcome.folder / "model", "input": arguments.data / file, "max_seq_length": 128}
    run([str(arguments.binary), "predict", *flags(files)], out)
    return float(json.loads((out / "metrics.json").read_text())[name])


def sst2(arguments: argparse.Namespace) -> bool:
    options = SST2 | {"train": arguments.data / SST2_TRAIN}
    accuracy = score(arguments, train(arguments, "classify", "sst2", options), "sst2/dev.tsv", "accuracy")
    return verdict(accuracy >= 79, f"sst2: accuracy {accuracy:.2f}")


def beside_pytorch(arguments: argparse.Namespace, name: str) -> bool:
    task, training, dev, recipe, metric, guess = PAIRED[name]
    options = {
        "model": TINY,
        "train": arguments.data / training,
        "batch_size": 32,
        "dropout": 0,
        "log_steps": 1,
    } | recipe
    batches = arguments.work / f"{name}.jsonl"
    ours = train(arguments, task, name, options | {"write_batches": batches})
    found = score(arguments, ours, dev, metric)
    if arguments.without_pytorch:
        expected, remark = RECORDED[name], " as recorded"
    else:
        head = train(arguments, task, f"{name}-start", options | {"max_steps": 0}).folder / "model/heads" / task
        script = Path(__file__).with_name("pytorch_task.py")
        theirs = run([sys.executable, *map(str, [script, TINY, head, batches])], arguments.work / f"{name}-pytorch")
        gap = max(abs(a["loss"] - b["loss"]) for a, b in zip(ours.log()[:20], theirs.log(), strict=False))
        expected, remark = score(arguments, theirs, dev, metric), f"; the first 20 losses are within {gap:.0e}"
    finding = f"{name}: {metric} {found:.2f}, PyTorch {expected:.2f}{remark}"
    return verdict(abs(found - expected) <= 1.5 and expected > guess + 3, finding)


def chinese(arguments: argparse.Namespace, name: str) -> bool:
    task, training, own = CHINESE[name]
    options = {"model": "google-bert/bert-base-chinese", "train": arguments.data / training, "num_layers": 2}
    recipe = {"max_seq_length": 64, "batch_size": 16, "max_steps": 80, "learning_rate": 1e-4, "log_steps": 1}
    losses = [line["loss"] for line in train(arguments, task, name, options | recipe | own).log()]
    first, last = statistics.mean(losses[:5]), statistics.mean(losses[-30:])
    return verdict(last < first, f"{name}: the loss goes from {first:.3f} to {last:.3f}")


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/development.md describes")
    parser.add_argument("--only", nargs="+", choices=["sst2", *PAIRED, *CHINESE])
    parser.add_argument("--without-pytorch", action="store_true", help="compare with PyTorch's recorded scores")
    arguments = parser.parse_args()
    passed = [
        beside_pytorch(arguments, name)
        if name in PAIRED
        else chinese(arguments, name)
        if name in CHINESE
        else sst2(arguments)
        for name in arguments.only or ["sst2", *PAIRED, *CHINESE]
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
