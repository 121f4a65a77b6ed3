"""Records what transformers' tokenizers give for difficult texts, for the preprocessor's tests."""

import argparse
import gzip
import json
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "crates/preprocessor/tests/fixtures"
FAMILIES = ROOT / "fixtures/families"

PRETRAINED = [
    "google/bert_uncased_L-2_H-128_A-2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-chinese",
    "google-bert/bert-base-multilingual-cased",
    "distilbert/distilbert-base-cased-distilled-squad",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "deepset/roberta-base-squad2",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "dslim/bert-base-NER",
]
PAIRS = [["The ferry left at dawn.", "It was early."], ["熊猫吃什么？", " 竹子"]]

Json = dict[str, Any]


def variants() -> Iterator[tuple[str, dict[str, Json]]]:
    """Each family, with the JSON files to put in its folder."""
    config = "tokenizer_config.json"
    for family in sorted(path.name for path in FAMILIES.iterdir() if path.is_dir()):
        yield family, {}
    yield "bert", {config: {"do_lower_case": False}}
    yield "bert", {config: {"do_lower_case": False, "strip_accents": True}}
    yield "bert", {config: {"strip_accents": False, "tokenize_chinese_chars": False}}
    yield "bert", {config: {"split_special_tokens": True}}
    yield "bert", {config: {"additional_special_tokens": ["[E1]", "<ent>"]}}
    size = len((FAMILIES / "bert/vocab.txt").read_bytes().splitlines())
    yield "bert", {"added_tokens.json": {"Ferryboat": size, "<ent>": size + 1}}
    whole_word = {"content": "ferryboat", "single_word": True, "normalized": True, "special": False}
    yield "bert", {config: {"added_tokens_decoder": {str(size): whole_word}}}
    yield "distilbert", {config: {"do_lower_case": True}}
    yield "distilbert", {config: {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"}}
    yield "roberta", {config: {"add_prefix_space": True}}
    yield "roberta", {"special_tokens_map.json": {"mask_token": {"content": "<mask>", "lstrip": True}}}
    yield "xlm-roberta", {config: {"add_prefix_space": False}}
    yield "xlm-roberta", {config: {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"}}


def is_plain(text: str) -> bool:
    """Whether offsets need no mending: transformers' leave out accents, and can count whitespace."""
    has_odd_character = any(unicodedata.category(c)[0] in "CMZ" for c in text.replace(" ", ""))
    return not has_odd_character and unicodedata.is_normalized("NFKC", text) and text == " ".join(text.split())


def record(handle: str, texts: list[str]) -> Json:
    tokenizer: Any = AutoTokenizer.from_pretrained(handle)
    encoded = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True)
    pairs = [tokenizer(a, b, return_token_type_ids=True) for a, b in PAIRS]
    return {
        "ids": encoded["input_ids"],
        "offsets": [encoded["offset_mapping"][row] if is_plain(text) else None for row, text in enumerate(texts)],
        "pairs": [
            {"texts": pair, "ids": row["input_ids"], "type_ids": row["token_type_ids"]}
            for pair, row in zip(PAIRS, pairs, strict=True)
        ],
        "padding_id": tokenizer.pad_token_id,
    }


def record_variant(family: str, files: dict[str, Json], texts: list[str]) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(FAMILIES / family, folder, dirs_exist_ok=True)
        for name, content in files.items():
            (Path(folder) / name).write_text(json.dumps(content))
        return {"model": family, "files": files, **record(folder, texts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", choices=["tiny", "pretrained"])
    models = parser.parse_args().models
    texts = json.loads((FIXTURES / "difficult-texts.json").read_text())
    if models == "tiny":
        records = [record_variant(family, files, texts) for family, files in variants()]
    else:
        records = [{"model": name, "files": {}, **record(name, texts)} for name in PRETRAINED]
    lines = "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in records)
    (FIXTURES / f"transformers-{models}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))


if __name__ == "__main__":
    main()
