"""Trains a tiny SentencePiece model for each tokenizer class that reads one, laid out as the published ones are.

Usage: python scripts/make_sentencepiece_fixtures.py fixtures/sentencepiece
"""

import argparse
import contextlib
import io
import json
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import sentencepiece

from make_family_fixtures import ASCII, CORPUS

# Each model type's file, the trainer's options, and how many more rows its word table has than the file has pieces.
MODELS: dict[str, tuple[str, dict[str, Any], int]] = {
    "albert": (
        "spiece.model",
        {
            "pad_id": 0,
            "unk_id": 1,
            "bos_id": -1,
            "eos_id": -1,
            "control_symbols": ["[CLS]", "[SEP]", "[MASK]"],
            "user_defined_symbols": ["(", ")", "-", "."],
        },
        0,
    ),
    "deberta-v2": (
        "spm.model",
        {
            "pad_id": 0,
            "bos_id": 1,
            "eos_id": 2,
            "unk_id": 3,
            "pad_piece": "[PAD]",
            "bos_piece": "[CLS]",
            "eos_piece": "[SEP]",
            "unk_piece": "[UNK]",
        },
        4,
    ),
    "camembert": ("sentencepiece.bpe.model", {}, 5),
    "xlm-roberta": ("sentencepiece.bpe.model", {}, 2),
}


def rules() -> str:
    """A few rules of each kind in SentencePiece's usual character map, which has 237 KB."""
    compatible = [*map(chr, range(0xFF01, 0xFF5F)), "ﬁ", "…", "№", "㎡", "e\u0301", "\u1112\u1161"]
    replacements = {text: unicodedata.normalize("NFKC", text) for text in compatible}
    replacements |= dict.fromkeys("\t\n\r\xa0\u200b\u2028\u3000\ufeff\ufffd", " ")
    replacements |= dict.fromkeys("\x01\x07\x1b\x7f", "")
    return "".join(
        "\t".join(" ".join(f"{ord(character):X}" for character in text) for text in rule) + "\n"
        for rule in replacements.items()
    )


def train(options: dict[str, Any]) -> bytes:
    model = io.BytesIO()
    lines = [*CORPUS.splitlines(), *CORPUS.lower().splitlines(), " ".join(ASCII)]
    # The model records the path of its rules, so that is a relative one.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("rules.tsv").write_text(rules())
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            vocab_size=220,
            character_coverage=1.0,
            normalization_rule_tsv="rules.tsv",
            num_threads=1,
            minloglevel=2,
            **options,
        )
    return model.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    for model_type, (file, options, more_rows) in MODELS.items():
        (folder := out / model_type).mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(train(options))
        rows = sentencepiece.SentencePieceProcessor(model_file=str(folder / file)).get_piece_size() + more_rows
        (folder / "config.json").write_text(json.dumps({"model_type": model_type, "vocab_size": rows}) + "\n")


if __name__ == "__main__":
    main()
