"""ONNX Runtime's side of compare.py, in a process of its own so that its memory can be measured.

For each batch size on standard input it runs every row and prints a JSON line. Only `session.run` is timed.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray


def padded(rows: list[list[int]]) -> dict[str, NDArray[np.int64]]:
    ids = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    mask = np.zeros_like(ids)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
        mask[index, : len(row)] = 1
    return {"input_ids": ids, "attention_mask": mask}


def serve(graph: Path, rows: list[list[int]], threads: int) -> None:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    longest_first = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
    for size in map(int, sys.stdin):
        batches = [longest_first[first : first + size] for first in range(0, len(rows), size)]
        feeds = [padded([rows[index] for index in batch]) for batch in batches]
        start = time.perf_counter()
        outputs = [session.run(None, feed) for feed in feeds]
        seconds = time.perf_counter() - start
        logits = {
            index: [starts[at].tolist(), ends[at].tolist()]
            for batch, (starts, ends) in zip(batches, outputs, strict=True)
            for at, index in enumerate(batch)
        }
        print(json.dumps({"seconds": seconds, "logits": [logits[index] for index in range(len(rows))]}), flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text()), int(sys.argv[3]))
