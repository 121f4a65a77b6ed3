"""A run's findings as the tables and the chart that the docs show."""

import re
import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from sides import DIPTYCH, Check, Findings, Result


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def ratio_of(result: Result) -> float:
    return statistics.median(result.ratios(result.best_peer()))


def is_met(finding: Result | Check) -> bool:
    return finding.passed if isinstance(finding, Check) else ratio_of(finding) >= finding.target


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def machine(threads: int) -> str:
    info = Path("/proc/cpuinfo").read_text()
    model = re.findall(r"model name\s*: (.*)", info) or ["an unnamed processor"]
    sets = [name for name, flag in [("AVX2", "avx2"), ("AVX-512", "avx512f"), ("VNNI", "vnni")] if flag in info]
    return f"{threads} threads of {model[0]} ({', '.join(sets)})"


def markdown(title: str, findings: Findings, threads: int, chart: str) -> str:
    results = [finding for finding in findings if isinstance(finding, Result)]
    summary, details = [], []
    for result in results:
        peer, medians = result.best_peer(), result.medians()
        ratios = result.ratios(peer)
        summary.append(
            [
                result.title,
                f"{number(medians[DIPTYCH])} {result.unit}",
                f"{number(medians[peer])} ({peer})",
                f"**{ratio_of(result):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})",
            ]
        )
        notes = {name: f" ({note})" for name, note in result.notes.items()}
        sides = (f"{name} {number(median)}{notes.get(name, '')}" for name, median in medians.items())
        details.append([f"{result.title}, {result.unit}", "; ".join(sides)])
    checks = [[f.title, f.found + ("" if f.passed else "; **fails**")] for f in findings if isinstance(f, Check)]
    return "\n".join(
        [
            f"# {title}\n",
            f"`benches/cpu/run` wrote this page on {machine(threads)}.",
            "[The native engine](performance.md#measuring) describes the method. Within each turn, Diptych's speed is",
            "divided by the other side's. The speed-up is the median of those ratios, with their range. The two speeds",
            "are medians of their own, so on a noisy machine the speed-up can differ from their quotient.\n",
            f"![Each side's speed as a share of Diptych's]({chart})\n",
            table(["Work", DIPTYCH, "Compared with", "Speed-up"], summary),
            "## Checks\n",
            table(["Measurement", "Result"], checks),
            "## Every side\n",
            "In brackets is each peer's fastest setting, as concurrent batches × rows in a batch, or peak memory.\n",
            table(["Work", "Medians"], details),
        ]
    )


def draw(findings: Findings, path: Path) -> None:
    results = [finding for finding in findings if isinstance(finding, Result)]
    height = max(1, (len(results) + 1) // 2)
    figure = Figure(figsize=(10, 1.7 * height), layout="constrained")
    for index, result in enumerate(results):
        speeds = {name: 1 / statistics.median(result.ratios(name)) for name in result.turns}
        names = sorted(speeds, key=speeds.__getitem__)
        axes = figure.add_subplot(height, 2, index + 1, xticks=[], frame_on=False)
        colours = ["#d1495b" if name == DIPTYCH else "#8d99ae" for name in names]
        axes.bar_label(axes.barh(names, [speeds[name] for name in names], color=colours), fmt="%.2f", padding=3)
        axes.set_title(result.title, loc="left", fontsize=10, fontweight="bold")
        axes.tick_params(length=0, labelsize=9)
        axes.margins(x=0.15)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "diptych"}):
        figure.savefig(path, metadata={"Date": None})
