"""PyTorch and transformers, as the reference for results and as the peer for speed."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from transformers import BertForQuestionAnswering

from workload import Window, Workload

# Tensor cores want lengths that are a multiple of this.
LENGTH_MULTIPLE = 8
EPSILON = 1e-8
BETA2 = 0.999

LAYER_NAMES = {
    "attention.output": "attention.output.dense",
    "attention.norm": "attention.output.LayerNorm",
    "feed_forward.expand": "intermediate.dense",
    "feed_forward.contract": "output.dense",
    "feed_forward.norm": "output.LayerNorm",
}


@dataclass(frozen=True)
class Batch:
    """Windows padded to the longest, already on the device."""

    word_ids: torch.Tensor
    type_ids: torch.Tensor
    mask: torch.Tensor
    labels: torch.Tensor

    @staticmethod
    def pad(windows: list[Window], device: str) -> "Batch":
        length = LENGTH_MULTIPLE * math.ceil(max(len(window.word_ids) for window in windows) / LENGTH_MULTIPLE)

        def padded(rows: list[list[int]]) -> torch.Tensor:
            return torch.tensor([row + [0] * (length - len(row)) for row in rows], device=device)

        return Batch(
            padded([window.word_ids for window in windows]),
            padded([window.type_ids for window in windows]),
            padded([[1] * len(window.word_ids) for window in windows]),
            torch.tensor([[window.start, window.end] for window in windows], device=device),
        )


class SpanModel(torch.nn.Module):
    """The saved model, with padding masked out of its loss."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model = BertForQuestionAnswering.from_pretrained(folder / "model", attn_implementation="sdpa")

    def logits(self, batch: Batch) -> torch.Tensor:
        """[batch, length, 2]"""
        output = self.model(input_ids=batch.word_ids, token_type_ids=batch.type_ids, attention_mask=batch.mask)
        return torch.stack([output.start_logits, output.end_logits], dim=-1)

    def forward(self, batch: Batch) -> torch.Tensor:
        logits = self.logits(batch).masked_fill(batch.mask[..., None] == 0, -math.inf)
        return torch.nn.functional.cross_entropy(logits, batch.labels)

    def optimizer(self, workload: Workload) -> torch.optim.AdamW:
        groups = [
            {"params": [p for p in self.parameters() if p.ndim > 1], "weight_decay": workload.weight_decay},
            {"params": [p for p in self.parameters() if p.ndim == 1], "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, lr=workload.learning_rate, eps=EPSILON, fused=True)

    def update(self, loss: torch.Tensor, optimizer: torch.optim.AdamW) -> None:
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    def gradients(self) -> dict[str, torch.Tensor]:
        """Each flat gradient, under Diptych's name for its variable."""
        theirs = {name: p.grad.flatten().cpu() for name, p in self.model.named_parameters() if p.grad is not None}
        tables = {"word": "word", "position": "position", "type": "token_type"}
        ours = {f"embeddings.{our}.weight": theirs.pop(f"bert.embeddings.{their}_embeddings.weight") for our, their in tables.items()}
        for kind in ["weight", "bias"]:
            ours[f"embeddings.norm.{kind}"] = theirs.pop(f"bert.embeddings.LayerNorm.{kind}")
            ours[f"span.{kind}"] = theirs.pop(f"qa_outputs.{kind}")
            for layer in range(self.model.config.num_hidden_layers):
                stem = f"bert.encoder.layer.{layer}"
                parts = [theirs.pop(f"{stem}.attention.self.{part}.{kind}") for part in ["query", "key", "value"]]
                ours[f"layers.{layer}.attention.qkv.{kind}"] = torch.cat(parts)
                for our, their in LAYER_NAMES.items():
                    ours[f"layers.{layer}.{our}.{kind}"] = theirs.pop(f"{stem}.{their}.{kind}")
        return ours | theirs


@dataclass(frozen=True)
class Reference:
    """Results on the first batch, in f32 with dropout off."""

    logits: torch.Tensor
    gradients: dict[str, torch.Tensor]
    losses: list[float]

    @staticmethod
    def compute(folder: Path, workload: Workload, device: str) -> "Reference":
        model = SpanModel(folder).to(device).eval()
        batch = Batch.pad(workload.batches[0], device)
        logits = model.logits(batch)[batch.mask == 1].detach().flatten().cpu()
        model(batch).backward()
        gradients = model.gradients()
        model.zero_grad()

        optimizer = model.optimizer(workload)
        losses = []
        for step in range(1, workload.repeated_steps + 1):
            # Diptych adds epsilon before bias correction, and PyTorch after.
            for group in optimizer.param_groups:
                group["eps"] = EPSILON / math.sqrt(1 - BETA2**step)
            loss = model(batch)
            losses.append(loss.item())
            model.update(loss, optimizer)
        return Reference(logits, gradients, losses)


class Peer:
    """Fine-tuning in bf16 autocast with fused attention and AdamW, never waiting for the device within a pass."""

    def __init__(self, folder: Path, workload: Workload, device: str, compiled: bool) -> None:
        self.device = device
        self.model = SpanModel(folder).to(device).train()
        self.loss = torch.compile(self.model, dynamic=True) if compiled else self.model
        self.optimizer = self.model.optimizer(workload)
        self.batches = [Batch.pad(windows, device) for windows in workload.batches]

    def train_once(self) -> float:
        """Takes a step on every batch, and gives the seconds that it took."""
        start = time.perf_counter()
        for batch in self.batches:
            with torch.autocast(self.device, dtype=torch.bfloat16):
                loss = self.loss(batch)
            self.model.update(loss, self.optimizer)
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start
