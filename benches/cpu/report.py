"""A run's findings as the tables and the chart that the docs show."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

import processor
from findings import DIPTYCH, LEAST_MEAN_COSINE, MOST_F1_LOST, Accuracy, Check, Findings, Omission, Result


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def loss_of(result: Result, side: str) -> str:
    if side not in result.losses:
        return ""
    return str(result.losses[side]) + ("" if result.is_accurate(side) else "; **beyond the bound**")


def summary_row(result: Result) -> list[str]:
    peer, medians = result.best_peer(), result.medians()
    ours, theirs, ratios = number(medians[result.ours]), number(medians[peer]), result.ratios(peer)
    # From the rounded figures, so that a reader's own division gives the same.
    ratio = result.speed_up(float(ours.replace(",", "")), float(theirs.replace(",", "")))
    precision = result.ours.removeprefix(DIPTYCH).removeprefix(", ")
    return [
        result.title,
        f"{ours} {result.unit}" + ("" if precision in result.title else f" ({precision})"),
        loss_of(result, result.ours),
        f"{theirs} ({peer})",
        loss_of(result, peer),
        f"**{ratio:.2f}** ({min(ratios):.2f} to {max(ratios):.2f})",
    ]


def speeds(results: list[Result]) -> list[str]:
    header = ["Work", DIPTYCH, "Its loss", "Compared with", "Its loss", "Speed-up"]
    rows = [summary_row(result) for result in results]
    if not any(result.losses for result in results):
        header, *rows = ([row[column] for column in (0, 1, 3, 5)] for row in [header, *rows])
        return [table(header, rows)]
    return [
        table(header, rows),
        "A loss is the change from f32, in points of F1 and exact match (EM), or as the mean cosine between embeddings.",
        f"Each side has its fastest setting that keeps a bound: it loses at most {MOST_F1_LOST} F1, or keeps a mean cosine",
        f"of {LEAST_MEAN_COSINE}. If a peer is faster beyond that bound, it has a row of its own.\n",
    ]


def not_measured(findings: Findings) -> list[str]:
    titles: dict[str, list[str]] = {}
    for omission in (finding for finding in findings if isinstance(finding, Omission)):
        titles.setdefault(omission.reason, []).append(omission.title)
    rows = [["<br>".join(dict.fromkeys(each)), reason] for reason, each in titles.items()]
    return ["## Not measured\n", table(["What", "Why"], rows)] if rows else []


def accuracy(findings: Findings) -> list[str]:
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for each in (finding for finding in findings if isinstance(finding, Accuracy)):
        is_within = each.passed and each.loss.is_small()
        note = "" if is_within else "; **beyond the bound**"
        cells.setdefault((each.model, each.data), {})[each.precision] = f"{each.loss}{note}"
    if not cells:
        return []
    precisions = sorted({precision for row in cells.values() for precision in row})
    rows = [[*key, *(row.get(precision, "") for precision in precisions)] for key, row in cells.items()]
    lines = ["## Accuracy\n", "This is the change from Diptych's f32 to each of its other precisions."]
    if "bf16" in precisions and not processor.HAS_BF16:
        lines.append("The figures for bf16 are those of the kernels for processors without AVX512-BF16.")
    return [*lines, "", table(["Model", "Data", *precisions], rows)]


def checks(findings: Findings) -> list[str]:
    rows = [[f.title, f.found + ("" if f.passed else "; **fails**")] for f in findings if isinstance(f, Check)]
    return ["## Checks\n", table(["Measurement", "Result"], rows)] if rows else []


def every_side(results: list[Result]) -> list[str]:
    plain, scored = [], []
    for result in results:
        medians = {name: number(median) for name, median in result.medians().items()}
        if result.losses:
            names = sorted(medians, key=result.ratio)
            rows = [[name, medians[name], loss_of(result, name), result.notes[name]] for name in names]
            scored += [f"### {result.title}\n", table(["Side", result.unit, "Loss", "Setting"], rows)]
            scored += [*result.remarks, ""]
        else:
            notes = {name: f" ({note})" for name, note in result.notes.items()}
            sides = (f"{name} {median}{notes.get(name, '')}" for name, median in medians.items())
            plain.append([f"{result.title}, {result.unit}", "; ".join(sides)])
    return [
        "## Every side\n",
        "Beside each median is the peer's fastest setting, as concurrent batches × rows in a batch, or peak memory.\n",
        *([table(["Work", "Medians"], plain)] if plain else []),
        *scored,
    ]


def distinct_results(findings: Findings) -> list[Result]:
    return [finding for finding in findings if isinstance(finding, Result) and not finding.is_repeat]


def markdown(title: str, findings: Findings, threads: int, chart: str) -> str:
    lacks = f" It lacks {listed(processor.ABSENT)}." if processor.ABSENT else ""
    lines = [
        f"# {title}\n",
        f"`benches/cpu/run` wrote this page on {threads} thread{'s' * (threads > 1)} of {processor.NAME}.",
        f"That processor has {listed(processor.PRESENT) or 'no x86-64 vector instructions'}.{lacks}",
        "[The native engine](performance.md#measuring) describes the method. Each speed is the median of the turns, and",
        "the speed-up is the quotient of the two. In brackets is the range of that quotient within single turns.\n",
        f"![Each side's speed as a share of Diptych's]({chart})\n",
        *speeds([finding for finding in findings if isinstance(finding, Result)]),
        *not_measured(findings),
        *accuracy(findings),
        *checks(findings),
        *every_side(distinct_results(findings)),
    ]
    return "\n".join(lines).rstrip() + "\n"


def draw(findings: Findings, path: Path) -> None:
    results = distinct_results(findings)
    height = max(1, (len(results) + 1) // 2)
    figure = Figure(figsize=(11, 1.9 * height), layout="constrained")
    for index, result in enumerate(results):
        names = sorted(result.turns, key=result.ratio, reverse=True)
        labels = [name if result.is_accurate(name) else f"{name} (beyond the bound)" for name in names]
        axes = figure.add_subplot(height, 2, index + 1, xticks=[], frame_on=False)
        colours = ["#d1495b" if name.startswith(DIPTYCH) else "#8d99ae" for name in names]
        bars = axes.barh(labels, [1 / result.ratio(name) for name in names], color=colours)
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.set_title(result.title, loc="right", fontsize=10, fontweight="bold")
        axes.tick_params(length=0, labelsize=9)
        axes.margins(x=0.15)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "diptych"}):
        figure.savefig(path, metadata={"Date": None})
