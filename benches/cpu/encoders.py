"""Diptych beside the peers' encoders: questions, sentences, single rows and the first answer."""

import csv
import functools
import json
import math
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer

from reading import best_answer, sample_questions, windows
from sides import (
    BASE_MODEL,
    DIPTYCH,
    GRANITE,
    HERE,
    ISOLATED,
    MODERNBERT,
    MPNET,
    QA_MODEL,
    ROOT,
    SENTENCE_MODEL,
    Bench,
    Check,
    Findings,
    Result,
    Side,
    checkpoint,
)

Floats = NDArray[np.float32]
SQUAD = "squad/dev-v1.1.json.gz"
QUESTIONS = 50
SENTENCES = 1000
BASE_SIZE_SENTENCES = 200
LONG_ROW = 8192
TOLERANCE = 1e-4

GENERAL_PEERS = ["ONNX Runtime, optimized", "ONNX Runtime, plain", "OpenVINO", "PyTorch"]
# CTranslate2 converts neither MPNet nor ModernBERT, and our program for candle has only BERT.
BERT_PEERS = [*GENERAL_PEERS, "CTranslate2", "candle"]
MODERNBERT_PEERS = [*GENERAL_PEERS, "OpenVINO, SDPA"]


@dataclass
class Work:
    """The same text for every side."""

    name: str
    model: str
    rows: list[list[int]]
    """The peers' input."""
    request: dict[str, object]
    """Diptych's."""
    batch_sizes: list[int]
    """Those that peers try. With only one, they are also held to one batch at a time."""
    reduce: Callable[[list[Floats]], Floats]
    """From each row's last layer to what Diptych gives."""
    peers: Sequence[str] = tuple(BERT_PEERS)
    slow_peers: Sequence[str] = ()
    """Those of `peers` that run once, and take no turns."""


@dataclass
class FirstRun:
    """What a side gave before the turns."""

    note: str
    output: Floats
    seconds: float
    peak_megabytes: float


def tokenizer_of(model: str) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(checkpoint(model) / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def span_head() -> tuple[Floats, Floats]:
    with safe_open(checkpoint(QA_MODEL) / "model.safetensors", "np") as file:
        return file.get_tensor("qa_outputs.weight"), file.get_tensor("qa_outputs.bias")


def answering(bench: Bench) -> Work:
    questions, tokenizer = sample_questions(bench.data / SQUAD, QUESTIONS), tokenizer_of(QA_MODEL)
    cut, (weight, bias) = [windows(tokenizer, question) for question in questions], span_head()

    def best_spans(states: list[Floats]) -> Floats:
        logits = ((state @ weight.T + bias).T.tolist() for state in states)
        answers = [best_answer(each, logits) for each in cut]
        # A character's difference is then well beyond the tolerance.
        return np.float32([[*answer.logits, answer.start / 100, answer.end / 100] for answer in answers])  # type: ignore[arg-type,return-value]

    request: dict[str, object] = {"work": "answer", "input": bench.save("questions.json", list(map(asdict, questions)))}
    return Work("questions", QA_MODEL, [w.ids for each in cut for w in each], request, [1, 2, 4, 8], best_spans)


def sts_sentences(bench: Bench) -> list[str]:
    with (bench.data / "stsb/stsb-en-test.csv").open(newline="") as file:
        return [sentence for row in csv.reader(file) for sentence in row[:2]]


def spread_sentences(bench: Bench, count: int) -> list[str]:
    everything = sts_sentences(bench)
    return [everything[index * len(everything) // count] for index in range(count)]


def means(states: list[Floats]) -> Floats:
    return np.stack([state.mean(0) for state in states])


def unit_means(states: list[Floats]) -> Floats:
    vectors = means(states)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)  # type: ignore[no-any-return]


def embedding(bench: Bench, model: str = SENTENCE_MODEL, count: int = SENTENCES, name: str = "sentences") -> Work:
    texts = spread_sentences(bench, count)
    rows = [encoding.ids for encoding in tokenizer_of(model).encode_batch(texts)]
    request: dict[str, object] = {"work": "embed", "input": bench.save(f"{name}.json", texts)}
    return Work(name, model, rows, request, [8, 16, 32, 64, 128], unit_means)


def base_rows(bench: Bench, length: int, count: int, batch_size: int, model: str = BASE_MODEL) -> Work:
    text = " ".join(question.context for question in sample_questions(bench.data / SQUAD, 100))
    ids = tokenizer_of(model).encode(text).ids
    assert len(ids) >= count * length, "the passages are too short"
    rows = [[ids[0], *ids[1 + row * length :][: length - 2], ids[-1]] for row in range(count)]
    request = {"work": "encode", "input": bench.save(f"rows-{length}.json", rows), "batch_size": batch_size}
    return Work(f"{length} tokens", model, rows, request, [batch_size], np.concatenate)


def mpnet_work(bench: Bench) -> Work:
    work = embedding(bench, MPNET, BASE_SIZE_SENTENCES, "MPNet sentences")
    return replace(work, batch_sizes=[4, 8, 16, 32], peers=GENERAL_PEERS)


def modernbert_work(bench: Bench) -> Work:
    work = embedding(bench, MODERNBERT, BASE_SIZE_SENTENCES, "ModernBERT sentences")
    return replace(work, batch_sizes=[4, 8, 16, 32], reduce=means, peers=MODERNBERT_PEERS)


def long_row_work(bench: Bench) -> Work:
    # ONNX Runtime stores all the scores, which takes many gigabytes. Its optimizer does not fuse this attention.
    slow = ["ONNX Runtime, plain"]
    peers = [*slow, "OpenVINO", "OpenVINO, SDPA", "PyTorch"]
    return replace(base_rows(bench, LONG_ROW, 1, 1, GRANITE), peers=peers, slow_peers=slow)


def converted(bench: Bench, work: Work) -> Path:
    folder = bench.work / work.model.split("/")[1]
    if not (folder / "done").exists():
        folder.mkdir(exist_ok=True)
        calibration = bench.save("calibration.json", work.rows[:: max(1, len(work.rows) // 24)])
        int8 = ["int8"] if work.model in (QA_MODEL, SENTENCE_MODEL) else []
        command = [sys.executable, HERE / "export.py", checkpoint(work.model), calibration, folder, *int8]
        subprocess.run([*ISOLATED, *map(str, command)], check=True)
        (folder / "done").touch()
    return folder


def best_setting(bench: Bench, side: Side, key: str, work: Work, rows: Path) -> dict[str, Any]:
    """The peer's fastest batch size and number of streams, found once on a third of the work."""
    file = bench.work / "settings.json"
    known: dict[str, dict[str, Any]] = json.loads(file.read_text()) if file.exists() else {}
    if len(work.batch_sizes) == 1:
        return {"streams": 1, "batch_size": work.batch_sizes[0]}
    if key not in known:
        rates = {}
        for streams in [1] if key.startswith("candle") else sorted({1, bench.threads}):
            best = 0.0
            for size in work.batch_sizes:
                reply = side.run(rows=rows, batch_size=size, streams=streams, every=3)
                rate = rates[streams, size] = reply["tokens"] / reply["seconds"]
                if rate < 0.95 * best:
                    break
                best = max(best, rate)
        known[key] = dict(zip(["streams", "batch_size"], max(rates, key=rates.__getitem__), strict=True))
        bench.save(file.name, known)
    return known[key]


def peer_commands(bench: Bench, work: Work, precision: str) -> dict[str, list[object]]:
    folder = converted(bench, work)
    commands: dict[str, list[object]] = {
        name: [sys.executable, HERE / "encoder_peer.py", name, folder, precision, bench.threads]
        for name in work.peers
        if name != "candle"
    }
    if "candle" in work.peers and precision == "f32":
        commands["candle"] = [ROOT / "target/peers/candle/release/candle-side", folder / "pytorch"]
    return commands


def contest(
    bench: Bench, work: Work, precision: str, stack: ExitStack
) -> tuple[dict[str, Callable[[], float]], dict[str, FirstRun]]:
    """Starts every side and runs it once. Gives a way to time each that takes turns, and every first run."""
    commands, threads = peer_commands(bench, work, precision), bench.threads
    order = sorted(range(len(work.rows)), key=lambda index: -len(work.rows[index]))
    rows, saved = bench.save(f"sorted {work.name}.json", [work.rows[index] for index in order]), bench.work / "output"

    ours = stack.enter_context(bench.diptych(work.model, precision))
    seconds, peak = ours.seconds(**work.request, save=saved), ours.peak_megabytes()
    timers: dict[str, Callable[[], float]] = {DIPTYCH: functools.partial(ours.seconds, **work.request)}
    first_runs = {DIPTYCH: FirstRun(f"peak {peak:.0f} MB", np.fromfile(saved, np.float32), seconds, peak)}
    for name, command in commands.items():
        with ExitStack() as briefly:
            side = (briefly if name in work.slow_peers else stack).enter_context(Side([*ISOLATED, *command], threads))
            setting = best_setting(bench, side, f"{name}, {work.name}, {precision}, {threads} threads", work, rows)
            seconds, peak = side.seconds(rows=rows, every=1, save=saved, **setting), side.peak_megabytes()
        if name not in work.slow_peers:
            timers[name] = functools.partial(side.seconds, rows=rows, every=1, **setting)
        ends = np.cumsum([len(work.rows[index]) for index in order])
        states = dict(
            zip(order, np.split(np.fromfile(saved, np.float32).reshape(ends[-1], -1), ends[:-1]), strict=True)
        )
        output = work.reduce([states[index] for index in range(len(order))]).ravel()
        first_runs[name] = FirstRun(f"{setting['streams']} × {setting['batch_size']}", output, seconds, peak)
    return timers, first_runs


def agreement(title: str, first_runs: dict[str, FirstRun]) -> Check:
    ours = first_runs[DIPTYCH].output
    gap = float(np.max([np.abs(run.output - ours).max() for run in first_runs.values()]) / np.abs(ours).max())
    return Check(f"{title}: difference from the peers' outputs", f"within {gap:.0e} of the largest", gap <= TOLERANCE)


def compare(bench: Bench, work: Work, precision: str, title: str, unit: str, target: float) -> Findings:
    with ExitStack() as stack:
        timers, first_runs = contest(bench, work, precision, stack)
        if precision == "int8":
            full = stack.enter_context(bench.diptych(work.model))
            full.run(**work.request)
            timers["f32"] = functools.partial(full.seconds, **work.request)
        seconds = bench.take_turns(timers)
    count = QUESTIONS if work.name == "questions" else len(work.rows)
    turns = {name: [1000 * s / count if unit == "ms" else count / s for s in each] for name, each in seconds.items()}
    notes = {name: run.note for name, run in first_runs.items()}
    if precision == "int8":
        gain = float(np.median(np.divide(turns[DIPTYCH], turns.pop("f32"))))
        check = Check(f"{title}: speed relative to Diptych's f32", f"{gain:.2f} times", gain >= 1)
    else:
        check = agreement(title, first_runs)
    return [Result(title, unit, turns, target, notes=notes), check]


def int8_target() -> float:
    return 1.3 if "vnni" in Path("/proc/cpuinfo").read_text() else 1.15


def questions(bench: Bench) -> Findings:
    return compare(bench, answering(bench), "f32", "SQuAD, DistilBERT, f32", "questions/s", 1.25)


def questions_int8(bench: Bench) -> Findings:
    return compare(bench, answering(bench), "int8", "SQuAD, DistilBERT, int8", "questions/s", int8_target())


def sentences(bench: Bench) -> Findings:
    return compare(bench, embedding(bench), "f32", "STS-B, MiniLM-L6, f32", "sentences/s", 1.25)


def sentences_int8(bench: Bench) -> Findings:
    return compare(bench, embedding(bench), "int8", "STS-B, MiniLM-L6, int8", "sentences/s", int8_target())


def mpnet(bench: Bench) -> Findings:
    return compare(bench, mpnet_work(bench), "f32", "STS-B, all-mpnet-base-v2, f32", "sentences/s", 1)


def modernbert(bench: Bench) -> Findings:
    return compare(bench, modernbert_work(bench), "f32", "STS-B, ModernBERT-base, f32", "sentences/s", 1)


def f32_megabytes(model: str) -> float:
    with safe_open(checkpoint(model) / "model.safetensors", "np") as file:
        return float(sum(4 * math.prod(file.get_slice(name).get_shape()) for name in file.offset_keys()) / 1e6)


def long_row(bench: Bench) -> Findings:
    work, title = long_row_work(bench), f"One row of {LONG_ROW:,} tokens, granite-small"
    with ExitStack() as stack:
        timers, first_runs = contest(bench, work, "f32", stack)
        turns = bench.take_turns(timers)
    notes = {name: f"peak {run.peak_megabytes:,.0f} MB" for name, run in first_runs.items()}
    result = Result(title, "s", turns, 2, notes=notes)
    weights, used = f32_megabytes(GRANITE), first_runs[DIPTYCH].peak_megabytes
    memory = f"{used:.0f} MB, with {weights:.0f} MB of weights"
    findings: Findings = [
        result,
        agreement(title, first_runs),
        Check(f"{title}: peak memory", memory, used < 1.5 * weights + 500),
    ]
    for name in work.slow_peers:
        seconds = first_runs[name].seconds
        is_slower = seconds > result.medians()[result.best_peer()]
        findings.append(Check(f"{title}: one run of {name}", f"{seconds:.1f} s, {notes[name]}", is_slower))
    return findings


def latency(bench: Bench) -> Findings:
    return [
        finding
        for length, count in [(16, 12), (128, 4)]
        for finding in compare(
            bench, base_rows(bench, length, count, 1), "f32", f"One row of {length} tokens, BERT-base", "ms", 1.15
        )
    ]


def start(bench: Bench) -> Findings:
    folder = converted(bench, answering(bench))
    np.save(folder / "span.npy", span_head()[0])
    question, context = "When does the ferry leave?", "The ferry to Bergen leaves at dawn, and returns at night."
    commands: dict[str, list[object]] = {
        DIPTYCH: [bench.binaries / "diptych", "answer", "--json", "--question", question, "--context", context],
        "ONNX Runtime": [sys.executable, HERE / "first_answer.py", folder, question, context],
    }
    printed = {}

    def run(name: str, prefix: list[str]) -> float:
        began = time.perf_counter()
        printed[name] = subprocess.check_output([*prefix, *map(str, commands[name])], text=True).strip()
        return time.perf_counter() - began

    # The first use downloads and converts the model, and brings both sides' files into the page cache.
    run(DIPTYCH, [])
    run("ONNX Runtime", ISOLATED)
    turns = bench.take_turns({name: functools.partial(run, name, ISOLATED) for name in commands})
    answer = json.loads(printed[DIPTYCH])["answer"]["text"]
    same = Check("The first answer, which the peer also gives", repr(answer), answer == printed["ONNX Runtime"])
    return [Result("Process start to first answer", "s", turns, 4), same]
