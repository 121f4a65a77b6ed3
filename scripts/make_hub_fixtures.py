"""Exports tiny random models with Model Garden's TF Hub exporter, and records what `hub.load` computes with them.

Usage, in TensorFlow's environment:
    pip install --no-deps tf-models-official==2.20.0
    pip install gin-config pyyaml scipy sentencepiece
    TF_USE_LEGACY_KERAS=1 python scripts/make_hub_fixtures.py fixtures/tf-hub
"""

import argparse
import json
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_hub as hub
import tf_keras
from official.legacy.bert.configs import BertConfig
from official.nlp.tools import export_tfhub_lib as exporter

# No special token has its usual id, and padding is not 0.
VOCABULARY = [
    *["the", "The", "[SEP]", "ferry", "[MASK]", "left", "[UNK]", "[PAD]", "at", "dawn", "[CLS]"],
    *["Snow", "snow", "fell", "Café", "cafe", "strasse", "##ing", "熊", "猫", "，", ".", ",", "?", "[", "]"],
    *(prefix + letter for prefix in ["", "##"] for letter in "abcdefghijklmnopqrstuvwxyzW"),
]
DEFAULT_LENGTH = 20
CASES: list[tuple[list[str], int]] = [
    (["The ferry left at dawn."], DEFAULT_LENGTH),
    ([""], DEFAULT_LENGTH),
    (["Café Straße, 熊猫，snowing [MASK] \U0001f52c"], DEFAULT_LENGTH),
    (["When did the ferry leave the harbour?"], DEFAULT_LENGTH),
    (["Who left?", "Snow fell at dawn."], 40),
    (["Where is the ferry?", "It left the harbour at dawn."], 12),
]


def export_encoder(out: Path, vocabulary: Path, config: BertConfig, lower_case: bool, with_mlm: bool) -> None:
    _, model = exporter._create_model(bert_config=config, with_mlm=with_mlm)
    generator = np.random.default_rng(2018)
    for variable in model.variables:
        centre = 1.0 if "gamma" in variable.name else 0.0
        variable.assign(generator.normal(centre, 0.3, variable.shape).astype(np.float32))
    items = model.checkpoint_items if with_mlm else {"encoder": model}
    checkpoint = tf.train.Checkpoint(**items).save(str(out.with_suffix(".ckpt")))
    exporter.export_model(
        str(out),
        bert_config=config,
        model_checkpoint_path=checkpoint,
        with_mlm=with_mlm,
        vocab_file=str(vocabulary),
        do_lower_case=lower_case,
    )


def record(encoder_folder: Path, preprocessor_folder: Path) -> dict[str, Any]:
    encoder, preprocessor = hub.load(str(encoder_folder)), hub.load(str(preprocessor_folder))
    cases = []
    for texts, length in CASES:
        segments = [preprocessor.tokenize(tf.constant([text])) for text in texts]
        inputs = preprocessor.bert_pack_inputs(segments, seq_length=length)
        outputs, count = encoder(inputs), int(tf.reduce_sum(inputs["input_mask"]))
        floats = {
            "pooled_output": outputs["pooled_output"][0],
            "sequence_output_first8": outputs["sequence_output"][0, :count, :8],
        }
        if hasattr(encoder, "mlm"):
            floats["mlm_logits_at_1"] = encoder.mlm(inputs | {"masked_lm_positions": [[1]]})["mlm_logits"][0, 0]
        case = {"texts": texts, "seq_length": length, "tokenize": [segment.to_list()[0] for segment in segments]}
        case |= {name: tensor[0].numpy().tolist() for name, tensor in sorted(inputs.items())}
        cases.append(case | {name: tensor.numpy().astype(float).round(7).tolist() for name, tensor in floats.items()})
    special_tokens = preprocessor.tokenize.get_special_tokens_dict()
    return {"special_tokens": {name: int(value) for name, value in sorted(special_tokens.items())}, "cases": cases}


def pack(folder: Path, archive: Path) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(archive, "w:gz") as tar:
        tar.add(folder, ".", filter=anonymous)


def make(out: Path, config: BertConfig, lower_case: bool, with_mlm: bool) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        vocabulary, encoder, preprocessor = (Path(scratch, name) for name in ["pieces.txt", "encoder", "preprocessor"])
        vocabulary.write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")
        export_encoder(encoder, vocabulary, config, lower_case, with_mlm)
        exporter.export_preprocessing(
            str(preprocessor),
            vocab_file=str(vocabulary),
            do_lower_case=lower_case,
            tokenize_with_offsets=False,
            default_seq_length=DEFAULT_LENGTH,
        )
        expected = json.dumps(record(encoder, preprocessor), ensure_ascii=False)
        (out / "expected.json").write_text(expected + "\n", encoding="utf-8")
        for folder in [encoder, preprocessor]:
            pack(folder, out / f"{folder.name}.tar.gz")


def shape(width: int, layers: int, heads: int, activation: str | Callable[..., Any], **others: int) -> BertConfig:
    return BertConfig(
        vocab_size=len(VOCABULARY),
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        intermediate_size=28,
        hidden_act=activation,
        max_position_embeddings=40,
        **others,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    make(out / "cased", shape(24, 3, 3, "gelu", embedding_size=10, type_vocab_size=3), lower_case=False, with_mlm=True)
    # Keras' own GELU is the erf form.
    make(
        out / "uncased", shape(16, 1, 4, tf_keras.activations.gelu, type_vocab_size=2), lower_case=True, with_mlm=False
    )


if __name__ == "__main__":
    main()
