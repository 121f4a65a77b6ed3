"""Search's stages in Python, which give the fit every candidate's scores. The models run in `diptych`."""

import json
import math
import re
import subprocess
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from nltk.stem.snowball import EnglishStemmer
from numpy.typing import NDArray

from articles import Article, Question

Array = NDArray[Any]
Pair = tuple[str, str]

HAN = "\u3400-\u4dbf\u4e00-\u9fff"
SENTENCE_END = r'(?<![A-Z])[.?!]["”)]? +(?=[A-Z"“])|[。！？](?!$)'
STOP_WORDS = (
    r"(?i)\b(what|which|who|whom|whose|when|where|why|how|do|does|did|a|an|the|is|are|was|were|be|been|being|am"
    r"|has|have|had|of|in|on|at|to|for|from|by|with|as|and|or|that|this|these|those|it|its|i|my|can|s)\b"
    "|为什么|什么样|怎么样|什么|哪里|哪儿|哪些|哪一|哪个|多少|怎么|怎样|如何|哪|谁|吗|呢"
)
PASSAGE_WORDS = 200
K1, B = 1.2, 0.75
stem = cache(EnglishStemmer().stem)


@dataclass(frozen=True)
class Passage:
    article: int
    paragraph: int
    heading: str
    text: str

    def with_heading(self) -> str:
        return f"{self.heading}\n{self.text}"

    def answers(self, question: Question) -> bool:
        is_asked_about = (self.article, self.paragraph) == (question.article, question.paragraph)
        return is_asked_about and question.is_answered_in(self.text)


def cut(articles: list[Article]) -> list[Passage]:
    """A long paragraph is cut between sentences into parts of about equal length."""

    def words(text: str) -> float:
        return len(re.findall(rf"[^\W_{HAN}]+", text)) + len(re.findall(f"[{HAN}]", text)) / 2

    passages = []
    for article in articles:
        for place, text in enumerate(article.paragraphs):
            parts, borders = math.ceil(words(text) / PASSAGE_WORDS), {0, len(text)}
            if parts > 1 and (ends := [match.end() for match in re.finditer(SENTENCE_END, text)]):
                shares = np.array([words(text[:end]) for end in ends]) / words(text)
                borders |= {ends[np.abs(shares - part / parts).argmin()] for part in range(1, parts)}
            texts = (text[start:end].strip() for start, end in pairwise(sorted(borders)))
            passages += [Passage(article.number, place, article.title, part) for part in texts]
    return passages


def terms(text: str) -> list[str]:
    """English stems, and Chinese characters and their bigrams."""
    folded = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.lower()))
    found = [stem(word) for word in re.findall(rf"[^\W_{HAN}]+", folded)]
    for run in re.findall(f"[{HAN}]+", folded):
        found += [*run, *map("".join, pairwise(run))]
    return found


def bm25(questions: list[Question], passages: list[Passage]) -> tuple[Array, Array]:
    """The scores, as `[questions, passages]`, and the sum of the idf of each question's terms."""
    counts = [Counter(terms(passage.with_heading())) for passage in passages]
    mean_length = np.mean([count.total() for count in counts])
    postings: defaultdict[str, dict[int, float]] = defaultdict(dict)
    for index, count in enumerate(counts):
        saturation = K1 * (1 - B + B * count.total() / float(mean_length))
        for term, frequency in count.items():
            postings[term][index] = frequency * (K1 + 1) / (frequency + saturation)
    scores, query_idf = np.zeros((len(questions), len(passages))), np.zeros(len(questions))
    for index, question in enumerate(questions):
        for term in set(terms(re.sub(STOP_WORDS, " ", question.text)) or terms(question.text)):
            weights = postings[term]
            idf = math.log((len(passages) + 1) / (len(weights) + 0.5))
            scores[index, list(weights)] += idf * np.array(list(weights.values()))
            query_idf[index] += idf
    return scores, query_idf


@dataclass(frozen=True)
class Models:
    """Runs models in int8, and keeps their outputs in `work`, so that a second fit needs none."""

    binary: Path
    work: Path

    def cached(self, words: list[str], model: str, records: list[dict[str, str]]) -> list[Any]:
        """The JSON line that the command prints for each record."""
        saved = self.work / f"{model.replace('/', '--')}.json"
        known = json.loads(saved.read_bytes()) if saved.exists() else {}
        keys = [json.dumps(record) for record in records]
        if missing := sorted(set(keys) - set(known)):
            inputs = self.work / "inputs.jsonl"
            inputs.write_text("\n".join(missing))
            options = [f"--model={model}", f"--input={inputs}", "--precision=int8", "--quiet"]
            lines = subprocess.run(
                [self.binary, *words, *options], stdout=subprocess.PIPE, check=True
            ).stdout.splitlines()
            known |= dict(zip(missing, map(json.loads, lines), strict=True))
            saved.write_text(json.dumps(known))
        return [known[key] for key in keys]

    def embed(self, model: str, texts: list[str]) -> Array:
        vectors = np.array([line["default"] for line in self.cached(["encode"], model, [{"text": t} for t in texts])])
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    def rerank(self, model: str, pairs: list[Pair]) -> dict[Pair, float]:
        lines = self.cached(["predict"], model, [{"text": query, "text_b": text} for query, text in pairs])
        return {pair: line["logits"][0] for pair, line in zip(pairs, lines, strict=True)}

    def read(self, model: str, pairs: list[Pair]) -> dict[Pair, tuple[dict[str, float], float]]:
        """For each question and context, the scores of its best spans by their text, and the null score."""
        records = [{"question": question, "context": context} for question, context in pairs]
        lines = self.cached(["predict", "--allow-no-answer", "--n-best-size=5"], model, records)
        return {pair: spans_and_null(line) for pair, line in zip(pairs, lines, strict=True)}


def spans_and_null(line: dict[str, Any]) -> tuple[dict[str, float], float]:
    spans = {span["text"]: span["start_logit"] + span["end_logit"] for span in reversed(line["n_best"])}
    return spans, max(spans.values()) + line["null_odds"]
