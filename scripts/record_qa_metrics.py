"""Records what transformers' SQuAD metric and NLTK's word splitter make of made-up strings.

It needs transformers 4, which has `squad_metrics`, and nltk with its `punkt_tab` data.

    python scripts/record_qa_metrics.py fixtures/qa

With `--cmrc FILE` it records, in place of those, the answers of a CMRC 2018 file and its contexts' clauses. That is
for measuring the word splitter on real text, and does not belong in the repository.
"""

import argparse
import gzip
import importlib
import json
import math
import random
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

nltk = importlib.import_module("nltk")

CMRC_DELETED = set("，。：？！“”；’《》·、「」（）－～『』-:_*^/\\~`+=")

SQUAD_WORDS = [
    *["the", "The", "a", "AN", "an", "ferry", "Ferry", "ferry's", "dawn", "dawn,", "(dawn)", "1,000", "1000"],
    *["the-end", "a.m.", "—the—", "the\u0301", "the²", "a_b", "ΟΔΟΣ", "οδος", "İ", "北京", "“a”", "...", "'"],
]
SQUAD_SPACES = [" ", " ", " ", "  ", "\u00a0", "\n", "\x1f", "\u3000", "\u200b"]

CMRC_TEXTS = [
    *["北京的大学", "有效长1050m。", "约2.6平方公里", "New York City", "don't", "50%", "(abc)", "1,000", "a,b", "1,a"],
    *["Ada's boat", "the boats' oars", "they'll row, we're tired", "I'd've", "cannot", "gonna wanna", "rock 'n' roll"],
    *["'tis", "'quoted'", "O'Neill", '"Blue Door"', 'say "hi" now', '5" nail', '("x")', "''old''", "say ''old''"],
    *["‘小船’", "«oui»", "A&B", "C#", "$3.88", "a@b.org", "one; two", "why? no!", "[1]{2}<3>", "1990–1995", "甲—乙"],
    *[
        "wait... what",
        "等等……",
        "No. 5",
        "St. Olaf",
        "Mr. Li left.",
        "J. K. Lund",
        "U.S. Navy",
        "U.S.",
        "Oar Inc. 公司",
    ],
    *["It rained. We left.", "1.甲 2.乙", "v2.0.", "3. three", "3. 4", "end.)", "(end.) next", "x.y", "ＡＢ，１,２"],
    *["Wi-Fi Box", "a = b", "km/h", "12:30", " padded ", "ひらがな と 漢字", "한국어 말", "𠮷野家", "龥龦", "", "。"],
    *['学名""', "e.g. oars", "T.R. Lund", "5 p.m. sharp"],
]


def squad_phrase(rng: random.Random) -> str:
    return "".join(rng.choice(SQUAD_WORDS) + rng.choice(SQUAD_SPACES) for _ in range(rng.randint(1, 4)))[:-1]


def record_squad() -> dict[str, Any]:
    metrics = importlib.import_module("transformers.data.metrics.squad_metrics")
    rng = random.Random(1)
    cases: list[dict[str, Any]] = []
    for _ in range(160):
        answers = [squad_phrase(rng) for _ in range(rng.choice([0, 1, 1, 2, 3]))]
        near = rng.choice(answers or [""])
        prediction = rng.choice(["", near, near.upper(), f"{near} {squad_phrase(rng)}", squad_phrase(rng)])
        null_odds = round(rng.gauss(0 if answers else 2, 2), 1)
        cases.append({"answers": answers, "prediction": prediction, "null_odds": null_odds})

    examples = [
        SimpleNamespace(qas_id=index, answers=[{"text": text} for text in case["answers"]])
        for index, case in enumerate(cases)
    ]
    predictions = {index: case["prediction"] for index, case in enumerate(cases)}
    odds = {index: case["null_odds"] for index, case in enumerate(cases)}
    exact, f1 = metrics.get_raw_scores(examples, predictions)
    for index, case in enumerate(cases):
        case.update(exact=exact[index], f1=f1[index])
    return {"cases": cases, "report": metrics.squad_evaluate(examples, predictions, odds, math.inf)}


def cmrc_units(text: str) -> list[str]:
    kept = "".join(character for character in text.lower().strip() if character not in CMRC_DELETED)
    # An ideograph alone is one word to NLTK too.
    return [word for piece in re.split("([\u4e00-\u9fa5])", kept) for word in nltk.word_tokenize(piece)]


def real_texts(path: Path) -> dict[str, list[str]]:
    content = path.read_bytes()
    document = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
    paragraphs = [paragraph for article in document["data"] for paragraph in article["paragraphs"]]
    return {
        "answers": [answer["text"] for p in paragraphs for qa in p["qas"] for answer in qa["answers"]],
        "clauses": [clause for p in paragraphs for clause in re.split("[，。]", p["context"]) if clause],
    }


def write_lines(path: Path, records: list[Any]) -> None:
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), encoding="utf-8")


def write_units(path: Path, texts: list[str]) -> None:
    write_lines(path, [[text, cmrc_units(text)] for text in texts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--cmrc", type=Path)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    if arguments.cmrc:
        for name, texts in real_texts(arguments.cmrc).items():
            write_units(arguments.out / f"{name}.jsonl", texts)
        return
    squad = record_squad()
    write_lines(arguments.out / "squad-cases.jsonl", squad["cases"])
    write_lines(arguments.out / "squad-report.json", [squad["report"]])
    write_units(arguments.out / "cmrc-units.jsonl", CMRC_TEXTS)


if __name__ == "__main__":
    main()
