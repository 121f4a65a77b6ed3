"""Exports tiny random models with Model Garden's TF Hub exporter, and records what `hub.load` computes with them.

Usage, in TensorFlow's environment:
    pip install --no-deps tf-models-official==2.20.0
    pip install gin-config pyyaml scipy sentencepiece
    TF_USE_LEGACY_KERAS=1 python scripts/make_hub_fixtures.py fixtures/tf-hub
"""

import argparse
import gzip
import json
import random
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_hub as hub
import tf_keras
from official.legacy.bert.configs import BertConfig
from official.nlp.configs.encoders import AlbertEncoderConfig, EncoderConfig
from official.nlp.tools import export_tfhub_lib as exporter

TEXT_FIXTURES = Path(__file__).resolve().parent.parent / "crates/preprocessor/tests/fixtures"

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


def export_encoder(out: Path, network: dict[str, Any], with_mlm: bool, **tokenizer: object) -> None:
    _, model = exporter._create_model(**network, with_mlm=with_mlm)
    generator = np.random.default_rng(2018)
    for variable in model.variables:
        centre = 1.0 if "gamma" in variable.name else 0.0
        variable.assign(generator.normal(centre, 0.3, variable.shape).astype(np.float32))
    items = model.checkpoint_items if with_mlm else {"encoder": model}
    checkpoint = tf.train.Checkpoint(**items).save(str(out.with_suffix(".ckpt")))
    exporter.export_model(str(out), **network, model_checkpoint_path=checkpoint, with_mlm=with_mlm, **tokenizer)


def export_preprocessor(out: Path, **tokenizer: object) -> None:
    exporter.export_preprocessing(str(out), **tokenizer, tokenize_with_offsets=False, default_seq_length=DEFAULT_LENGTH)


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


def make_pair(out: Path, scratch: Path, network: dict[str, Any], with_mlm: bool, **tokenizer: object) -> None:
    out.mkdir(parents=True, exist_ok=True)
    encoder, preprocessor = scratch / "encoder", scratch / "preprocessor"
    export_encoder(encoder, network, with_mlm, **tokenizer)
    export_preprocessor(preprocessor, **tokenizer)
    expected = json.dumps(record(encoder, preprocessor), ensure_ascii=False)
    (out / "expected.json").write_text(expected + "\n", encoding="utf-8")
    for folder in [encoder, preprocessor]:
        pack(folder, out / f"{folder.name}.tar.gz")


def make_bert(out: Path, scratch: Path, config: BertConfig, lower_case: bool, with_mlm: bool) -> None:
    vocabulary = scratch / "pieces.txt"
    vocabulary.write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")
    make_pair(out, scratch, {"bert_config": config}, with_mlm, vocab_file=str(vocabulary), do_lower_case=lower_case)


def difficult_texts() -> list[str]:
    """The tokenizers' test strings, and runs of one letter, whose cuts tie so that rounding chooses among them."""
    with gzip.open(TEXT_FIXTURES / "tokenize-cases.jsonl.gz") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    texts += json.loads((TEXT_FIXTURES / "difficult-texts.json").read_bytes())
    texts += ["<pad> <unk> [CLS] <0x41>", "a\u2581b \u2581 c\u2581 ", "(x)\u2026 \u2116 5. ...", "\u1112\u1161\u11ab"]
    generator = random.Random(2018)

    def word() -> str:
        return generator.choice(["the", ".", "(x)", "\u718a"]) + generator.choice("ao0!") * generator.randint(1, 9)

    return texts + [" ".join(word() for _ in range(count)) for count in [*range(1, 40), 400]]


def train_pieces(file: Path, size: int, options: dict[str, Any]) -> None:
    """A Unigram model with ALBERT's special pieces. It leaves the rarest characters unknown."""
    texts = [*difficult_texts(), *(text for texts, _ in CASES for text in texts)]
    with file.open("wb") as writer:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(form for text in texts for form in [text, text.casefold()] if "\0" not in text),
            model_writer=writer,
            vocab_size=size,
            character_coverage=0.99,
            control_symbols=["[CLS]", "[SEP]", "[MASK]"],
            user_defined_symbols=["(", ")", ".", "...", "\u2026"],
            pad_id=0,
            unk_id=1,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,
            minloglevel=2,
            **options,
        )


def make_albert(out: Path, scratch: Path) -> None:
    pieces, size = scratch / "pieces.model", 600
    train_pieces(pieces, size, {})
    sizes = {"embedding_width": 10, "hidden_size": 24, "num_layers": 3, "num_attention_heads": 3}
    albert = AlbertEncoderConfig(vocab_size=size, intermediate_size=28, max_position_embeddings=40, **sizes)
    network = {"encoder_config": EncoderConfig(type="albert", albert=albert)}
    make_pair(out, scratch, network, with_mlm=True, sp_model_file=str(pieces), do_lower_case=True)

    # The exporter always strips accents, but its tokenizer layer need not.
    (scratch / "rules.tsv").write_text("61 62\t58\n61 62 63\t59 20\n9\t20\n7\t\n")
    options = {"add_dummy_prefix": False, "remove_extra_whitespaces": False, "split_by_whitespace": False}
    train_pieces(pieces, 1200, {"normalization_rule_tsv": str(scratch / "rules.tsv"), "byte_fallback": True, **options})
    layer = partial(exporter.layers.SentencepieceTokenizer, model_file_path=str(pieces), lower_case=True)
    with mock.patch.object(exporter.layers, "SentencepieceTokenizer", lambda **_: layer()):
        export_preprocessor(scratch / "unusual-preprocessor", sp_model_file=str(pieces), do_lower_case=True)
    pack(scratch / "unusual-preprocessor", out / "unusual-preprocessor.tar.gz")

    texts = difficult_texts()
    names = ["preprocessor", "unusual-preprocessor"]
    ids = {name: hub.load(str(scratch / name)).tokenize(tf.constant(texts)).to_list() for name in names}
    (out / "ids.json.gz").write_bytes(gzip.compress(json.dumps({"texts": texts, "ids": ids}).encode(), mtime=0))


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
    cased = shape(24, 3, 3, "gelu", embedding_size=10, type_vocab_size=3)
    # Keras' own GELU is the erf form.
    uncased = shape(16, 1, 4, tf_keras.activations.gelu, type_vocab_size=2)
    makers: dict[str, Callable[[Path, Path], None]] = {
        "cased": partial(make_bert, config=cased, lower_case=False, with_mlm=True),
        "uncased": partial(make_bert, config=uncased, lower_case=True, with_mlm=False),
        "albert": make_albert,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", choices=makers, help="the one pair to make")
    options = parser.parse_args()
    for name in [options.only] if options.only else makers:
        with tempfile.TemporaryDirectory() as scratch:
            makers[name](options.out / name, Path(scratch))


if __name__ == "__main__":
    main()
