"""Times `diptych corpus build` on 10,000 and on 100,000 records, each with a context of its own."""

import json
import random
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from jobs import Json, argument_parser, read_questions, run, verdict

SIZES = [10_000, 100_000]
UNIT = re.compile(r"[A-Za-z]+|[\u4e00-\u9fff]")
# The units that make up this share of the text stay as they are in every copy.
COMMON_SHARE = 0.8


def records(source: Path) -> Iterator[Json]:
    """The file's questions again and again, without offsets. Each copy swaps the rarer words or characters
    among themselves, so that it is on other topics, and common words grow with the corpus as real ones do."""
    _, singles = read_questions(source)
    counts = Counter(unit for single in singles for unit in UNIT.findall(single["context"]))
    rare: list[str] = []
    left = (1 - COMMON_SHARE) * counts.total()
    for unit, frequency in reversed(counts.most_common()):
        if (left := left - frequency) > 0:
            rare.append(unit)
    generator = random.Random(0)
    for copy in count():
        swaps: dict[str, str] = {}
        for script in ([unit for unit in rare if unit.isascii() == is_latin] for is_latin in [True, False]):
            swaps.update(zip(script, generator.sample(script, len(script)), strict=True))

        def swap(text: str, swaps: dict[str, str] = swaps) -> str:
            return UNIT.sub(lambda match: swaps.get(match[0], match[0]), text)

        for number, single in enumerate(singles):
            (question,) = single["qas"]
            context = f"{single['context']} ({copy}-{number})"
            texts = {"question": question["question"], "context": context, "answer": question["answers"][0]["text"]}
            yield {name: swap(text) for name, text in texts.items()}


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("source", type=Path, help="the training file of SQuAD 1.1 or CMRC 2018")
    parser.add_argument("--preset", choices=["chinese", "english"], required=True)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()

    folder = arguments.work / "corpus-scaling"
    folder.mkdir(parents=True, exist_ok=True)
    for size in SIZES:
        with (folder / f"{size}.jsonl").open("w", encoding="utf-8") as file:
            for record in islice(records(arguments.source), size):
                print(json.dumps(record, ensure_ascii=False), file=file)

    seconds: dict[int, list[float]] = {size: [] for size in SIZES}
    peaks = dict.fromkeys(SIZES, 0.0)
    for _ in range(arguments.turns):
        for size in SIZES:
            command = [str(arguments.binary), "corpus", "build", f"--preset={arguments.preset}"]
            start = time.perf_counter()
            outcome = run([*command, f"--input={folder / f'{size}.jsonl'}"], folder / f"corpus-{size}.json")
            seconds[size].append(time.perf_counter() - start)
            peaks[size] = max(peaks[size], outcome.peak_megabytes)
    small, large = (statistics.median(seconds[size]) for size in SIZES)
    passed = [
        verdict(large <= 15 * small, f"{small:.2f} s, then {large:.2f} s: {large / small:.1f} times (at most 15)"),
        verdict(peaks[SIZES[1]] < 1900, f"peak memory {peaks[SIZES[1]]:.0f} MB (under 2 GB)"),
    ]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
