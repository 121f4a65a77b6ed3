"""Records what TF Text and the original BERT code give, for the preprocessor's tests.

Needs requirements-tensorflow.txt, and `pip install --no-deps bert-tensorflow==1.0.4`, which is
Google's own package of `tokenization.py`.
"""

import argparse
import gzip
import itertools
import json
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from absl import flags
from bert import tokenization
from tensorflow_text.python.ops.bert_tokenizer import BasicTokenizer

FIXTURES = Path(__file__).resolve().parent.parent / "crates/preprocessor/tests/fixtures"

# Stands for the character under test, so that neighbours which act alike make one range.
ITSELF = "\0"
# The word limit, a sigma's context, and marks that NFD reorders.
EXTRA_TEXTS = [
    "a" * 200,
    "a" * 201,
    "\u3042" * 200,
    "\u0391\u03a3 \u0391\u03a3. \u0391\u03a3'\u0391 \u03a3 \u0391\u03a3\u4e2d",
    "\u0391\u03a3\u200b\u0391",
    "a\u302e\u0301\u1b44 b",
]


def save(name: str, records: Iterable[Any]) -> None:
    text = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    (FIXTURES / name).write_bytes(gzip.compress(text.encode(), mtime=0))


def original_ids(text: str, vocabulary: dict[str, int], lower_case: bool) -> list[list[int]]:
    words = tokenization.BasicTokenizer(do_lower_case=lower_case).tokenize(text)
    speller = tokenization.WordpieceTokenizer(vocab=vocabulary)
    return [[vocabulary[piece] for piece in speller.tokenize(word)] for word in words]


def sweep(dialect: str, lower_case: bool) -> dict[str, Any]:
    """The words of `a{character}b` for every character, in ranges."""
    characters = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
    if dialect == "original":
        # What it does with a newer character depends on the Python that runs it.
        characters = [c for c in characters if unicodedata.category(c) != "Cn"]
        basic = tokenization.BasicTokenizer(do_lower_case=lower_case)
        found = [basic.tokenize(f"a{c}b") for c in characters]
    else:
        tokenizer = BasicTokenizer(lower_case=lower_case)
        rows = tokenizer.tokenize([f"a{c}b" for c in characters])
        words = iter(rows.values.numpy())
        found = [[next(words).decode() for _ in range(n)] for n in rows.row_lengths().numpy()]

    ranges: list[list[Any]] = []
    for character, own_words in zip(characters, found, strict=True):
        pattern = [word.replace(character, ITSELF) for word in own_words]
        if ranges and ranges[-1][1:] == [chr(ord(character) - 1), pattern]:
            ranges[-1][1] = character
        else:
            ranges.append([character, character, pattern])
    return {"dialect": dialect, "lower_case": lower_case, "ranges": ranges}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cased", type=Path, help="vocab.txt of bert-base-cased")
    parser.add_argument("uncased", type=Path, help="vocab.txt of bert-base-uncased")
    arguments = parser.parse_args()
    flags.FLAGS.mark_as_parsed()

    tokens = [path.read_text().removesuffix("\n").split("\n") for path in (arguments.cased, arguments.uncased)]
    save("bert-vocabularies.jsonl.gz", tokens)
    cased, uncased = ({token: id for id, token in enumerate(each)} for each in tokens)

    with gzip.open(FIXTURES / "tokenize-cases.jsonl.gz") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    texts += json.loads((FIXTURES / "difficult-texts.json").read_text()) + EXTRA_TEXTS
    cases = (
        {
            "text": text,
            "uncased": original_ids(text, uncased, lower_case=True),
            "cased": original_ids(text, cased, lower_case=False),
        }
        for text in texts
    )
    save("original-cases.jsonl.gz", cases)

    settings = itertools.product(["tf_text", "original"], [True, False])
    save("google-characters.json.gz", [[sweep(*setting) for setting in settings]])


if __name__ == "__main__":
    main()
