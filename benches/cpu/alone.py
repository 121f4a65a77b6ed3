"""Diptych beside the machine and itself: the FMA peak, scaling and memory."""

import functools
import os
import subprocess
import time

import numpy as np

from findings import DIPTYCH, Check, Findings, Result
from sides import BASE_MODEL, QA_MODEL, SENTENCE_MODEL, Bench, checkpoint
from workloads import answering, base_rows, embedding, sts_sentences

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
