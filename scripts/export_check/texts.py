"""What the exports are given."""

import gzip
import json
from pathlib import Path

from cli import Record

REPOSITORY = Path(__file__).resolve().parents[2]
HUB_PAIRS = REPOSITORY / "fixtures/tf-hub"

TEXTS: list[Record] = [
    ("The ferry left at dawn.",),
    ("Snow",),
    ("熊猫吃竹子。",),
    ("Café  №5 opens\tin Oslo \U0001f52c",),
]
PAIRS: list[Record] = [
    ("Who won the race?", "The soup is cold."),
    ("药店在哪里？", "药店在邮局对面。"),
    ("Snow", "A long bridge was built by the city in 1987. " * 8),
    ("The quick brown fox jumps over the lazy dog. " * 8, "The library opens at nine on Tuesday. " * 8),
]
# The length that the heads are trained at.
LENGTH = 32


def difficult_texts() -> list[str]:
    with gzip.open(REPOSITORY / "crates/preprocessor/tests/fixtures/tokenize-cases.jsonl.gz") as lines:
        return [json.loads(line)["text"] for line in lines]


def sentence_piece_cases() -> tuple[list[str], dict[str, list[list[int]]]]:
    """More difficult texts, and the ids that each of TF Hub's ALBERT preprocessors gave them."""
    recorded = json.loads(gzip.decompress((HUB_PAIRS / "albert/ids.json.gz").read_bytes()))
    return recorded["texts"], recorded["ids"]


def columns(records: list[Record]) -> list[list[str]]:
    """The first texts, and for pairs the second."""
    return [list(column) for column in zip(*records, strict=True)]
