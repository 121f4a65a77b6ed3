"""Percentiles, Markdown tables, and the description of the machine."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import processor
from servers import version_of

CORES = len(os.sched_getaffinity(0))


def percentile(values: Iterable[float], percent: float) -> float:
    """The nearest rank. With no values it is NaN, which is within no limit."""
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * percent / 100) - 1] if ordered else math.nan


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [header, ["---"] * len(header), *rows])


def setup(binary: Path) -> dict[str, str]:
    return {"processor": processor.NAME, "cores": str(CORES), "binary": version_of(binary)}


def described(setup: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in setup.items())
