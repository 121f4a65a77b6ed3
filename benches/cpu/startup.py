"""The time from the start of a process to its first answer."""

import functools
import json
import subprocess
import sys
import time

import numpy as np

from conversion import exported
from findings import DIPTYCH, Check, Findings, Result
from sides import HERE, ISOLATED, QA_MODEL, Bench
from workloads import span_head

DEFAULT = "ONNX Runtime, default settings"
TUNED = "ONNX Runtime, tuned for start-up"


def start(bench: Bench) -> Findings:
    folder = exported(bench, QA_MODEL)
    np.save(folder / "span.npy", span_head()[0])
    question, context = "When does the ferry leave?", "The ferry to Bergen leaves at dawn, and returns at night."
    peer: list[object] = [sys.executable, HERE / "first_answer.py", folder, question, context]
    subprocess.run([*ISOLATED, *map(str, peer), "prepare"], check=True, capture_output=True)
    commands: dict[str, list[object]] = {
        DIPTYCH: [bench.binaries / "diptych", "answer", "--json", "--question", question, "--context", context],
        DEFAULT: [*peer, "default"],
        TUNED: [*peer, "tuned"],
    }
    printed = {}

    def run(name: str, prefix: list[str]) -> float:
        began = time.perf_counter()
        printed[name] = subprocess.check_output([*prefix, *map(str, commands[name])], text=True).strip()
        return time.perf_counter() - began

    # The first use downloads and converts the model, and brings both sides' files into the page cache.
    run(DIPTYCH, [])
    run(DEFAULT, ISOLATED)
    run(TUNED, ISOLATED)
    turns = bench.take_turns({name: functools.partial(run, name, ISOLATED) for name in commands})
    answer = json.loads(printed[DIPTYCH])["answer"]["text"]
    same = Check(
        "The first answer, which the peer also gives", repr(answer), answer == printed[DEFAULT] == printed[TUNED]
    )
    title = "Process start to first answer"
    return [
        Result(title, "s", {name: turns[name] for name in (DIPTYCH, DEFAULT)}, 8),
        Result(f"{title}, against a tuned peer", "s", {name: turns[name] for name in (DIPTYCH, TUNED)}, 1),
        same,
    ]
