"""Records what transformers' tokenizers and SentencePiece give for difficult texts, for the preprocessor's tests."""

import argparse
import gzip
import json
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor
from transformers import AutoConfig, AutoTokenizer

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "crates/preprocessor/tests/fixtures"
FAMILIES = ROOT / "fixtures/families"
SENTENCEPIECE = ROOT / "fixtures/sentencepiece"
CONFIG = "tokenizer_config.json"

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
    "albert/albert-base-v2",
    "answerdotai/ModernBERT-base",
    "ibm-granite/granite-embedding-small-english-r2",
    "sentence-transformers/all-mpnet-base-v2",
]
PAIRS = [
    ["The ferry left at dawn.", "It was early."],
    ["熊猫吃什么？", " 竹子"],
    ["``Late'' in 1987,   twice <S> [cls]  ", "a [MASK] or <mask> </s>NOTUSED <unk>[UNK]"],
]

Json = dict[str, Any]
# The JSON files to put in a fixture's folder.
Files = dict[str, Json]


def variants() -> Iterator[tuple[str, Files]]:
    """The folders in FAMILIES, each as it is and some with other settings."""
    for family in sorted(path.name for path in FAMILIES.iterdir() if path.is_dir()):
        yield family, {}
    yield "bert", {CONFIG: {"do_lower_case": False}}
    yield "bert", {CONFIG: {"do_lower_case": False, "strip_accents": True}}
    yield "bert", {CONFIG: {"strip_accents": False, "tokenize_chinese_chars": False}}
    yield "bert", {CONFIG: {"split_special_tokens": True}}
    yield "bert", {CONFIG: {"additional_special_tokens": ["[E1]", "<ent>"]}}
    size = len((FAMILIES / "bert/vocab.txt").read_bytes().splitlines())
    yield "bert", {"added_tokens.json": {"Ferryboat": size, "<ent>": size + 1}}
    whole_word = {"content": "ferryboat", "single_word": True, "normalized": True, "special": False}
    yield "bert", {CONFIG: {"added_tokens_decoder": {str(size): whole_word}}}
    yield "distilbert", {CONFIG: {"do_lower_case": True}}
    yield "distilbert", {CONFIG: {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]"}}
    yield "roberta", {CONFIG: {"add_prefix_space": True}}
    yield "roberta", {"special_tokens_map.json": {"mask_token": {"content": "<mask>", "lstrip": True}}}
    yield "xlm-roberta", {CONFIG: {"add_prefix_space": False}}
    yield "xlm-roberta", {CONFIG: {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"}}
    yield "mpnet", {CONFIG: {"do_lower_case": False}}
    # transformers does not trust the class that a ModernBERT checkpoint names.
    yield "modernbert", {CONFIG: {"tokenizer_class": "BertTokenizer", "pad_token": "[PAD]"}}


def saved_again(model: str) -> Files:
    """The files that transformers saves for a folder in SENTENCEPIECE."""
    with tempfile.TemporaryDirectory() as folder:
        AutoTokenizer.from_pretrained(SENTENCEPIECE / model).save_pretrained(folder)
        return {name: json.loads((Path(folder) / name).read_bytes()) for name in ["tokenizer.json", CONFIG]}


def sentencepiece_variants() -> Iterator[tuple[str, Files]]:
    """The folders in SENTENCEPIECE, each as it is, as transformers saves it, and with other settings."""
    for model in ["albert", "camembert", "deberta-v2", "xlm-roberta"]:
        yield model, {}
        yield model, saved_again(model)
    yield "albert", {CONFIG: {"do_lower_case": False, "keep_accents": True}}
    inputs = ["input_ids", "token_type_ids", "attention_mask"]
    yield "albert", {CONFIG: {"add_prefix_space": False, "model_input_names": inputs}}
    yield "deberta-v2", {CONFIG: {"do_lower_case": True, "split_by_punct": True}}
    yield "deberta-v2", {CONFIG: {"add_prefix_space": False, "additional_special_tokens": ["<ent>"]}}
    without_map = saved_again("deberta-v2")["tokenizer.json"] | {"normalizer": None}
    yield "deberta-v2", {"tokenizer.json": without_map}
    yield "camembert", {CONFIG: {"add_prefix_space": False, "additional_special_tokens": []}}
    # The published CamemBERT has <unk> twice, and transformers 4 saved a placeholder for which it has no row.
    published = saved_again("camembert")["tokenizer.json"]
    pieces = published["model"]["vocab"]
    pieces[4][0] = "<unk>"
    published["added_tokens"] = [token for token in published["added_tokens"] if token["id"] not in (3, 4)]
    placeholders = {"additional_special_tokens": ["<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"]}
    stray = {"<unk>NOTUSED": len(pieces)}
    yield "camembert", {"tokenizer.json": published, CONFIG: placeholders, "added_tokens.json": stray}
    yield "camembert", {CONFIG: placeholders, "added_tokens.json": stray}


def is_plain(text: str) -> bool:
    """Whether offsets need no mending: transformers' leave out accents, and can count whitespace."""
    has_odd_character = any(unicodedata.category(c)[0] in "CMZ" for c in text.replace(" ", ""))
    return not has_odd_character and unicodedata.is_normalized("NFKC", text) and text == " ".join(text.split())


def record(handle: str, texts: list[str]) -> Json:
    tokenizer: Any = AutoTokenizer.from_pretrained(handle)
    encoded = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True)
    # Diptych follows the tokenizer's default unless the network ignores type ids.
    ignores_types = not getattr(AutoConfig.from_pretrained(handle), "type_vocab_size", 0)
    pairs = [tokenizer(a, b, return_token_type_ids=ignores_types or None) for a, b in PAIRS]
    return {
        "ids": encoded["input_ids"],
        "offsets": [encoded["offset_mapping"][row] if is_plain(text) else None for row, text in enumerate(texts)],
        "pairs": [
            {"texts": pair, "ids": row["input_ids"], "type_ids": row.get("token_type_ids", [0] * len(row["input_ids"]))}
            for pair, row in zip(PAIRS, pairs, strict=True)
        ],
        "padding_id": tokenizer.pad_token_id,
        # Each pair's row, with its special tokens and then without them.
        "decoded": [
            [tokenizer.backend_tokenizer.decode(row["input_ids"], skip_special_tokens=skip) for skip in (False, True)]
            for row in pairs
        ],
    }


def record_variant(fixture: Path, files: Files, texts: list[str]) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(fixture, folder, dirs_exist_ok=True)
        for name, content in files.items():
            (Path(folder) / name).write_text(json.dumps(content))
        return {"model": fixture.relative_to(ROOT).as_posix(), "files": files, **record(folder, texts)}


def record_sentencepiece(texts: list[str]) -> Iterator[Json]:
    """SentencePiece's own pieces. It finds no special token in a text, and replaces no quotes."""
    for file in sorted(SENTENCEPIECE.glob("*/*.model")):
        processor = SentencePieceProcessor(model_file=str(file))
        for text in texts:
            if is_plain(text) and not re.search(r"[<\[▁]|``|''", text):
                pieces = processor.id_to_piece(processor.encode(text))
                yield {"model": file.parent.relative_to(ROOT).as_posix(), "text": text, "pieces": pieces}


def save(name: str, records: Iterable[Json]) -> None:
    lines = "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in records)
    (FIXTURES / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", choices=["tiny", "pretrained"])
    models = parser.parse_args().models
    texts = json.loads((FIXTURES / "difficult-texts.json").read_text())
    if models == "tiny":
        cases = [(FAMILIES / family, files) for family, files in variants()]
        cases += [(SENTENCEPIECE / model, files) for model, files in sentencepiece_variants()]
        save("transformers-tiny", (record_variant(fixture, files, texts) for fixture, files in cases))
        save("sentencepiece-tiny", record_sentencepiece(texts))
    else:
        save("transformers-pretrained", ({"model": name, "files": {}, **record(name, texts)} for name in PRETRAINED))


if __name__ == "__main__":
    main()
