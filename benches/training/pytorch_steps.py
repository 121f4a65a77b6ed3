"""PyTorch's side of speed.py. It keeps its model, and answers each JSON line of standard input with one.

A request names an `attention`, whether the model is `compiled`, and the `steps` to take, as indices of batches.
"""

import argparse
import functools
import json
import math
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers

sys.path.append(str(Path(__file__).parents[2] / "scripts"))

from span_model import Batch, Optimizer, SpanModel, Window, read_batches

LEARNING_RATE = 3e-5


def grouped_by_length(batches: list[list[Window]]) -> list[list[Window]]:
    windows = sorted((window for batch in batches for window in batch), key=lambda window: len(window.word_ids))
    size = len(batches[0])
    return [windows[first : first + size] for first in range(0, len(windows), size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--batches", type=Path, required=True, help="a file from `diptych train qa --write-batches`")
    parser.add_argument("--precision", choices=["f32", "bf16"], required=True)
    parser.add_argument("--weight-decay", type=float, required=True)
    parser.add_argument("--best-case", action="store_true", help="group the examples by length, and flush denormals")
    arguments = parser.parse_args()

    # Threads inherit this setting, so it comes before any work starts them.
    torch.set_flush_denormal(arguments.best_case)
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    windows = [batch for batch, _ in read_batches(arguments.batches)]
    batches = [Batch.pad(batch) for batch in (grouped_by_length(windows) if arguments.best_case else windows)]

    @functools.cache
    def load(attention: str, compiled: bool) -> tuple[Callable[[Batch], torch.Tensor], Optimizer]:
        model = SpanModel(arguments.model, attn_implementation=attention).train()
        return torch.compile(model, dynamic=True) if compiled else model, Optimizer(model, arguments.weight_decay)

    for request in map(json.loads, sys.stdin):
        loss_of, optimizer = load(request["attention"], request["compiled"])
        start = time.perf_counter()
        for step in request["steps"]:
            with torch.autocast("cpu", torch.bfloat16, enabled=arguments.precision == "bf16"):
                loss = loss_of(batches[step])
            optimizer.minimize(loss, LEARNING_RATE)
            if not math.isfinite(loss.item()):
                sys.exit(f"PyTorch's loss is {loss.item()}, so its time would mean nothing")
        seconds = time.perf_counter() - start
        peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"seconds": seconds, "peak_megabytes": peak_megabytes}), flush=True)


if __name__ == "__main__":
    main()
