"""Fine-tunes on SQuAD or CMRC 2018, and holds the scores to PyTorch's or to a floor."""

import argparse
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from jobs import Experiment, Json, Outcome, argument_parser, choose_questions, verdict

COMMON = {"epochs": 1, "doc_overlap": 32, "log_steps": 1, "dropout": 0}
TINY = COMMON | {
    "model": "google/bert_uncased_L-2_H-128_A-2",
    "learning_rate": 3e-4,
    "batch_size": 32,
    "max_seq_length": 256,
}
CHINESE = COMMON | {
    "model": "google-bert/bert-base-chinese",
    "num_layers": 2,
    "learning_rate": 2e-4,
    "batch_size": 8,
    "max_seq_length": 384,
    # PyTorch's recorded score has this limit. Left alone, a job raises it to cover its training answers.
    "max_answer_length": 30,
}
DISTILBERT = {
    "model": "distilbert/distilbert-base-uncased",
    "epochs": 1,
    "learning_rate": 5e-5,
    "batch_size": 12,
    "weight_decay": 0.01,
    "max_seq_length": 384,
}
GRANITE = {
    "model": "ibm-granite/granite-embedding-small-english-r2",
    "epochs": 1,
    "learning_rate": 1e-4,
    "batch_size": 16,
    "weight_decay": 0.01,
    "max_seq_length": 384,
}
# What PyTorch scored, for --without-pytorch.
RECORDED_F1 = {"squad": 32.11, "cmrc": 13.31}


def f1_of(experiment: Experiment, side: str, outcome: Outcome, dev: Path) -> float:
    metrics = experiment.score(outcome, dev)
    scores = f"EM {metrics['exact_match']:.2f}, F1 {metrics['f1']:.2f} on {metrics['total']} questions"
    print(f"{side}: {outcome.log()[-1]['step']} steps, {metrics['metric']} {scores}", flush=True)
    return float(metrics["f1"])


def both_f1s(experiment: Experiment, dev: Path) -> tuple[float, float]:
    ours = experiment.diptych()
    our_f1 = f1_of(experiment, "Diptych", ours, dev)
    if experiment.arguments.without_pytorch:
        recorded = RECORDED_F1[experiment.arguments.check]
        print(f"PyTorch: F1 {recorded:.2f} as recorded")
        return our_f1, recorded
    theirs = experiment.pytorch()
    gaps = [abs(a["loss"] - b["loss"]) for a, b in zip(ours.log(), theirs.log(), strict=True)]
    print(f"largest gap in the loss: {max(gaps[:50]):.1e} in the first 50 steps, {max(gaps):.1e} in all")
    return our_f1, f1_of(experiment, "PyTorch", theirs, dev)


def squad(arguments: argparse.Namespace, folder: Path) -> Iterator[bool]:
    dev = choose_questions(arguments.dev, 2000, folder / "dev.json")
    ours, theirs = both_f1s(Experiment(arguments, folder, TINY | {"train": arguments.train}), dev)
    yield verdict(abs(ours - theirs) <= 1, "within 1 F1 of PyTorch")
    yield verdict(min(ours, theirs) > 22, "both above 22 F1")


def squad_with_dropout(arguments: argparse.Namespace, folder: Path) -> Iterator[bool]:
    dev = choose_questions(arguments.dev, 2000, folder / "dev.json")
    experiment = Experiment(arguments, folder, TINY | {"train": arguments.train, "dropout": 0.1})
    yield verdict(f1_of(experiment, "Diptych", experiment.diptych(), dev) >= 24, "at least 24 F1")


def timed_squad_f1(arguments: argparse.Namespace, folder: Path, options: Json) -> float:
    dev = choose_questions(arguments.dev, 2000, folder / "dev.json")
    experiment = Experiment(arguments, folder, options | {"train": arguments.train})
    outcome = experiment.diptych(write_batches=None)
    print(shlex.join(outcome.command))
    print(f"The job took {outcome.seconds / 60:.1f} minutes and {outcome.peak_megabytes:.0f} MiB", flush=True)
    return f1_of(experiment, "Diptych", outcome, dev)


def squad_distilbert(arguments: argparse.Namespace, folder: Path) -> Iterator[bool]:
    yield verdict(timed_squad_f1(arguments, folder, DISTILBERT) >= 60, "at least 60 F1")


def squad_granite(arguments: argparse.Namespace, folder: Path) -> Iterator[bool]:
    gain = timed_squad_f1(arguments, folder, GRANITE) - RECORDED_F1["squad"]
    yield verdict(gain >= 20, f"{gain:.2f} F1 above BERT-Tiny's {RECORDED_F1['squad']} (at least 20)")


def cmrc(arguments: argparse.Namespace, folder: Path) -> Iterator[bool]:
    train = choose_questions(arguments.train, 1500, folder / "train.json", shortest=True)
    dev = choose_questions(arguments.dev, 500, folder / "dev.json")
    ours, theirs = both_f1s(Experiment(arguments, folder, CHINESE | {"train": train}), dev)
    yield verdict(abs(ours - theirs) <= 1.5, "within 1.5 F1 of PyTorch")


def cmrc_memorized(arguments: argparse.Namespace, folder: Path) -> Iterator[bool]:
    train = choose_questions(arguments.train, 32, folder / "train.json", shortest=True)
    # Several of these answers are longer than the default limit of 30 tokens.
    options = {"train": train, "epochs": 15, "learning_rate": 3e-4, "max_answer_length": 128}
    experiment = Experiment(arguments, folder, CHINESE | options)
    exact_match = experiment.score(experiment.diptych(), train)["exact_match"]
    yield verdict(exact_match >= 90, f"EM {exact_match:.2f} on the 32 training questions (at least 90)")


CHECKS = {
    "squad": squad,
    "squad-dropout": squad_with_dropout,
    "squad-distilbert": squad_distilbert,
    "squad-granite": squad_granite,
    "cmrc": cmrc,
    "cmrc-memorized": cmrc_memorized,
}


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("check", choices=list(CHECKS))
    parser.add_argument("train", type=Path, help="the data set's training file")
    parser.add_argument("dev", type=Path, help="its dev file")
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32", help="of Diptych's training")
    parser.add_argument("--without-pytorch", action="store_true", help="compare with PyTorch's recorded scores")
    arguments = parser.parse_args()
    passed = list(CHECKS[arguments.check](arguments, arguments.work / arguments.check))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
