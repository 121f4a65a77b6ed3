"""Trains a classifier or a tagger in PyTorch, from a Diptych job's start and on its batches, without dropout.

Usage: pytorch_task.py MODEL HEAD_FOLDER BATCHES --out=FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

sys.path.append(str(Path(__file__).parents[2] / "scripts"))

from span_model import Optimizer

IGNORED = -100


def padded(rows: list[list[int]], filling: int) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=filling)


def main(name: str, head: Path, batches: Path, out: Path) -> None:
    manifest = json.loads((head / "manifest.json").read_text())
    is_tagger, config = manifest["kind"] == "token", manifest["config"]
    labels = config["labels"] if is_tagger else config["output"].get("labels", ["score"])
    auto: Any = (
        transformers.AutoModelForTokenClassification if is_tagger else transformers.AutoModelForSequenceClassification
    )
    model = auto.from_pretrained(name, id2label=dict(enumerate(labels))).eval()
    weights = load_file(head / "weights.safetensors")
    model.classifier.load_state_dict({kind: weights[f"classifier.{kind}"] for kind in ["weight", "bias"]})
    optimizer = Optimizer(model, 0.0)

    out.mkdir(exist_ok=True)
    with batches.open() as lines, (out / "log.jsonl").open("w") as log:
        for line in map(json.loads, lines):
            ids = padded(line["input_word_ids"], -1)
            gold = padded(line["tags"], -1) if is_tagger else torch.tensor(line["label"])
            loss = model(
                input_ids=ids.clamp(min=0),
                attention_mask=ids >= 0,
                token_type_ids=padded(line["input_type_ids"], 0),
                labels=gold.masked_fill(gold < 0, IGNORED) if is_tagger else gold,
            ).loss
            optimizer.minimize(loss, line["learning_rate"])
            print(json.dumps({"step": line["step"], "loss": loss.item()}), file=log)
    model.save_pretrained(out / "model")
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(out / "model")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4].removeprefix("--out=")))
