"""Diptych's tokenizer, with offsets, beside peers that are asked for ids alone."""

import functools
import gzip
import json
import sys
from contextlib import ExitStack

from sides import BASE_MODEL, DIPTYCH, HERE, ISOLATED, ROOT, Bench, Check, Findings, Result, Side, checkpoint

LANGUAGES = [
    ("English", "squad/dev-v1.1.json.gz", BASE_MODEL),
    ("Chinese", "cmrc2018/cmrc2018_train.json.gz", "google-bert/bert-base-chinese"),
]
PEERS = {
    "tokenizers 1.0": (ROOT / "target/peers/tokenizers-1/bin/python", "tokenizers"),
    "tokenizers 0.23": (sys.executable, "tokenizers"),
    "TF Text": (ROOT / ".venv-tensorflow/bin/python", "tensorflow-text"),
}


def megabytes_a_second(side: Side, request: dict[str, object], size: int, repeat: int) -> float:
    return repeat * size / 1e6 / side.seconds(**request, repeat=repeat)


def tokenizing(bench: Bench) -> Findings:
    findings: Findings = []
    for language, file, model in LANGUAGES:
        articles = json.loads(gzip.decompress((bench.data / file).read_bytes()))["data"]
        texts = [paragraph["context"] for article in articles for paragraph in article["paragraphs"]]
        request: dict[str, object] = {"work": "tokenize", "input": bench.save("texts.json", texts)}
        size, saved = len("".join(texts).encode()), bench.work / "ids.json"
        with ExitStack() as stack:
            sides = {DIPTYCH: stack.enter_context(bench.diptych(model))}
            for name, (python, library) in PEERS.items():
                command = [*ISOLATED, python, HERE / "tokenizer_peer.py", library, checkpoint(model)]
                sides[name] = stack.enter_context(Side(command, bench.threads))
            ids, timers = {}, {}
            for name, side in sides.items():
                # Each turn lasts about half a second.
                repeat = max(1, round(0.5 / side.seconds(**request, repeat=1, save=saved)))
                ids[name] = json.loads(saved.read_text())
                timers[name] = functools.partial(megabytes_a_second, side, request, size, repeat)
            turns = bench.take_turns(dict(timers))
        same = {name: sum(a == b for a, b in zip(ids[DIPTYCH], ids[name], strict=True)) for name in PEERS}
        found = ", ".join(f"{name} {count:,}" for name, count in same.items())
        findings += [
            Result(f"Tokenizing {language}", "MB/s", turns, 2, rival="tokenizers 1.0"),
            # The other two have dialects of their own.
            Check(
                f"{language}: of {len(texts):,} texts, those with the same ids as Diptych's",
                found,
                same["tokenizers 0.23"] == len(texts),
            ),
        ]
    return findings
