"""Scores search and open-domain answers on SQuAD 1.1 and CMRC 2018, with the commands that a user would run.

python benches/search/quality.py DATA --work WORK [--only PART...]

It prints a Markdown table, and fails if an answer or a hit is not the slice of its source that it names.
"""

import argparse
import json
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from torchmetrics.functional.text import squad

import articles
from articles import Article, Question

Json = dict[str, Any]

DISTILBERT = "--model=distilbert/distilbert-base-cased-distilled-squad"
EMBEDDER = "--embedder=sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "--reranker=cross-encoder/ms-marco-MiniLM-L6-v2"
OFFSET_QUESTIONS = 100


def row(measure: str, figure: float | str, own: float | None = None) -> None:
    cells = [f"{cell:.1f}" if isinstance(cell, float) else cell or "" for cell in (measure, figure, own)]
    print(f"| {' | '.join(cells)} |", flush=True)


def percent(outcomes: Iterable[bool]) -> float:
    return 100 * fmean(outcomes)


def has_answer_as_words(hit: Json, question: Question) -> bool:
    """A hit from any article counts, so "one" must not be found in "stone"."""
    text = articles.one_line(hit["text"])
    return any(re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", text) for answer in question.answers)


def official_scores(questions: list[Question], answers: dict[str, str]) -> dict[str, float]:
    predictions = [{"id": question.id, "prediction_text": answers[question.id]} for question in questions]
    targets = [{"id": question.id, "answers": {"text": question.answers}} for question in questions]
    return {name: float(score) for name, score in squad(predictions, targets).items()}


@dataclass(frozen=True)
class Collection:
    """Articles that were saved as files and indexed."""

    index: str
    """The option that names the index."""
    form: articles.Format
    files: dict[int, articles.File]

    def checked_slice(self, found: Json) -> str:
        """The part of its source that an answer or a hit names, which must be its text, on its line."""
        source = self.files[int(Path(found["source"]).stem)].text
        named = source[found["start"] : found["end"]]
        line = source.count("\n", 0, found["start"]) + 1
        if self.form.without_markup(named) != found["text"] or line != found["line"]:
            raise SystemExit(f"the source has {named!r} on line {line}, but the result is {found}")
        return named

    def is_from_paragraph(self, hit: Json, question: Question) -> bool:
        if int(Path(hit["source"]).stem) != question.article:
            return False
        paragraph = self.files[question.article].paragraphs[question.paragraph]
        return bool(hit["start"] < paragraph.stop and paragraph.start < hit["end"])


@dataclass(frozen=True)
class Answers:
    """What `predict --index` saved. All but the metrics are by question id."""

    texts: dict[str, str]
    spans: dict[str, list[Json]]
    """The n-best lists, without their entries for no answer."""
    hits: dict[str, list[Json]]
    metrics: Json


class Part:
    """The commands of one part of the table, which has a folder of its own."""

    def __init__(self, arguments: argparse.Namespace, name: str) -> None:
        self.arguments = arguments
        self.precision = f"--precision={arguments.precision}"
        self.folder: Path = arguments.work.resolve() / f"quality-{name}"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def run(self, *words: str) -> str:
        command = [str(self.arguments.binary.resolve()), *words, "--quiet"]
        process = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed")
        return process.stdout

    def squad(self) -> tuple[list[Article], list[Question]]:
        texts, questions = articles.read(self.arguments.data / articles.SQUAD[self.arguments.split])
        return texts, questions[: self.arguments.questions]

    def index(self, texts: list[Article], form: str | None = None, embeds: bool = False) -> Collection:
        written = articles.FORMATS[form or self.arguments.format]
        files = articles.write(texts, written, self.folder / "articles")
        options = [EMBEDDER, self.precision] if embeds else []
        self.run("index", str(self.folder / "articles"), f"--out={self.folder / 'index'}", *options)
        return Collection(f"--index={self.folder / 'index'}", written, files)

    def save(self, texts: list[Article], questions: list[Question]) -> str:
        """Saves the questions in SQuAD's layout, and returns the option that names the file."""
        paragraphs = []
        for question in questions:
            context = texts[question.article].paragraphs[question.paragraph]
            answers = [{"text": text, "answer_start": context.find(text)} for text in question.answers]
            asked = {"id": question.id, "question": question.text, "answers": answers}
            paragraphs.append({"context": context, "qas": [asked]})
        document = {"version": "1.1", "data": [{"title": "", "paragraphs": paragraphs}]}
        (self.folder / "questions.json").write_text(json.dumps(document))
        return f"--input={self.folder / 'questions.json'}"

    def predict(self, *options: str) -> None:
        self.run("predict", *options, self.precision, f"--out={self.folder / 'results'}")

    def result(self, name: str) -> Json:
        return dict(json.loads((self.folder / "results" / f"{name}.json").read_bytes()))

    def answer(self, collection: Collection, *options: str) -> Answers:
        self.predict(collection.index, "--show-hits", *options)
        spans = {key: [s for s in listed if "source" in s] for key, listed in self.result("nbest_predictions").items()}
        answers = Answers(self.result("predictions"), spans, self.result("hits"), self.result("metrics"))
        for key, text in answers.texts.items():
            for found in spans[key] + answers.hits[key]:
                collection.checked_slice(found)
            if text and text != spans[key][0]["text"]:
                raise SystemExit(f"the answer to question {key} is not the first of its n-best list")
        return answers


def score_rows(name: str, questions: list[Question], answers: dict[str, str], metrics: Json) -> None:
    scores = official_scores(questions, answers)
    row(f"{name}: exact match", scores["exact_match"], metrics["exact_match"])
    row(f"{name}: F1", scores["f1"], metrics["f1"])


def right_paragraph(part: Part) -> None:
    texts, questions = part.squad()
    part.predict(DISTILBERT, part.save(texts, questions))
    score_rows("DistilBERT on the right paragraph", questions, part.result("predictions"), part.result("metrics"))


def accuracy(part: Part, name: str, *options: str, embeds: bool) -> None:
    texts, questions = part.squad()
    collection = part.index(texts, embeds=embeds)
    answers = part.answer(collection, DISTILBERT, part.save(texts, questions), *options)
    score_rows(f"DistilBERT, {name}", questions, answers.texts, answers.metrics)
    holds = percent(any(has_answer_as_words(hit, q) for hit in answers.hits[q.id]) for q in questions)
    row(f"{name}: a passage with the answer among five, %", holds, answers.metrics["recall_at_k"])
    right = percent(any(collection.is_from_paragraph(hit, q) for hit in answers.hits[q.id]) for q in questions)
    row(f"{name}: the right paragraph among five, %", right)


def abstention(part: Part, name: str, *options: str, embeds: bool) -> None:
    """Leaves out every other article. Never abstaining is taking the best span of each n-best list."""
    texts, questions = part.squad()
    collection = part.index(texts[::2], embeds=embeds)
    answers = part.answer(collection, part.save(texts, questions), *options)
    kept = [question for question in questions if question.article in collection.files]
    left_out = [question for question in questions if question.article not in collection.files]
    best_spans = {key: spans[0]["text"] if spans else "" for key, spans in answers.spans.items()}
    abstaining, never = (official_scores(kept, given)["f1"] for given in (answers.texts, best_spans))
    name = f"Default reader, {name}"
    abstains = percent(not answers.texts[question.id] for question in left_out)
    row(f"{name}: no answer to the {len(left_out)} questions on articles left out, %", abstains)
    row(f"{name}: F1 on the other {len(kept)}", abstaining)
    row(f"{name}: F1 on those if it never abstains", never)
    row(f"{name}: F1 lost by abstaining", never - abstaining)


def chinese(part: Part) -> None:
    """Asks every question, since no model runs."""
    texts, questions = articles.read(part.arguments.data / articles.CMRC[part.arguments.split])
    collection = part.index(texts)
    queries = part.folder / "queries.jsonl"
    queries.write_text("".join(json.dumps({"query": question.text}) + "\n" for question in questions))
    right: list[list[Json]] = [[] for _ in questions]
    # `splitlines` would also split at a Unicode line separator inside a string.
    for line in filter(None, part.run("search", collection.index, f"--input={queries}", "--top-k=5").split("\n")):
        hit = json.loads(line)
        collection.checked_slice(hit)
        if collection.is_from_paragraph(hit, questions[hit["query_index"]]):
            right[hit["query_index"]].append(hit)
    name = f"CMRC, BM25, {len(questions):,} questions"
    row(f"{name}: the right paragraph among five, %", percent(map(bool, right)))
    holds = (any(q.is_answered_in(hit["text"]) for hit in hits) for q, hits in zip(questions, right, strict=True))
    row(f"{name}: a passage of it with the answer among five, %", percent(holds))


def offsets(part: Part, form: str) -> None:
    """Every part checks every slice. This one gives it answers with markup and line ends inside."""
    texts, questions = part.squad()
    questions = questions[:OFFSET_QUESTIONS]
    collection = part.index(texts, form)
    answers = part.answer(collection, DISTILBERT, part.save(texts, questions))
    slices = [(collection.checked_slice(span), span["text"]) for spans in answers.spans.values() for span in spans]
    broken = sum(named != articles.one_line(text) for named, text in slices)
    if not broken:
        raise SystemExit(f"no answer in the {form} files has markup or a line end inside; ask more questions")
    row(f"{form} files: spans that equal their slice", f"all {len(slices):,}")
    row(f"{form} files: of those, with markup or a line end inside", f"{broken:,}")
    score_rows(f"{form} files, {len(questions)} questions", questions, answers.texts, answers.metrics)


PARTS: dict[str, Callable[[Part], None]] = {
    "lexical": lambda part: accuracy(part, "BM25", embeds=False),
    "reranked": lambda part: accuracy(part, "BM25, embedder and reranker", RERANKER, embeds=True),
    "abstention": lambda part: abstention(part, "BM25", embeds=False),
    "chinese": chinese,
    "html": lambda part: offsets(part, "html"),
    "crlf": lambda part: offsets(part, "crlf"),
}
OPTIONAL_PARTS: dict[str, Callable[[Part], None]] = {
    "paragraph": right_paragraph,
    "fused": lambda part: accuracy(part, "BM25 and embedder", embeds=True),
    "abstention-fused": lambda part: abstention(part, "BM25 and embedder", embeds=True),
    "abstention-reranked": lambda part: abstention(part, "BM25, embedder and reranker", RERANKER, embeds=True),
}


def main() -> None:
    parts = PARTS | OPTIONAL_PARTS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help=f"a folder with {articles.SQUAD['dev']} and {articles.CMRC['dev']}")
    parser.add_argument("--binary", type=Path, default=Path("target/release/diptych"))
    parser.add_argument("--work", type=Path, required=True, help="a folder for the files, indexes and predictions")
    parser.add_argument("--precision", choices=["f32", "bf16", "int8"], default="f32")
    parser.add_argument("--questions", type=int, default=1000, help="how many of SQuAD's to draw")
    parser.add_argument("--split", choices=list(articles.SQUAD), default="dev")
    parser.add_argument("--format", choices=list(articles.FORMATS), default="markdown", help="of the articles")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(PARTS), help="default: %(default)s")
    arguments = parser.parse_args()

    print("| Measure | Computed here | Diptych's own figure |\n|---|---|---|")
    for name in arguments.only:
        parts[name](Part(arguments, name))


if __name__ == "__main__":
    main()
