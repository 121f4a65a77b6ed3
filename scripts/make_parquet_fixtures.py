"""Writes the files in fixtures/parquet with PyArrow and Polars. The records are made up.

pip install polars pyarrow
python scripts/make_parquet_fixtures.py
"""

import datetime
import json
from collections.abc import Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).resolve().parent.parent / "fixtures" / "parquet"
FERRY = 'The ferry "Sjø" leaves at dawn.\nAda steers it.'

# In the columns of Hugging Face's SQuAD 2.0, GLUE and CoNLL-2003.
QUESTIONS = [
    {"id": id_, "title": "Ferry", "context": context, "question": question, "answers": answers}
    for id_, context, question, answers in [
        ("a", FERRY, "When?", {"text": ["at dawn", "dawn"], "answer_start": [23, 26]}),
        ("b", FERRY, "Why?", {"text": [], "answer_start": []}),
        ("c", "图书馆周一闭馆。", "哪天闭馆？", {"text": ["周一"], "answer_start": [3]}),
    ]
]
PAIRS = [
    {"sentence1": "Snow fell.", "sentence2": "It snowed.", "label": 4.6, "idx": 0},
    {"sentence1": "Snow fell.", "sentence2": "Ada rows.", "label": 0.2, "idx": 1},
    {"sentence1": "It rains.", "sentence2": "It pours.", "label": None, "idx": 2},
]
TAGS = [
    {"id": "0", "tokens": ["to", "Oslo"], "ner_tags": [0, 1]},
    {"id": "1", "tokens": ["hi"], "ner_tags": [0]},
]


def write(name: str, rows: Sequence[object], table: pa.Table, **options: object) -> None:
    """Writes a table, and beside it the rows that it should be read as."""
    pq.write_table(table, FOLDER / f"{name}.parquet", store_schema=False, **options)
    lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    (FOLDER / f"{name.split('.')[0]}.jsonl").write_text(lines, encoding="utf-8")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    questions = pa.Table.from_pylist(QUESTIONS)
    write("questions.snappy", QUESTIONS, questions, row_group_size=2)
    write("questions.gzip", QUESTIONS, questions, compression="gzip", data_page_version="2.0")
    write("questions.plain", QUESTIONS, questions, compression="none", use_dictionary=False)
    pl.DataFrame(questions).write_parquet(FOLDER / "questions.polars.parquet", compression="zstd")

    pairs = pa.Table.from_pylist(PAIRS)
    pairs = pairs.set_column(2, "label", pairs["label"].cast(pa.float32()))
    # Columns that no reader asks for.
    pairs = pairs.append_column("image", pa.array([b"\x89PNG\xff"] * 3))
    seen = pa.array([datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)] * 3, pa.timestamp("ns"))
    write("pairs", PAIRS, pairs.append_column("seen", seen))
    write("tags", TAGS, pa.Table.from_pylist(TAGS))

    texts = [{"text": "Snow fell."}, {"text": None}, {"text": "Ada rows."}]
    encoding = {"column_encoding": "DELTA_BYTE_ARRAY", "use_dictionary": False}
    write("texts", texts, pa.Table.from_pylist(texts), compression="none", **encoding)


if __name__ == "__main__":
    main()
