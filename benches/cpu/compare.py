"""Runs Diptych's native engine and its peers in turns, and writes pages of tables with charts.

Exits with 1 if outputs disagree or a target is missed. `run`, beside this file, installs what it needs.
"""

import argparse
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

import alone
import encoders
import report
from sides import ROOT, Bench, Findings
from tokenizing import bpe_and_unigram, tokenizing

Part = Callable[[Bench], Findings]

# Each page's file, with its title and its parts.
PAGES: dict[str, tuple[str, list[Part]]] = {
    "cpu-benchmarks.md": (
        "CPU benchmarks",
        [
            encoders.questions,
            encoders.sentences,
            encoders.questions_int8,
            encoders.sentences_int8,
            encoders.latency,
            encoders.start,
            tokenizing,
            alone.peak,
            alone.accuracy,
            alone.callers,
            alone.scaling,
        ],
    ),
    "family-benchmarks.md": (
        "CPU benchmarks of MPNet, ModernBERT, BPE and Unigram",
        [encoders.mpnet, encoders.modernbert, encoders.long_row, bpe_and_unigram, alone.families_int8],
    ),
}
PARTS = [part.__name__ for _, parts in PAGES.values() for part in parts]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/development.md describes")
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, help="repeat these parts, and keep the others' last results"
    )
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--binaries", type=Path, default=ROOT / "target/release")
    parser.add_argument("--work", type=Path, default=ROOT / "target/cpu-comparison", help="keeps the peers' models")
    parser.add_argument("--out", type=Path, default=ROOT / "docs", help="the folder of the pages")
    return parser.parse_args()


def results(bench: Bench, part: Part, runs: bool) -> Findings:
    """The part's new findings if it `runs`, and otherwise those of its last run."""
    kept = bench.work / f"{part.__name__}-{bench.threads}.pickle"
    if runs:
        print(f"running {part.__name__}", file=sys.stderr)
        kept.write_bytes(pickle.dumps(part(bench)))
    findings: Findings = pickle.loads(kept.read_bytes()) if kept.exists() else []
    return findings


def main() -> int:
    args = parse_arguments()
    args.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.data, args.work.resolve(), args.binaries.resolve(), args.threads, args.turns)
    chosen, missed = args.only or PARTS, []
    for file, (title, parts) in PAGES.items():
        if not any(part.__name__ in chosen for part in parts):
            continue
        findings = [finding for part in parts for finding in results(bench, part, part.__name__ in chosen)]
        page = args.out / file
        chart = page.with_suffix(".svg")
        report.draw(findings, chart)
        page.write_text(report.markdown(title, findings, args.threads, chart.name))
        print(page.read_text())
        missed += [finding.title for finding in findings if not report.is_met(finding)]
    for title in missed:
        print(f"missed: {title}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
