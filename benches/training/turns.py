"""Measures several sides in turns, and compares their medians."""

import statistics
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from jobs import verdict

T = TypeVar("T")

HEADER = "| Work | Measure | Diptych | Compared with | Its figure | Ratio |\n|---|---|---|---|---|---|"


def take_turns(sides: Mapping[str, tuple[int, Callable[[], T]]]) -> dict[str, list[T]]:
    """Measures each side as often as it asks, spread evenly over the run. The order flips in every turn."""
    turns = max(count for count, _ in sides.values())
    results: dict[str, list[T]] = {name: [] for name in sides}
    for turn in range(turns):
        for name in list(sides)[:: -1 if turn % 2 else 1]:
            count, measure = sides[name]
            if len(results[name]) * turns < (turn + 1) * count:
                results[name].append(measure())
                note(f"turn {turn + 1}, {name}: {results[name][-1]}")
    return results


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def median_and_range(values: list[float]) -> str:
    median = number(statistics.median(values))
    return median if len(values) == 1 else f"{median} ({number(min(values))} to {number(max(values))})"


@dataclass(frozen=True)
class Row:
    """One line of the table: a measure of Diptych and of a peer, in each of their turns."""

    work: str
    measure: str
    ours: list[float]
    peer: str
    theirs: list[float]
    at_least: float | None = None
    at_most: float | None = None

    def ratio(self) -> float:
        return statistics.median(self.ours) / statistics.median(self.theirs)

    def markdown(self) -> str:
        figures = [median_and_range(self.ours), self.peer, median_and_range(self.theirs), number(self.ratio())]
        return f"| {' | '.join([self.work, self.measure, *figures])} |"

    def check(self) -> bool:
        """Prints whether the ratio meets the row's target, if it has one."""
        finding = f"{self.work}; {self.measure}: {number(self.ratio())} times {self.peer}"
        if self.at_least is not None:
            return verdict(self.ratio() >= self.at_least, f"{finding} (at least {self.at_least})")
        return self.at_most is None or verdict(self.ratio() <= self.at_most, f"{finding} (at most {self.at_most})")
