"""Records PyTorch's embeddings and gradients for the two custom backbones of examples/tests/it/backbones.rs.

Usage: python scripts/record_backbones.py artifacts/v1/preprocessor/tokenizer.json fixtures/backbones
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from transformers import ModernBertConfig, ModernBertModel
from transformers.models.modernbert.modeling_modernbert import apply_rotary_pos_emb
from transformers.models.mpnet.modeling_mpnet import MPNetEncoder

WIDTH = 16
INNER_WIDTH = 12
HEADS = 2


def modernbert(vocab_size: int) -> ModernBertModel:
    rotary = {"rope_type": "default", "rope_theta": 10_000.0}
    settings = {
        "vocab_size": vocab_size,
        "hidden_size": WIDTH,
        "intermediate_size": INNER_WIDTH,
        "num_attention_heads": HEADS,
        "num_hidden_layers": 2,
        "hidden_activation": "silu",
        "layer_types": ["full_attention", "sliding_attention"],
        "local_attention": 8,
        "rope_parameters": {"full_attention": rotary, "sliding_attention": rotary},
    }
    no_special_ids = {f"{name}_token_id": None for name in ("pad", "bos", "eos", "cls", "sep")}
    return ModernBertModel(ModernBertConfig.from_dict(settings | no_special_ids))


class Relative(nn.Module):
    """One layer with the attention options that ModernBERT lacks."""

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocab_size, WIDTH)
        self.relative_bias = nn.Embedding(8, HEADS)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.norm = nn.LayerNorm(WIDTH, eps=1e-5)
        self.up_and_gate = nn.Linear(WIDTH, 2 * WIDTH, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.words(ids)  # [1, L, H]
        query, key, value = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        positions = torch.arange(ids.shape[1])
        depth = WIDTH // HEADS
        angles = torch.outer(positions, 100.0 ** -(torch.arange(0, depth, 2) / depth) / 2.0).repeat(1, 1, 2)
        query, key = apply_rotary_pos_emb(query, key, angles.cos(), angles.sin())

        offsets = positions[None, :] - positions[:, None]
        buckets = MPNetEncoder.relative_position_bucket(offsets, num_buckets=8, max_distance=10)
        mask = self.relative_bias(buckets).permute(2, 0, 1).masked_fill(offsets.abs() > 13, -torch.inf)
        context = functional.scaled_dot_product_attention(query, key, value, mask, scale=0.6)
        x = self.norm(x + context.transpose(1, 2).flatten(2))
        up, gate = self.up_and_gate(x).chunk(2, dim=-1)
        return torch.mul(functional.gelu(gate), up)


def record(model: nn.Module, tokens_of: Callable[[Tensor], Tensor], rows: list[Tensor], path: Path) -> None:
    """Saves random weights, each row's normalized mean token, and the gradients of a weighted sum of those."""
    for name, weight in model.eval().named_parameters():
        nn.init.normal_(weight, mean=1.0 if name.endswith("norm.weight") else 0.0, std=0.4)
    embeddings = functional.normalize(torch.cat([tokens_of(ids).mean(dim=1) for ids in rows]))
    torch.autograd.backward((embeddings * torch.arange(WIDTH).cos()).sum())
    tensors = {"embeddings": embeddings.detach()}
    for name, weight in model.named_parameters():
        assert weight.grad is not None
        tensors |= {name: weight.detach(), f"gradients.{name}": weight.grad}
    save_file(tensors, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(arguments.tokenizer))
    texts = (arguments.folder / "texts.txt").read_text().splitlines()
    start, end = (tokenizer.token_to_id(token) for token in ("[CLS]", "[SEP]"))
    rows = [torch.tensor([[start, *tokenizer.encode(text, add_special_tokens=False).ids, end]]) for text in texts]

    torch.manual_seed(0)
    pre_norm = modernbert(tokenizer.get_vocab_size())
    record(pre_norm, lambda ids: pre_norm(ids).last_hidden_state, rows, arguments.folder / "pre-norm.safetensors")
    relative = Relative(tokenizer.get_vocab_size())
    record(relative, relative, rows, arguments.folder / "relative.safetensors")


if __name__ == "__main__":
    main()
