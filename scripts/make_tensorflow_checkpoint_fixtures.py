"""Saves the BERT of make_pytorch_fixtures.py as Google's BERT code would, and a checkpoint of a few plain values.

Usage, in TensorFlow's environment: python scripts/make_tensorflow_checkpoint_fixtures.py fixtures/checkpoints
"""

import argparse
import json
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

# What the original bert_config.json has.
SETTINGS = [
    *["attention_probs_dropout_prob", "hidden_act", "hidden_dropout_prob", "hidden_size", "initializer_range"],
    *["intermediate_size", "max_position_embeddings", "num_attention_heads", "num_hidden_layers"],
    *["type_vocab_size", "vocab_size"],
]
# From transformers' names to those in Google's modeling.py and run_pretraining.py.
RENAMINGS = [
    (r"layer\.(\d+)", r"layer_\1"),
    (r"_embeddings\.weight", "_embeddings"),
    (r"LayerNorm\.weight", "LayerNorm.gamma"),
    (r"LayerNorm\.bias", "LayerNorm.beta"),
    (r"(predictions|seq_relationship)\.bias", r"\1.output_bias"),
    (r"seq_relationship\.weight", "seq_relationship.output_weights"),
    (r"\.weight", ".kernel"),
    (r"\.", "/"),
]


def read_safetensors(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(content[start:][slice(*info["data_offsets"])], np.float32).reshape(info["shape"])
        for name, info in header.items()
    }


def save_bert(source: Path, out: Path) -> None:
    with tf.Graph().as_default():
        for name, values in read_safetensors(source / "model.safetensors").items():
            for pattern, replacement in RENAMINGS:
                name = re.sub(pattern, replacement, name)
            values = values.T if name.endswith("kernel") else values
            tf.compat.v1.get_variable(name, initializer=values)
            if "pooler" in name:
                tf.compat.v1.get_variable(f"{name}/adam_m", initializer=np.ones_like(values))
        tf.compat.v1.train.get_or_create_global_step()
        with tf.compat.v1.Session() as session:
            session.run(tf.compat.v1.global_variables_initializer())
            tf.compat.v1.train.Saver().save(
                session, str(out / "bert_model.ckpt"), write_meta_graph=False, write_state=False
            )
    config = json.loads((source / "config.json").read_text())
    (out / "bert_config.json").write_text(json.dumps({key: config[key] for key in SETTINGS}, indent=2) + "\n")
    shutil.copy(source / "vocab.txt", out)


def save_plain(prefix: Path) -> None:
    """With more than 16 keys, the index has several whole ones."""
    values = {f"layer_{index}/kernel": tf.constant([[float(index), 0.5, -1.0]]) for index in range(20)}
    values |= {"flag": tf.constant(True), "text": tf.constant("snow" * 40)}
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=list(values),
        shape_and_slices=[""] * len(values),
        tensors=list(values.values()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    for name in ["tensorflow1", "plain"]:
        (out / name).mkdir(exist_ok=True)
    save_bert(out / "safetensors", out / "tensorflow1")
    save_plain(out / "plain/values")


if __name__ == "__main__":
    main()
