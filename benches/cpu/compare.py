"""Runs Diptych's native engine and its peers in turns, and writes pages of tables with charts.

Exits with 1 if outputs disagree or a target is missed. `run`, beside this file, installs what it needs.
"""

import argparse
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

import accuracy
import alone
import encoders
import processor
import report
from findings import Findings, Omission
from sides import HERE, ROOT, Bench, short_name
from startup import start
from tokenizing import bpe_and_unigram, tokenizing
from workloads import BERT_PEERS

Part = Callable[[Bench], Findings]

LEAST_TURNS = 5
# The parts that search for the peers' fastest settings.
BERT_CONTESTS: list[Part] = [
    encoders.questions,
    encoders.sentences,
    encoders.questions_bf16,
    encoders.sentences_bf16,
    encoders.questions_int8,
    encoders.sentences_int8,
    encoders.latency,
    encoders.fastest_row,
]
FAMILY_CONTESTS: list[Part] = [encoders.mpnet, encoders.modernbert]
# Each page's file, with its title and its parts.
PAGES: dict[str, tuple[str, list[Part]]] = {
    "cpu-benchmarks.md": (
        "CPU benchmarks",
        [*BERT_CONTESTS, start, tokenizing, alone.peak, alone.callers, alone.scaling, accuracy.accuracy],
    ),
    "family-benchmarks.md": (
        "CPU benchmarks of MPNet, ModernBERT, BPE and Unigram",
        [*FAMILY_CONTESTS, encoders.long_row, bpe_and_unigram],
    ),
}
PARTS = [part.__name__ for _, parts in PAGES.values() for part in parts]


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it must be at least {least}")
        return int(text)

    return count


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="the folder of public data sets that docs/development.md describes")
    add("--only", nargs="+", choices=PARTS, default=PARTS, help="repeat these parts, and keep the others' last results")
    add("--prepare", action="store_true", help="only convert, search for and score the peers' settings")
    add("--without", nargs="+", choices=BERT_PEERS, default=[], help="leave these peers out, and say so on the page")
    add("--turns", type=at_least(LEAST_TURNS), default=LEAST_TURNS)
    add("--threads", type=at_least(1), default=len(os.sched_getaffinity(0)))
    add("--scored-questions", type=at_least(1), default=Bench.scored_questions, help="for the loss beside a speed")
    add("--binaries", type=Path, default=ROOT / "target/release")
    add("--work", type=Path, default=ROOT / "target/cpu-comparison", help="keeps the peers' models and all results")
    add("--out", type=Path, default=ROOT / "docs", help="the folder of the pages")
    add = parser.add_argument_group("the part `accuracy`").add_argument
    models = list(map(short_name, accuracy.MODELS))
    add("--models", nargs="+", choices=models, default=models)
    add("--precisions", nargs="+", choices=accuracy.PRECISIONS, default=accuracy.PRECISIONS)
    add("--questions", type=at_least(1), default=Bench.accuracy_questions)
    return parser.parse_args()


def claim(work: Path) -> None:
    """What the folder keeps is valid only for one processor and one set of the peers' versions."""
    stamp = "\n".join([processor.NAME, *processor.PRESENT, (HERE / "requirements.txt").read_text()])
    file = work / "made-with.txt"
    if file.exists() and file.read_text() != stamp:
        sys.exit(
            f"{work} was filled on another processor or by other versions of the peers. Delete it, or change --work."
        )
    work.mkdir(parents=True, exist_ok=True)
    file.write_text(stamp)


def results(bench: Bench, part: Part, runs: bool) -> Findings:
    """The part's new findings if it `runs`, and otherwise those of its last run."""
    name = part.__name__
    kept = bench.kept("results", f"{name}-{bench.threads}.pickle")
    if runs:
        print(f"running {name}", file=sys.stderr)
        findings = part(bench)
        if part in [*BERT_CONTESTS, *FAMILY_CONTESTS, encoders.long_row]:
            findings += [Omission(peer, "It was left out with `--without`.") for peer in bench.without]
        kept.write_bytes(pickle.dumps(findings))
        return findings
    return pickle.loads(kept.read_bytes()) if kept.exists() else [Omission(f"The part `{name}`", "It was not run.")]


def main() -> int:
    args = parse_arguments()
    claim(args.work)
    bench = Bench(
        args.data,
        args.work.resolve(),
        args.binaries.resolve(),
        args.threads,
        args.turns,
        scored_questions=args.scored_questions,
        without=args.without,
        only_prepares=args.prepare,
        accuracy_questions=args.questions,
        accuracy_models=args.models,
        accuracy_precisions=args.precisions,
    )
    if args.prepare:
        for part in [*BERT_CONTESTS, *FAMILY_CONTESTS]:
            if part.__name__ in args.only:
                part(bench)
        return 0

    missed = []
    args.out.mkdir(parents=True, exist_ok=True)
    for file, (title, parts) in PAGES.items():
        if not any(part.__name__ in args.only for part in parts):
            continue
        findings = [finding for part in parts for finding in results(bench, part, part.__name__ in args.only)]
        page = args.out / file
        chart = page.with_suffix(".svg")
        report.draw(findings, chart)
        page.write_text(report.markdown(title, findings, args.threads, chart.name))
        print(page.read_text())
        missed += [finding.title for finding in findings if not finding.passed]
    for title in missed:
        print(f"missed: {title}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
