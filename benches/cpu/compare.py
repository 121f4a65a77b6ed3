"""Runs Diptych's native engine and its peers in turns, and writes a page of tables with a chart.

Exits with 1 if outputs disagree or a target is missed. `run`, beside this file, installs what it needs.
"""

import argparse
import os
import pickle
import sys
from pathlib import Path

import alone
import encoders
import report
from sides import ROOT, Bench, Findings
from tokenizing import tokenizing

PARTS = {
    part.__name__: part
    for part in [
        encoders.questions,
        encoders.sentences,
        encoders.questions_int8,
        encoders.sentences_int8,
        encoders.mpnet,
        encoders.modernbert,
        encoders.long_row,
        encoders.latency,
        encoders.start,
        tokenizing,
        alone.peak,
        alone.accuracy,
        alone.families_int8,
        alone.callers,
        alone.scaling,
    ]
}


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
    parser.add_argument("--out", type=Path, default=ROOT / "docs/cpu-benchmarks.md")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    args.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.data, args.work.resolve(), args.binaries.resolve(), args.threads, args.turns)
    findings: Findings = []
    for name, part in PARTS.items():
        kept = args.work / f"{name}-{args.threads}.pickle"
        if name in (args.only or PARTS):
            print(f"running {name}", file=sys.stderr)
            kept.write_bytes(pickle.dumps(part(bench)))
        findings += pickle.loads(kept.read_bytes()) if kept.exists() else []
    chart = args.out.with_suffix(".svg")
    report.draw(findings, chart)
    args.out.write_text(report.markdown(findings, args.threads, chart.name))
    print(args.out.read_text())
    missed = [finding.title for finding in findings if not report.is_met(finding)]
    for title in missed:
        print(f"missed: {title}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
