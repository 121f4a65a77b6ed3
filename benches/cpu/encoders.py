"""Diptych beside the peers' encoders: each row of the tables, with its target."""

import math
from dataclasses import replace

import numpy as np
from safetensors import safe_open

import contest
import processor
import workloads
from contest import FirstRun
from findings import DIPTYCH, Check, Findings, Omission, Result
from losses import Embeddings, Questions, Scorer
from peers import Batching, Setting
from sides import GRANITE, Bench, checkpoint
from workloads import LONG_ROW, Work, answering, base_rows, embedding

TOLERANCE = 1e-4
# The least speed, as a multiple of that of the fastest peer that keeps the bound on accuracy.
TARGETS = {"f32": 1.05, "bf16": 1.1, "int8": 1.35 if processor.HAS_VNNI else 1.2}
# The least speed, as a multiple of Diptych's own in f32.
TARGETS_OVER_F32 = {"bf16": 1.7, "int8": 1}
NO_BF16 = "The processor lacks AVX512-BF16."
SQUAD_TITLE, STS_TITLE = "SQuAD, DistilBERT", "STS-B, MiniLM-L6"


def our_name(precision: str) -> str:
    return f"{DIPTYCH}, {precision}"


def agreement(title: str, first_runs: dict[str, FirstRun]) -> Check:
    ours = first_runs[DIPTYCH].output
    gap = float(np.max([np.abs(run.output - ours).max() for run in first_runs.values()]) / np.abs(ours).max())
    return Check(f"{title}: difference from the peers' outputs", f"within {gap:.0e} of the largest", gap <= TOLERANCE)


def in_unit(seconds: dict[str, list[float]], count: int, unit: str) -> dict[str, list[float]]:
    return {name: [1000 * s / count if unit == "ms" else count / s for s in each] for name, each in seconds.items()}


def compare_f32(bench: Bench, work: Work, title: str, unit: str, target: float) -> Findings:
    entrants = contest.choose(bench, work, ["f32"])
    if bench.only_prepares:
        return []
    seconds, first_runs = contest.run(bench, work, {DIPTYCH: "f32"}, entrants)
    notes = {name: run.note for name, run in first_runs.items()}
    return [Result(title, unit, in_unit(seconds, work.count, unit), target, notes=notes), agreement(title, first_runs)]


def compare_scored(
    bench: Bench, work: Work, scorer: Scorer, precisions: list[str], title: str, unit: str, target: float
) -> Findings:
    """Compares each side's fastest setting that keeps the bound on accuracy, of those in these precisions."""
    entrants = contest.choose(bench, work, precisions, scorer)
    if bench.only_prepares:
        return []
    losses = {our_name(precision): scorer.of_diptych(precision) for precision in precisions} | entrants.losses
    seconds, first_runs = contest.run(bench, work, {our_name(each): each for each in [*precisions, "f32"]}, entrants)
    result = Result(title, unit, in_unit(seconds, work.count, unit), target, losses=losses)
    result.notes = {name: run.note for name, run in first_runs.items()}
    result.remarks = [f"The losses are measured on {scorer.name}.", *entrants.remarks]
    result.ours = result.best(list(map(our_name, precisions)))

    findings: Findings = [result]
    repeat = replace(result, is_repeat=True)
    if (fastest := result.fastest(result.peers())) != result.best_peer():
        findings.append(replace(repeat, title=f"{title}, whatever the peer's loss", rival=fastest, target=0))
    if "f32" not in precisions:
        findings.append(
            replace(
                repeat, title=f"{title}, against f32", rival=our_name("f32"), target=TARGETS_OVER_F32[precisions[0]]
            )
        )
    if not processor.HAS_BF16:
        findings.append(Omission("Every other setting with bf16, such as int8 with bf16 around it", NO_BF16))
    return findings


def reduced(bench: Bench, work: Work, scorer: Scorer, precision: str, title: str, unit: str) -> Findings:
    title = f"{title}, {precision}"
    if precision == "bf16" and not processor.HAS_BF16:
        return [Omission(title, NO_BF16)]
    return compare_scored(bench, work, scorer, [precision], title, unit, TARGETS[precision])


def reduced_questions(bench: Bench, precision: str) -> Findings:
    scorer = Questions(bench, bench.scored_questions)
    return reduced(bench, answering(bench), scorer, precision, SQUAD_TITLE, "questions/s")


def reduced_sentences(bench: Bench, precision: str) -> Findings:
    work = embedding(bench)
    scorer = Embeddings(bench, work, f"the {work.count:,} sentences that are timed")
    return reduced(bench, work, scorer, precision, STS_TITLE, "sentences/s")


def questions(bench: Bench) -> Findings:
    return compare_f32(bench, answering(bench), f"{SQUAD_TITLE}, f32", "questions/s", TARGETS["f32"])


def questions_bf16(bench: Bench) -> Findings:
    return reduced_questions(bench, "bf16")


def questions_int8(bench: Bench) -> Findings:
    return reduced_questions(bench, "int8")


def sentences(bench: Bench) -> Findings:
    return compare_f32(bench, embedding(bench), f"{STS_TITLE}, f32", "sentences/s", TARGETS["f32"])


def sentences_bf16(bench: Bench) -> Findings:
    return reduced_sentences(bench, "bf16")


def sentences_int8(bench: Bench) -> Findings:
    return reduced_sentences(bench, "int8")


def latency(bench: Bench) -> Findings:
    findings: Findings = []
    for length, count in [(16, 12), (128, 4)]:
        title = f"One row of {length} tokens, BERT-base, f32"
        findings += compare_f32(bench, base_rows(bench, length, count, 1), title, "ms", 1.15)
    return findings


def fastest_row(bench: Bench) -> Findings:
    work, title = base_rows(bench, 128, 16, 1), "One row of 128 tokens, BERT-base, any precision"
    scorer = Embeddings(bench, work, f"the {work.count} rows that are timed, each as the mean of its tokens", 128)
    precisions = ["f32", "bf16", "int8"] if processor.HAS_BF16 else ["f32", "int8"]
    return compare_scored(bench, work, scorer, precisions, title, "ms", 1.3)


def mpnet(bench: Bench) -> Findings:
    return compare_f32(bench, workloads.mpnet_work(bench), "STS-B, all-mpnet-base-v2, f32", "sentences/s", 1)


def modernbert(bench: Bench) -> Findings:
    return compare_f32(bench, workloads.modernbert_work(bench), "STS-B, ModernBERT-base, f32", "sentences/s", 1)


def f32_megabytes(model: str) -> float:
    with safe_open(checkpoint(model) / "model.safetensors", "np") as file:
        return float(sum(4 * math.prod(file.get_slice(name).get_shape()) for name in file.offset_keys()) / 1e6)


def long_row(bench: Bench) -> Findings:
    work, title = workloads.long_row_work(bench), f"One row of {LONG_ROW:,} tokens, granite-small"
    # A search would take minutes, and could find little for one row.
    entrants = contest.Entrants({Setting(peer): Batching(1, 1) for peer in work.peers if peer not in bench.without})
    turns, first_runs = contest.run(bench, work, {DIPTYCH: "f32"}, entrants)
    notes = {name: f"peak {run.peak_megabytes:,.0f} MB" for name, run in first_runs.items()}
    result = Result(title, "s", turns, 2, notes=notes)
    weights, used = f32_megabytes(GRANITE), first_runs[DIPTYCH].peak_megabytes
    memory = f"{used:.0f} MB, with {weights:.0f} MB of weights"
    findings: Findings = [
        result,
        agreement(title, first_runs),
        Check(f"{title}: peak memory", memory, used < 1.5 * weights + 500),
    ]
    for name, run in first_runs.items():
        if name in work.slow_peers:
            is_slower = run.seconds > result.medians()[result.best_peer()]
            findings.append(Check(f"{title}: one run of {name}", f"{run.seconds:.1f} s, {notes[name]}", is_slower))
    return findings
