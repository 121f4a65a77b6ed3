"""Diptych beside the machine and itself: the FMA peak, scaling, memory, and what int8 costs in accuracy."""

import functools
import json
import os
import statistics
import subprocess
import time
from dataclasses import asdict

import numpy as np

from encoders import BASE_SIZE_SENTENCES, SQUAD, answering, base_rows, embedding, spread_sentences, sts_sentences
from reading import sample_questions
from sides import (
    ALBERT,
    BASE_MODEL,
    DIPTYCH,
    GRANITE,
    MODERNBERT,
    MPNET,
    QA_MODEL,
    SENTENCE_MODEL,
    Bench,
    Check,
    Findings,
    Result,
    checkpoint,
)

FULL_ROW = 384
# For each of 12 layers and each token: the dense layers' weights, and attention's two products.
FULL_ROW_GFLOP = 2 * 12 * FULL_ROW * (12 * 768**2 + 2 * FULL_ROW * 768) / 1e9


def peak(bench: Bench) -> Findings:
    work = base_rows(bench, FULL_ROW, 4, 4)
    with bench.diptych(BASE_MODEL) as many, bench.diptych(BASE_MODEL, threads=1) as one:
        timers = {}
        for prefix, side in [("", many), ("one ", one)]:
            side.run(**work.request)
            timers[prefix + DIPTYCH] = lambda side=side: 4 * FULL_ROW_GFLOP / side.seconds(**work.request)
            timers[prefix + "FMA peak"] = lambda side=side: side.run(work="peak")["gflops"]
        turns = bench.take_turns(dict(timers))
    ours, machine = (float(np.median(np.divide(turns[n], turns.pop(f"one {n}")))) for n in (DIPTYCH, "FMA peak"))
    found, needed = f"{ours:.2f} times; the FMA peak gains {machine:.2f}", min(0.9 * bench.threads, machine)
    return [
        Result(f"BERT-base on rows of {FULL_ROW} tokens", "GFLOP/s", turns, 0.75),
        Check(f"{bench.threads} threads against one", found, ours >= needed),
    ]


def callers(bench: Bench) -> Findings:
    request = embedding(bench).request
    with bench.diptych(SENTENCE_MODEL) as side:
        side.run(**request)
        turns = bench.take_turns({str(n): functools.partial(side.seconds, **request, callers=n) for n in (1, 8)})
        busy = side.run(**request, callers=8)["busy_threads"]
    speed = float(np.median(np.divide(turns["1"], turns["8"])))
    found = f"{busy} threads compute, at {speed:.2f} of one caller's speed"
    return [Check("Eight threads that call one model at once", found, busy <= bench.threads)]


def run_command(bench: Bench, *arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command."""
    # GNU time is small. A child of this process would start with this one's size as its peak.
    command = ["time", "-f", "%M", bench.binaries / "diptych", *arguments]
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.perf_counter() - began, int(done.stderr.split()[-1]) * 1024 / 1e6


def scaling(bench: Bench) -> Findings:
    findings: Findings = []
    texts = sts_sentences(bench)
    for command, count in [("tokenize", 50_000), ("preprocess", 50_000), ("encode", 1_379)]:
        costs = []
        for size in (count, 10 * count):
            file = bench.work / "texts.txt"
            file.write_text("".join(texts[index % count % len(texts)] + "\n" for index in range(size)))
            runs = [run_command(bench, command, "--model", SENTENCE_MODEL, "--input", file) for _ in range(2)]
            costs.append([min(each) for each in zip(*runs, strict=True)])
        (seconds, memory), (more_seconds, more_memory) = costs
        found = f"{more_seconds / seconds:.1f} times as long; {memory:.0f} MB, then {more_memory:.0f} MB"
        # Allocators vary by a few percent from run to run.
        passed = more_seconds <= 11 * seconds and more_memory <= 1.05 * memory
        findings.append(Check(f"`{command}` on {count:,} texts, then ten times as many", found, passed))

    with bench.diptych(QA_MODEL) as side:
        side.run(**answering(bench).request)
        budget = 1.5 * os.path.getsize(checkpoint(QA_MODEL) / "model.safetensors") / 1e6 + 150
        used = side.peak_megabytes()
    title = "Peak memory while answering questions"
    return [*findings, Check(title, f"{used:.0f} MB", used < budget)]


def accuracy(bench: Bench) -> Findings:
    questions = sample_questions(bench.data / SQUAD, 1000)
    labelled = bench.save("labelled.json", [asdict(question) for question in questions])
    texts, saved = bench.save("all-sentences.json", sts_sentences(bench)), bench.work / "output"
    scores, vectors = [], []
    for precision in ("f32", "int8"):
        out = bench.work / f"predictions-{precision}"
        run_command(bench, "predict", "--model", QA_MODEL, "--input", labelled, "--out", out, "--precision", precision)
        scores.append(json.loads((out / "metrics.json").read_text())["f1"])
        with bench.diptych(SENTENCE_MODEL, precision) as side:
            side.run(work="embed", input=texts, save=saved)
        vectors.append(np.fromfile(saved, np.float32).reshape(-1, 384))
    cosines = (vectors[0] * vectors[1]).sum(1).tolist()
    mean = statistics.mean(cosines)
    return [
        Check(
            "F1 on 1,000 SQuAD questions, from f32 to int8",
            "{:.2f} to {:.2f}".format(*scores),
            scores[0] - scores[1] <= 0.5,
        ),
        Check(
            "Mean cosine between int8 and f32 embeddings on STS-B",
            f"{mean:.4f}, least {min(cosines):.4f}",
            mean >= 0.995,
        ),
    ]


def families_int8(bench: Bench) -> Findings:
    findings: Findings = []
    texts, saved = spread_sentences(bench, BASE_SIZE_SENTENCES), bench.work / "output"
    file = bench.save("some-sentences.json", texts)
    # ALBERT's plain checkpoint has a pooler, whose output is what Diptych gives for it.
    for model, least_mean in [(MPNET, 0.995), (MODERNBERT, 0.995), (GRANITE, 0.995), (ALBERT, 0.97)]:
        vectors = []
        for precision in ("f32", "int8"):
            with bench.diptych(model, precision) as side:
                side.run(work="embed", input=file, save=saved)
            rows = np.fromfile(saved, np.float32).reshape(len(texts), -1)
            vectors.append(rows / np.linalg.norm(rows, axis=1, keepdims=True))
        cosines = (vectors[0] * vectors[1]).sum(1)
        title = f"Mean cosine between int8 and f32 embeddings of {model.split('/')[1]}"
        found = f"{cosines.mean():.4f}, least {cosines.min():.4f}"
        findings.append(Check(title, found, bool(cosines.mean() >= least_mean)))
    return findings
