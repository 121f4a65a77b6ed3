"""Span training in PyTorch and transformers, as the reference for Diptych's results and the peer for its speed."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForQuestionAnswering, AutoModelForTokenClassification, PreTrainedConfig

BETA2 = 0.999

# Applied in order, these turn the name of a weight in transformers into Diptych's.
RENAMES = [
    (r"^(bert|distilbert|roberta|electra|ernie|albert|mpnet|deberta|model|nomic_bert|gte)\.", ""),
    (r"^(encoder|transformer)\.layer\.|^encoder\.albert_layer_groups\.0\.albert_layers\.", "layers."),
    (r"^(qa_outputs|classifier)", "span"),
    (r"^head\.dense", "transform"),
    (r"^head\.norm", "norm"),
    (r"^(embeddings_project|encoder\.embedding_hidden_mapping_in)", "embeddings.projection"),
    (r"^encoder\.relative_attention_bias", "embeddings.relative_bias"),
    (r"^encoder\.rel_embeddings", "embeddings.relative_position"),
    (r"^encoder\.LayerNorm", "embeddings.relative_norm"),
    (r"token_type_embeddings", "type"),
    (r"tok_embeddings", "word"),
    (r"(word|position|task)(_type)?_embeddings", r"\1"),
    (r"attention\.((self\.)?(query|key|value)(_proj)?|[qkv]_lin|attn\.[qkv])", "attention.qkv"),
    (r"attn\.Wqkv|self_attn\.[qkv]_proj", "attention.qkv"),
    (r"attention\.((output\.)?dense|out_lin|attn\.o)|attn\.Wo|self_attn\.o_proj", "attention.output"),
    (r"attention\.(output\.)?LayerNorm|sa_layer_norm|attn_norm|post_attention_layernorm", "attention.norm"),
    (r"intermediate\.dense|ffn(\.lin1|(?=\.(weight|bias)))|mlp\.(Wi|up_proj|gate_proj)", "feed_forward.expand"),
    (r"output\.dense|ffn\.lin2|ffn_output|mlp\.(Wo|down_proj)", "feed_forward.contract"),
    (r"output\.LayerNorm|(output|full_layer)_layer_norm|mlp_norm|post_mlp_layernorm", "feed_forward.norm"),
    (r"LayerNorm", "norm"),
]


def has_span_class(config: PreTrainedConfig) -> bool:
    return config.model_type not in ("nomic_bert", "gte")


def span_class(config: PreTrainedConfig) -> Any:  # noqa: ANN401
    """Where transformers has no class for question answering, a tagger with two labels has the same layers."""
    return AutoModelForQuestionAnswering if has_span_class(config) else AutoModelForTokenClassification


def span_logits(output: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """[batch, length, 2], from the output of a `span_class`."""
    return output["logits"] if "logits" in output else torch.stack([output["start_logits"], output["end_logits"]], -1)


def takes_type_ids(config: PreTrainedConfig) -> bool:
    return bool(getattr(config, "type_vocab_size", 0))


def under_diptych_names(tensors: Iterable[tuple[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
    """Flat copies on the CPU. Query, key and value are joined in that order, and a gate follows its other half."""
    parts: dict[str, list[torch.Tensor]] = {}
    for name, tensor in sorted(tensors, key=lambda named: "gate_proj" in named[0]):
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
        saved = AutoConfig.from_pretrained(handle)
        if not has_span_class(saved):
            config["key_mapping"] = {"qa_outputs": "classifier"}
        self.model = span_class(saved).from_pretrained(handle, **config)

    def logits(self, batch: Batch) -> torch.Tensor:
        """[batch, length, 2]"""
        types = {"token_type_ids": batch.type_ids} if takes_type_ids(self.model.config) else {}
        return span_logits(self.model(input_ids=batch.word_ids, attention_mask=batch.mask, **types))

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
