"""Diptych's tokenizer, with offsets, beside peers that are asked for ids alone."""

import functools
import gzip
import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import snapshot_download

from findings import DIPTYCH, Check, Findings, Result
from sides import BASE_MODEL, HERE, ISOLATED, ROOT, Bench, Side


class Workload(NamedTuple):
    title: str
    file: str
    model: str
    target: float
    """The least speed, as a multiple of that of tokenizers 1.0."""


ENGLISH, CHINESE = "squad/dev-v1.1.json.gz", "cmrc2018/cmrc2018_train.json.gz"
WORD_PIECE = [
    Workload("English", ENGLISH, BASE_MODEL, 2),
    Workload("Chinese", CHINESE, "google-bert/bert-base-chinese", 2),
]
BPE_AND_UNIGRAM = [
    # For BPE, tokenizers 1.0 finds ids alone faster than Diptych finds ids and offsets. These targets catch a regression.
    Workload("English, BPE of RoBERTa", ENGLISH, "FacebookAI/roberta-base", 0.3),
    Workload("English, BPE of ModernBERT", ENGLISH, "answerdotai/ModernBERT-base", 0.3),
    Workload("English, Unigram of ALBERT", ENGLISH, "albert/albert-base-v2", 2),
    Workload("English, Unigram of XLM-R", ENGLISH, "FacebookAI/xlm-roberta-base", 2),
    Workload("Chinese, Unigram of XLM-R", CHINESE, "FacebookAI/xlm-roberta-base", 0.5),
]
# The Python that runs each peer, and its library.
Peers = dict[str, tuple[Path | str, str]]
PEERS: Peers = {
    "tokenizers 1.0": (ROOT / "target/peers/tokenizers-1/bin/python", "tokenizers"),
    "tokenizers 0.23": (sys.executable, "tokenizers"),
}
WORD_PIECE_PEERS = PEERS | {"TF Text": (ROOT / ".venv-tensorflow/bin/python", "tensorflow-text")}


def megabytes_a_second(side: Side, request: dict[str, object], size: int, repeat: int) -> float:
    return repeat * size / 1e6 / side.seconds(**request, repeat=repeat)


def tokenizing(bench: Bench) -> Findings:
    return compare(bench, WORD_PIECE, WORD_PIECE_PEERS)


def bpe_and_unigram(bench: Bench) -> Findings:
    return compare(bench, BPE_AND_UNIGRAM, PEERS)


def compare(bench: Bench, workloads: list[Workload], peers: Peers) -> Findings:
    findings: Findings = []
    for title, file, model, target in workloads:
        folder = snapshot_download(model, allow_patterns=["tokenizer.json", "vocab.txt"])
        articles = json.loads(gzip.decompress((bench.data / file).read_bytes()))["data"]
        texts = [paragraph["context"] for article in articles for paragraph in article["paragraphs"]]
        request: dict[str, object] = {"work": "tokenize", "input": bench.save("texts.json", texts)}
        size, saved = len("".join(texts).encode()), bench.work / "ids.json"
        with ExitStack() as stack:
            sides = {DIPTYCH: stack.enter_context(bench.diptych(model))}
            for name, (python, library) in peers.items():
                command = [*ISOLATED, python, HERE / "tokenizer_peer.py", library, folder]
                sides[name] = stack.enter_context(Side(command, bench.threads))
            ids, timers = {}, {}
            for name, side in sides.items():
                # Each turn lasts about half a second.
                repeat = max(1, round(0.5 / side.seconds(**request, repeat=1, save=saved)))
                ids[name] = json.loads(saved.read_text())
                timers[name] = functools.partial(megabytes_a_second, side, request, size, repeat)
            turns = bench.take_turns(dict(timers))
        same = {name: sum(a == b for a, b in zip(ids[DIPTYCH], ids[name], strict=True)) for name in peers}
        found = ", ".join(f"{name} {count:,}" for name, count in same.items())
        findings += [
            Result(f"Tokenizing {title}", "MB/s", turns, target, rival="tokenizers 1.0"),
            # The other two have dialects of their own.
            Check(
                f"{title}: of {len(texts):,} texts, those with the same ids as Diptych's",
                found,
                same["tokenizers 0.23"] == len(texts),
            ),
        ]
    return findings
