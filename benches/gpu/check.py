"""Checks Diptych on an accelerator against PyTorch, then times fine-tuning beside it. It needs no network."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file

sys.path.append(str(Path(__file__).parents[2] / "scripts"))

from diptych_side import Job, Report
from pytorch_side import Peer, Reference
from workload import SIZES, Workload, prepare


@dataclass(frozen=True)
class Finding:
    """A measured error and its limit. NaN is within no limit."""

    what: str
    value: float
    limit: float

    def show(self) -> bool:
        passed = self.value <= self.limit
        print(f"{'pass' if passed else 'FAIL'}  {self.what}: {self.value:.2g} (limit {self.limit:g})", flush=True)
        return passed


def largest_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return float((actual - expected).abs().max() / expected.abs().max())


def relative_distance(actual: torch.Tensor, expected: torch.Tensor) -> float:
    return float((actual - expected).double().norm() / expected.double().norm())


def loss_gap(actual: list[float], expected: list[float]) -> float:
    return max(abs(a - b) for a, b in zip(actual, expected, strict=True))


def check_results(
    command: list[str], folder: Path, workload: Workload, device: str, replicas: int
) -> Iterator[Finding]:
    # Compiling takes most of the time, so the jobs run side by side.
    outputs, gradients = (
        {p: Job(command, folder, name, p) for p in ["f32", "bf16"]} for name in ["outputs", "gradients"]
    )
    steps, resume = Job(command, folder, "steps"), Job(command, folder, "resume")
    recomputed_steps = Job(command, folder, "steps", "f32", "--recompute", f"--replicas={replicas}")
    reference = Reference.compute(folder, workload, device)

    def all_gradients(report: Report) -> tuple[torch.Tensor, torch.Tensor]:
        ours = load_file(report["file"])
        if unmatched := ours.keys() ^ reference.gradients.keys():
            raise SystemExit(f"only one side has a gradient for {sorted(unmatched)}")
        return torch.cat(list(ours.values())), torch.cat([reference.gradients[name] for name in ours])

    logits = {precision: load_file(job.finish()["file"])["logits"] for precision, job in outputs.items()}
    yield Finding("f32 logits, largest error over largest value", largest_error(logits["f32"], reference.logits), 1e-4)
    yield Finding("bf16 logits, relative distance", relative_distance(logits["bf16"], reference.logits), 3e-2)
    yield Finding(
        "f32 gradients, largest error over largest value",
        largest_error(*all_gradients(gradients["f32"].finish())),
        1e-4,
    )
    yield Finding(
        "bf16 gradients, relative distance", relative_distance(*all_gradients(gradients["bf16"].finish())), 5e-2
    )
    yield Finding(
        "f32 AdamW steps, largest gap in the loss", loss_gap(steps.finish()["losses"], reference.losses), 1e-3
    )
    yield Finding(
        f"the same with --recompute --replicas {replicas}",
        loss_gap(recomputed_steps.finish()["losses"], reference.losses),
        1e-3,
    )
    report = resume.finish()
    yield Finding(
        "resumed job, largest gap in the loss", loss_gap(report["resumed_losses"], report["unbroken_losses"]), 1e-3
    )
    yield Finding(
        "resumed job, weights apart over weights moved", report["distance_apart"] / report["distance_moved"], 1e-2
    )


def compare_speed(command: list[str], folder: Path, workload: Workload, device: str, turns: int) -> Finding:
    """Prints examples a second. The first pass compiles; it also shows whether the loss falls."""
    ours = Job(command, folder, "speed", "bf16")
    first = ours.request()
    peers = {
        name: Peer(folder, workload, device, name == "torch.compile") for name in ["PyTorch eager", "torch.compile"]
    }
    first_passes = {"Diptych": first["seconds"]} | {name: peer.train_once() for name, peer in peers.items()}
    passes: dict[str, list[float]] = {name: [] for name in first_passes}
    for _ in range(turns):
        passes["Diptych"].append(ours.request()["seconds"])
        for name, peer in peers.items():
            passes[name].append(peer.train_once())
    programs = ours.finish()["programs"]

    lengths = [len(window.word_ids) for batch in workload.batches for window in batch]
    print(
        f"\nbf16 fine-tuning: {len(workload.batches)} batches of {len(workload.batches[0])}, mean length {statistics.mean(lengths):.0f}, median of {turns} turns"
    )
    rates = {name: len(lengths) / statistics.median(seconds) for name, seconds in passes.items()}
    for name, seconds in passes.items():
        spread = f"{len(lengths) / max(seconds):.0f} to {len(lengths) / min(seconds):.0f}"
        print(f"{name:>14}: {rates[name]:6.0f} examples/s ({spread}); first pass {first_passes[name]:.0f} s")
    print(
        f"Diptych compiled {programs} shapes, and is {rates['Diptych'] / max(rates[name] for name in peers):.2f} times the faster peer\n"
    )

    ends = max(len(first["losses"]) // 10, 1)
    fall = statistics.mean(first["losses"][-ends:]) / statistics.mean(first["losses"][:ends])
    return Finding("bf16 training with dropout, last losses over first", fall, 0.5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the gpu-check program")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--engine", choices=["pjrt", "tensorflow"], default="pjrt")
    parser.add_argument("--plugin", help="a PJRT plugin, in place of the one that Diptych finds")
    parser.add_argument("--size", choices=list(SIZES), help="base on a GPU and tiny on a CPU, unless given")
    parser.add_argument("--replicas", type=int, default=1, help="devices for one of the checks; timing uses one")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=100, help="batches in a timed pass")
    parser.add_argument("--turns", type=int, default=5, help="timed passes")
    arguments = parser.parse_args()

    on_gpu = arguments.device == "gpu"
    device = "cuda" if on_gpu else "cpu"
    command = [str(arguments.binary.resolve()), "--engine", arguments.engine, "--device", arguments.device]
    command += ["--plugin", arguments.plugin] if arguments.plugin else []
    size = arguments.size or ("base" if on_gpu else "tiny")
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        workload = prepare(folder, SIZES[size], arguments.batch_size, arguments.steps)
        engine = Job(command, folder, "start").finish()["engine"]
        print(
            f"BERT-{size} on {engine}, beside PyTorch {torch.__version__} and transformers {transformers.__version__}"
        )
        passed = [finding.show() for finding in check_results(command, folder, workload, device, arguments.replicas)]
        passed.append(compare_speed(command, folder, workload, device, arguments.turns).show())
    print(f"{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
