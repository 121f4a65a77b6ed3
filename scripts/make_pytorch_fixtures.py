"""Saves one tiny random BERT as safetensors, and in each of the ways in which `torch.save` has stored weights.

Usage: python scripts/make_pytorch_fixtures.py fixtures/checkpoints
"""

import argparse
import shutil
from pathlib import Path

import torch
import transformers

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "The", "ferry", "left", "##s", "."]


def scattered(tensor: torch.Tensor) -> torch.Tensor:
    """The same values as doubles, in column order, and not at the start of their storage."""
    padded = torch.cat([torch.zeros(3), tensor.t().flatten()]).double()
    return padded[3:].view(tensor.t().shape).t()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    torch.manual_seed(2018)
    config = transformers.BertConfig(
        vocab_size=len(VOCABULARY),
        hidden_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=12,
        max_position_embeddings=16,
    )
    model = transformers.BertForPreTraining(config)
    for parameter in model.parameters():
        # Both types of 16 bits hold these exactly.
        parameter.data.copy_(torch.randint(-128, 128, parameter.shape) / 256)
    model.save_pretrained(out / "safetensors")
    (out / "safetensors/vocab.txt").write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")

    folder, state = out / "pytorch", model.state_dict()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    torch.save(state, folder / "zip.bin")
    old = {name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): t for name, t in state.items()}
    old["bert.embeddings.position_ids"] = torch.arange(16).expand(1, -1)
    torch.save(old, folder / "legacy.bin", _use_new_zipfile_serialization=False)
    halves = {name: t.half() if name.endswith("bias") else t.bfloat16() for name, t in state.items()}
    torch.save(halves, folder / "halves.bin", pickle_protocol=5)
    torch.save({name: torch.nn.Parameter(scattered(t)) for name, t in state.items()}, folder / "views.bin")
    torch.save(torch.nn.Linear(1, 1), folder / "module.bin")


if __name__ == "__main__":
    main()
