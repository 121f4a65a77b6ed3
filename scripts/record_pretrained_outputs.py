"""Records what transformers and sentence-transformers compute with pretrained encoders.

Usage: python scripts/record_pretrained_outputs.py fixtures/pretrained/encoders.jsonl
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from sentence_transformers import SentenceTransformer

EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "ibm-granite/granite-embedding-small-english-r2",
]
MODELS = [
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-cased-distilled-squad",
    "deepset/roberta-base-squad2",
    "FacebookAI/xlm-roberta-base",
    *EMBEDDERS,
    "answerdotai/ModernBERT-base",
    "albert/albert-base-v2",
]
# Some checkpoints ask for bf16.
LOADING: dict[str, Any] = {"attn_implementation": "eager", "dtype": torch.float32}

TEXTS: list[tuple[str, str | None]] = [
    ("Snow fell.", None),
    ("When does the library open?", "Café №5 opens at nine in Oslo. 图书馆周二九点开门。"),
    ("A literal <pad> or [PAD] is a token like any other.", None),
    (" ".join(f"Ferry {number} left the old harbour at dawn." for number in range(30)), None),
]

SAMPLES = 256


def sample(tensor: torch.Tensor) -> dict[str, Any]:
    """Evenly spaced values of the flattened tensor. The step shares no factor with the widths 384 and 768."""
    values = tensor.flatten()
    step = len(values) // SAMPLES // 6 * 6 + 1 if len(values) > 6 * SAMPLES else 5
    return {"step": step, "values": [float(f"{value:.7g}") for value in values[::step].tolist()]}


@torch.no_grad()
def record(name: str) -> Iterator[dict[str, Any]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model, loading = transformers.AutoModel.from_pretrained(name, output_loading_info=True, **LOADING)
    # transformers makes up a pooler that the checkpoint lacks.
    has_pooler = hasattr(model, "pooler") and not any("pooler" in key for key in loading["missing_keys"])
    embedder = SentenceTransformer(name, device="cpu", model_kwargs=dict(LOADING)) if name in EMBEDDERS else None
    for text, text_b in TEXTS:
        encoding = tokenizer(text, text_b, return_tensors="pt")
        features = model.eval()(**encoding)
        embedding = embedder.encode(text, convert_to_tensor=True) if embedder and text_b is None else None
        yield {
            "model": name,
            "text": text,
            "text_b": text_b,
            "input_word_ids": encoding["input_ids"][0].tolist(),
            "sequence_output": sample(features.last_hidden_state),
            "pooled_output": sample(features.pooler_output) if has_pooler else None,
            "embedding": None if embedding is None else sample(embedding),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the file that gets a line for each model and text")
    out = parser.parse_args().out
    cases = [case for name in MODELS for case in record(name)]
    lines = (json.dumps(case, ensure_ascii=False, separators=(",", ":")) + "\n" for case in cases)
    out.write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
