"""Trains in PyTorch on the batches that `diptych train qa --write-batches` wrote, each padded to its longest row."""

import argparse
import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

sys.path.append(str(Path(__file__).parents[2] / "scripts"))

from span_model import Batch, Optimizer, SpanModel, read_batches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--head", type=Path, required=True, help="the weights of Diptych's new head")
    parser.add_argument("--batches", type=Path, required=True)
    parser.add_argument("--num-layers", type=int)
    parser.add_argument("--dropout", type=float)
    parser.add_argument("--weight-decay", type=float, default=0.0)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()

    changes = {
        "num_hidden_layers": arguments.num_layers,
        "hidden_dropout_prob": arguments.dropout,
        "attention_probs_dropout_prob": arguments.dropout,
    }
    torch.manual_seed(0)
    model = SpanModel(arguments.model, **{name: value for name, value in changes.items() if value is not None}).train()
    head = load_file(arguments.head)
    model.model.qa_outputs.load_state_dict({kind: head[f"span.{kind}"] for kind in ["weight", "bias"]})
    optimizer = Optimizer(model, arguments.weight_decay)

    arguments.out.mkdir(exist_ok=True)
    with (arguments.out / "log.jsonl").open("w", buffering=1) as log:
        for step, (windows, learning_rate) in enumerate(read_batches(arguments.batches), start=1):
            loss = model(Batch.pad(windows))
            optimizer.minimize(loss, learning_rate)
            print(json.dumps({"step": step, "loss": loss.item()}), file=log)
    model.model.save_pretrained(arguments.out / "model")
    AutoTokenizer.from_pretrained(arguments.model).save_pretrained(arguments.out / "model")


if __name__ == "__main__":
    main()
