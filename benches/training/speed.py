"""Times fine-tuning beside PyTorch, the processor's FMA peak and another build, and prints a Markdown table.

Each side's figure is the median of its turns, with their range. The ratio is Diptych's median over the other's.
Progress goes to standard error. Exits with 1 if a ratio misses its target.
"""

import argparse
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import job_speed
import step_speed
from jobs import argument_parser
from turns import HEADER, Row, note

BESIDE_BASELINE = {"sst2": job_speed.sst2, "first-step": job_speed.first_step}
WORKS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
    "minilm-f32": functools.partial(step_speed.minilm, precision="f32"),
    "minilm-bf16": functools.partial(step_speed.minilm, precision="bf16"),
    "bert-base": step_speed.bert_base,
    **BESIDE_BASELINE,
}


def positive(text: str) -> int:
    if (count := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return count


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/development.md describes")
    parser.add_argument("--only", nargs="+", choices=list(WORKS), default=list(WORKS))
    parser.add_argument("--baseline", type=Path, help="the `diptych` binary of another build, such as the release")
    parser.add_argument("--cpu-side", type=Path, help="the binary that measures the peak (default: beside --binary)")
    parser.add_argument("--turns", type=positive, default=5, help="how often each side runs")
    parser.add_argument(
        "--slow-turns",
        type=positive,
        default=3,
        help="how often PyTorch runs BERT-base, and the baseline runs SST-2 and the first step on the whole file",
    )
    parser.add_argument("--steps", type=positive, default=6, help="MiniLM's timed steps in a turn")
    parser.add_argument("--base-steps", type=positive, default=2, help="BERT-base's timed steps in a turn")
    parser.add_argument("--no-compile", dest="compile", action="store_false", help="do not try torch.compile")
    arguments = parser.parse_args()
    arguments.cpu_side = arguments.cpu_side or arguments.binary.with_name("cpu-side")
    if arguments.baseline is None and (needy := [name for name in arguments.only if name in BESIDE_BASELINE]):
        parser.error(f"give --baseline for {' and '.join(needy)}, or choose other work with --only")

    # Rows are printed as they come, so a later failure loses none.
    print(HEADER, flush=True)
    rows = []
    for name in arguments.only:
        note(f"measuring {name}")
        for row in WORKS[name](arguments):
            print(row.markdown(), flush=True)
            rows.append(row)
    print()
    passed = [row.check() for row in rows]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
