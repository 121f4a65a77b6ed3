"""Saves a very small random checkpoint for each option that a family's fixture leaves at its usual value.

Usage: python scripts/make_family_variants.py fixtures/family-variants
"""

import argparse
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import transformers

from make_family_fixtures import DEBERTA_V3, MODERNBERT_IDS, WORDPIECE_SPECIALS, randomize
from record_task_heads import CLASSES, record, write_lines

Json = dict[str, Any]

WORDS = ["the", "ferry", "left", "at", "dawn", "snow", "fell"]
TEXT = "snow fell at dawn the ferry left at dawn snow left the ferry the snow fell fell at the ferry at dawn"
SHAPE = {
    "vocab_size": len(WORDPIECE_SPECIALS + WORDS),
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 12,
    "max_position_embeddings": 64,
    "pad_token_id": 0,
}
MODERNBERT = MODERNBERT_IDS | {"local_attention": 6}
OLDER_MODERNBERT = {"global_attn_every_n_layers": 2, "global_rope_theta": 80, "local_rope_theta": 20.0}
BIASES = {"norm_bias": True, "attention_bias": True, "mlp_bias": True, "classifier_bias": True}


@dataclass(frozen=True)
class Variant:
    model_type: str
    task: str
    config: Json
    # Changes to the saved config.json, which spell the same network in another way. None removes a key.
    respelled: Json = field(default_factory=dict)
    # Whether the tensors have the names of transformers' modules, and not those that it usually saves.
    has_module_names: bool = False


VARIANTS = {
    "albert-groups": Variant(
        "albert", "mlm", {"embedding_size": 4, "num_hidden_layers": 5, "num_hidden_groups": 2, "inner_group_num": 2}
    ),
    "albert-wide-embeddings": Variant("albert", "classify", {"embedding_size": 8}),
    "deberta-absolute": Variant("deberta-v2", "tag", {"type_vocab_size": 2}),
    "deberta-own-projections": Variant(
        "deberta-v2",
        "classify",
        DEBERTA_V3 | {"share_att_key": False, "position_biased_input": True, "pooler_hidden_act": "tanh"},
        {"pos_att_type": "p2c|c2p"},
    ),
    "deberta-c2p-without-buckets": Variant(
        "deberta-v2",
        "mlm",
        {"relative_attention": True, "pos_att_type": ["c2p"], "max_relative_positions": 6, "legacy": False},
    ),
    "deberta-p2c": Variant("deberta-v2", "tag", DEBERTA_V3 | {"pos_att_type": ["p2c"], "max_relative_positions": -1}),
    "modernbert-biases": Variant(
        "modernbert", "classify", MODERNBERT | BIASES | {"hidden_activation": "silu", "classifier_activation": "relu"}
    ),
    "modernbert-local-first": Variant(
        "modernbert",
        "mlm",
        MODERNBERT | {"layer_types": ["sliding_attention", "full_attention"], "decoder_bias": False},
    ),
    "modernbert-older-keys": Variant(
        "modernbert",
        "tag",
        MODERNBERT | OLDER_MODERNBERT | {"num_hidden_layers": 3},
        OLDER_MODERNBERT | {"layer_types": None, "rope_parameters": None, "position_embedding_type": "relative_key"},
    ),
    "nomic-older-keys": Variant(
        "nomic_bert",
        "tag",
        {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}, "layer_norm_eps": 0.01},
        dict.fromkeys(["hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size", "hidden_act"])
        | dict.fromkeys(["max_position_embeddings", "rope_parameters", "layer_norm_eps", "head_dim"])
        | {"n_embd": 8, "n_layer": 2, "n_head": 2, "n_inner": 12, "n_positions": 64, "rotary_emb_base": 50}
        | {"layer_norm_epsilon": 0.01, "activation_function": "swiglu"},
    ),
    "nomic-module-names": Variant("nomic_bert", "mlm", {}, has_module_names=True),
    # Scaling by f as `ntk` multiplies the base by f, and divides each frequency by f to the power 2 / head width.
    "gte-older-keys": Variant(
        "gte",
        "classify",
        {"type_vocab_size": 0, "rope_parameters": {"rope_type": "linear", "rope_theta": 80.0, "factor": 2.0}},
        {"model_type": "new", "rope_parameters": None, "rope_theta": 20, "rope_scaling": {"type": "ntk", "factor": 4}},
    ),
    "gte-module-names": Variant("gte", "mlm", {}, has_module_names=True),
}


def save_variant(variant: Variant, folder: Path, tokenizer: Path) -> dict[str, object]:
    config = transformers.AutoConfig.for_model(variant.model_type, num_labels=3, **SHAPE | variant.config)
    model = CLASSES[variant.task].from_config(config, attn_implementation="eager")
    randomize(model)
    # At this width, only larger weights make attention depend much on positions.
    for weight in model.parameters():
        weight.data *= 3 if weight.dim() > 1 else 1
    model.save_pretrained(folder, save_original_format=not variant.has_module_names)
    saved = json.loads((folder / "config.json").read_text()) | variant.respelled
    kept = {key: value for key, value in saved.items() if value is not None}
    (folder / "config.json").write_text(json.dumps(kept, separators=(",", ":")) + "\n")
    return {"model": folder.name, "task": variant.task} | record(model, tokenizer, TEXT, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder that gets a folder for each variant")
    out = parser.parse_args().out
    for folder in out.glob("*/"):
        shutil.rmtree(folder)
    vocab = {token: index for index, token in enumerate(WORDPIECE_SPECIALS + WORDS)}
    transformers.BertTokenizer(vocab=vocab).save_pretrained(out / "tokenizer")
    cases = [save_variant(variant, out / name, out / "tokenizer") for name, variant in VARIANTS.items()]
    write_lines(out / "expected.jsonl", cases)


if __name__ == "__main__":
    main()
