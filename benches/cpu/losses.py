"""Measures a side's loss of accuracy against Diptych's f32, with which every peer's f32 agrees."""

import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from findings import AnswerLoss, CosineLoss
from peers import Batching, Peer, Setting
from reading import Question, sample_questions
from sides import QA_MODEL, Bench, short_name
from workloads import SQUAD, Floats, Work, rows_and_reader

Answers = dict[str, str]
SQUAD2 = "squad/dev-v2.0-rebuilt.json.gz"
# So many of the kept f32 answers are computed again, to see that they are still this build's.
RECHECKED = 20


def kept_answers(file: Path, questions: list[Question], answer: Callable[[list[Question]], Answers]) -> Answers:
    """The answers by question id. Only those that the file lacks are computed, and added to it."""
    known: Answers = json.loads(file.read_text()) if file.exists() else {}
    if missing := [question for question in questions if question.id not in known]:
        print(f"answering {len(missing):,} questions: {file.stem}", file=sys.stderr)
        known |= answer(missing)
        file.write_text(json.dumps(known))
    return {question.id: known[question.id] for question in questions}


class Questions:
    """Scores answers to a sample of SQuAD dev with the official metric."""

    def __init__(self, bench: Bench, count: int, model: str = QA_MODEL, data: str = SQUAD) -> None:
        self.bench, self.model, self.allows_no_answer = bench, model, data == SQUAD2
        self.questions = sample_questions(bench.data / data, count)
        self.name = f"{len(self.questions):,} questions of SQuAD {'2.0' if self.allows_no_answer else '1.1'} dev"

    def run(self, command: str, questions: list[Question], *arguments: object) -> str:
        records = [asdict(question) | {"is_impossible": not question.answers} for question in questions]
        program = [
            self.bench.binaries / "diptych",
            command,
            "--quiet",
            "--input",
            self.bench.save("scored.json", records),
        ]
        return subprocess.check_output(list(map(str, [*program, *arguments])), text=True)

    def predict(self, precision: str, questions: list[Question]) -> Answers:
        with tempfile.TemporaryDirectory() as out:
            options = [f"--model={self.model}", f"--precision={precision}", f"--threads={self.bench.threads}"]
            options += [f"--allow-no-answer={json.dumps(self.allows_no_answer)}", f"--out={out}"]
            self.run("predict", questions, *options)
            answers: Answers = json.loads(Path(out, "predictions.json").read_text())
        return answers

    def scores(self, answers: Answers) -> tuple[float, float]:
        """F1 and exact match."""
        predictions = self.bench.save("predictions.json", answers)
        metrics = json.loads(self.run("evaluate", self.questions, "--predictions", predictions))
        return metrics["f1"], metrics["exact" if "exact" in metrics else "exact_match"]

    @functools.cached_property
    def reference(self) -> tuple[float, float]:
        """The scores in f32. Its answers are kept from build to build, unless a sample of them has changed."""
        file = self.bench.kept("outputs", f"{short_name(self.model)}, Diptych, f32.json")
        known: Answers = json.loads(file.read_text()) if file.exists() else {}
        if answered := [question for question in self.questions if question.id in known]:
            again = self.predict("f32", answered[:: max(1, len(answered) // RECHECKED)])
            if not again.items() <= known.items():
                file.unlink()
        return self.scores(kept_answers(file, self.questions, functools.partial(self.predict, "f32")))

    def loss(self, answers: Answers) -> AnswerLoss:
        return AnswerLoss(*(full - ours for full, ours in zip(self.reference, self.scores(answers), strict=True)))

    def of_diptych(self, precision: str) -> AnswerLoss:
        return AnswerLoss(0, 0) if precision == "f32" else self.loss(self.predict(precision, self.questions))

    def of_peer(self, setting: Setting, _: Batching) -> AnswerLoss:
        """Takes one row at a time, which is the most accurate way for a peer that has one scale for a whole batch."""

        def answer(questions: list[Question]) -> Answers:
            rows, read = rows_and_reader(questions)
            with Peer(self.bench, self.model, setting, rows) as peer:
                spans = read(peer.encode(Batching(self.bench.threads, 1))[0])
            return {each.id: each.context[span.start : span.end] for each, span in zip(questions, spans, strict=True)}

        file = self.bench.kept("outputs", f"{short_name(self.model)}, {setting.name}.json")
        return self.loss(kept_answers(file, self.questions, answer))


class Embeddings:
    """Compares the embeddings of a workload's own texts."""

    def __init__(self, bench: Bench, work: Work, name: str, tokens: int = 1) -> None:
        """If the work's output has `tokens` vectors for each text, their mean is its embedding."""
        self.bench, self.work, self.name, self.tokens = bench, work, name, tokens

    def unit_vectors(self, output: Floats) -> Floats:
        vectors = output.reshape(self.work.count, self.tokens, -1).mean(1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)  # type: ignore[no-any-return]

    def embed(self, precision: str) -> Floats:
        with self.bench.diptych(self.work.model, precision) as side:
            side.run(**self.work.request, save=self.bench.work / "output")
        return self.unit_vectors(np.fromfile(self.bench.work / "output", np.float32))

    @functools.cached_property
    def reference(self) -> Floats:
        return self.embed("f32")

    def loss(self, vectors: Floats) -> CosineLoss:
        cosines = (vectors * self.reference).sum(1)
        return CosineLoss(float(cosines.mean()), float(cosines.min()))

    def of_diptych(self, precision: str) -> CosineLoss:
        return self.loss(self.reference if precision == "f32" else self.embed(precision))

    def of_peer(self, setting: Setting, batching: Batching) -> CosineLoss:
        """Takes the batches that are timed, since a peer's scales may depend on the whole batch."""
        name = f"{self.work.count} of {self.work.name}, {setting.name}, batches of {batching.batch_size}.npy"
        file = self.bench.kept("outputs", name)
        if not file.exists():
            with Peer(self.bench, self.work.model, setting, self.work.rows) as peer:
                np.save(file, self.unit_vectors(self.work.reduce(peer.encode(batching)[0])))
        return self.loss(np.load(file))


Scorer = Questions | Embeddings
