"""PyTorch and transformers, as the reference for results and as the peer for speed."""

import time
from dataclasses import dataclass
from pathlib import Path

import torch

from span_model import Batch, Optimizer, SpanModel
from workload import Workload

# Tensor cores want lengths that are a multiple of this.
LENGTH_MULTIPLE = 8


@dataclass(frozen=True)
class Reference:
    """Results on the first batch, in f32 with dropout off."""

    logits: torch.Tensor
    gradients: dict[str, torch.Tensor]
    losses: list[float]

    @staticmethod
    def compute(folder: Path, workload: Workload, device: str) -> "Reference":
        model = SpanModel(folder / "model").to(device).eval()
        batch = Batch.pad(workload.batches[0], device, LENGTH_MULTIPLE)
        logits = model.logits(batch)[batch.mask == 1].detach().flatten().cpu()
        model(batch).backward()
        gradients = model.gradients()
        model.zero_grad()

        optimizer = Optimizer(model, workload.weight_decay)
        losses = []
        for _ in range(workload.repeated_steps):
            loss = model(batch)
            losses.append(loss.item())
            optimizer.minimize(loss, workload.learning_rate)
        return Reference(logits, gradients, losses)


class Peer:
    """Fine-tuning in bf16 autocast with fused attention and AdamW, never waiting for the device within a pass."""

    def __init__(self, folder: Path, workload: Workload, device: str, compiled: bool) -> None:
        self.device = device
        self.model = SpanModel(folder / "model").to(device).train()
        self.loss = torch.compile(self.model, dynamic=True) if compiled else self.model
        self.optimizer = Optimizer(self.model, workload.weight_decay)
        self.learning_rate = workload.learning_rate
        self.batches = [Batch.pad(windows, device, LENGTH_MULTIPLE) for windows in workload.batches]

    def train_once(self) -> float:
        """Takes a step on every batch, and gives the seconds that it took."""
        start = time.perf_counter()
        for batch in self.batches:
            with torch.autocast(self.device, dtype=torch.bfloat16):
                loss = self.loss(batch)
            self.optimizer.minimize(loss, self.learning_rate)
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start
