"""Span training in PyTorch and transformers, as the reference for Diptych's results and the peer for its speed."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering

BETA2 = 0.999

# Applied in order, these turn the name of a weight in transformers into Diptych's.
RENAMES = [
    (r"^(bert|distilbert|roberta|electra|ernie)\.", ""),
    (r"^(encoder|transformer)\.layer\.", "layers."),
    (r"^qa_outputs", "span"),
    (r"^embeddings_project", "embeddings.projection"),
    (r"token_type_embeddings", "type"),
    (r"(word|position|task)(_type)?_embeddings", r"\1"),
    (r"attention\.(self\.(query|key|value)|[qkv]_lin)", "attention.qkv"),
    (r"attention\.(output\.dense|out_lin)", "attention.output"),
    (r"attention\.output\.LayerNorm|sa_layer_norm", "attention.norm"),
    (r"intermediate\.dense|ffn\.lin1", "feed_forward.expand"),
    (r"output\.dense|ffn\.lin2", "feed_forward.contract"),
    (r"output\.LayerNorm|output_layer_norm", "feed_forward.norm"),
    (r"LayerNorm", "norm"),
]


def under_diptych_names(tensors: Iterable[tuple[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
    """Flat copies on the CPU. Query, key and value come in that order, and are joined."""
    parts: dict[str, list[torch.Tensor]] = {}
    for name, tensor in tensors:
        for pattern, replacement in RENAMES:
            name = re.sub(pattern, replacement, name)
        parts.setdefault(name, []).append(tensor.detach().flatten().cpu())
    return {name: torch.cat(pieces) for name, pieces in parts.items()}


@dataclass(frozen=True)
class Window:
    """One training example."""

    word_ids: list[int]
    type_ids: list[int]
    start: int
    end: int


def read_batches(file: Path) -> list[tuple[list[Window], float]]:
    """Each step's windows and learning rate, from a file that `diptych train qa --write-batches` wrote."""
    columns = ["input_word_ids", "input_type_ids", "start_position", "end_position"]
    return [
        ([Window(*row) for row in zip(*(line[column] for column in columns), strict=True)], line["learning_rate"])
        for line in map(json.loads, file.read_text().splitlines())
    ]


@dataclass(frozen=True)
class Batch:
    """Windows padded to the longest, already on the device."""

    word_ids: torch.Tensor
    type_ids: torch.Tensor
    mask: torch.Tensor
    labels: torch.Tensor

    @staticmethod
    def pad(windows: Sequence[Window], device: str = "cpu", multiple: int = 1) -> "Batch":
        length = multiple * math.ceil(max(len(window.word_ids) for window in windows) / multiple)

        def padded(rows: list[list[int]]) -> torch.Tensor:
            return torch.tensor([row + [0] * (length - len(row)) for row in rows], device=device)

        return Batch(
            padded([window.word_ids for window in windows]),
            padded([window.type_ids for window in windows]),
            padded([[1] * len(window.word_ids) for window in windows]),
            torch.tensor([[window.start, window.end] for window in windows], device=device),
        )


class SpanModel(torch.nn.Module):
    """A question-answering model of transformers, with padding masked out of its loss."""

    def __init__(self, handle: Path | str, **config: Any) -> None:  # noqa: ANN401
        super().__init__()
        config.setdefault("attn_implementation", "sdpa")
        self.model = AutoModelForQuestionAnswering.from_pretrained(handle, **config)

    def logits(self, batch: Batch) -> torch.Tensor:
        """[batch, length, 2]"""
        types = {} if self.model.config.model_type == "distilbert" else {"token_type_ids": batch.type_ids}
        output = self.model(input_ids=batch.word_ids, attention_mask=batch.mask, **types)
        return torch.stack([output.start_logits, output.end_logits], dim=-1)

    def forward(self, batch: Batch) -> torch.Tensor:
        logits = self.logits(batch).masked_fill(batch.mask[..., None] == 0, -math.inf)
        return torch.nn.functional.cross_entropy(logits, batch.labels)

    def gradients(self) -> dict[str, torch.Tensor]:
        """Each flat gradient, under Diptych's name for its variable."""
        return under_diptych_names((name, p.grad) for name, p in self.model.named_parameters() if p.grad is not None)


class Optimizer:
    """PyTorch's fused AdamW with clipping, set up to make the updates that Diptych defines."""

    def __init__(
        self, model: SpanModel, weight_decay: float = 0.0, epsilon: float = 1e-8, max_gradient_norm: float = 1.0
    ) -> None:
        self.parameters = list(model.parameters())
        groups = [
            {"params": [p for p in self.parameters if p.ndim > 1], "weight_decay": weight_decay},
            {"params": [p for p in self.parameters if p.ndim == 1], "weight_decay": 0.0},
        ]
        self.adamw = torch.optim.AdamW(groups, betas=(0.9, BETA2), fused=True)
        self.epsilon, self.max_gradient_norm, self.updates = epsilon, max_gradient_norm, 0

    def clip(self) -> torch.Tensor:
        """Clips the gradient, and gives its norm before that."""
        return torch.nn.utils.clip_grad_norm_(self.parameters, self.max_gradient_norm)

    def apply(self, learning_rate: float) -> None:
        """Updates the weights from their gradients, and clears those."""
        self.updates += 1
        for group in self.adamw.param_groups:
            # Diptych adds epsilon before bias correction, and PyTorch after.
            group.update(lr=learning_rate, eps=self.epsilon / math.sqrt(1 - BETA2**self.updates))
        self.adamw.step()
        self.adamw.zero_grad()

    def minimize(self, loss: torch.Tensor, learning_rate: float) -> None:
        """A whole update. It never waits for the device."""
        torch.autograd.backward(loss)
        self.clip()
        self.apply(learning_rate)
