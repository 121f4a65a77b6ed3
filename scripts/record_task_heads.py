"""Records transformers' logits for task heads: random ones on each tiny family, and four pretrained ones.

Usage: python scripts/record_task_heads.py fixtures
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

from span_model import takes_type_ids

CLASSES: dict[str, Any] = {
    "classify": transformers.AutoModelForSequenceClassification,
    "tag": transformers.AutoModelForTokenClassification,
    "mlm": transformers.AutoModelForMaskedLM,
}
PRETRAINED = [
    (
        "classify",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "A charming and often affecting journey.",
        None,
    ),
    ("classify", "cross-encoder/ms-marco-MiniLM-L6-v2", "When does the ferry leave?", "The ferry leaves at dawn."),
    ("tag", "dslim/bert-base-NER", "Ingrid Johansson took the ferry from Bergen to see the United Nations.", None),
    ("mlm", "google-bert/bert-base-uncased", "The capital of Norway is [MASK].", None),
]
# A masked-LM head has too many logits to keep them all.
MOST_LOGITS = 300


@torch.no_grad()
def record(model: transformers.PreTrainedModel, source: str | Path, text: str, text_b: str | None) -> dict[str, object]:
    inputs = transformers.AutoTokenizer.from_pretrained(source)(text, text_b, return_tensors="pt")
    if not takes_type_ids(model.config):
        inputs.pop("token_type_ids", None)
    logits = model.eval()(**inputs).logits.flatten()
    step = len(logits) // MOST_LOGITS | 1
    return {"text": text, "text_b": text_b, "step": step, "logits": logits[::step].double().round(decimals=6).tolist()}


def tiny(family: Path, task: str, out: Path) -> dict[str, object]:
    """Saves the tensors that a head of this task adds to the family's checkpoint."""
    # ModernBERT's heads all have the layer `classifier`, so the span head's two outputs become two labels.
    labels = 2 if family.name == "modernbert" else 3
    model, loading = CLASSES[task].from_pretrained(family, num_labels=labels, output_loading_info=True)
    generator, added = torch.Generator().manual_seed(0), {}
    for name, weight in sorted(model.named_parameters()):
        if name in loading["missing_keys"]:
            weight.data = added[name] = torch.randn(weight.shape, generator=generator) * 0.3
    save_file(added, out / f"{family.name}-{task}.safetensors")
    names = {"model": family.name, "task": task, "architecture": type(model).__name__}
    return names | record(model, family, "The ferry left at dawn.", "It was early." if task == "classify" else None)


def write_lines(path: Path, lines: list[dict[str, object]]) -> None:
    path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))


def main(fixtures: Path) -> None:
    out = fixtures / "tasks/heads"
    out.mkdir(parents=True, exist_ok=True)
    families = sorted(folder for folder in (fixtures / "families").iterdir() if folder.is_dir())
    write_lines(out / "expected.jsonl", [tiny(family, task, out) for family in families for task in CLASSES])
    pretrained = [
        {"model": name, "task": task} | record(CLASSES[task].from_pretrained(name), name, text, text_b)
        for task, name, text, text_b in PRETRAINED
    ]
    write_lines(fixtures / "pretrained/heads.jsonl", pretrained)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
