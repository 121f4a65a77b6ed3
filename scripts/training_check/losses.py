"""Holds each loss of a job, and all its gradients, to the reference's, at several launch sizes and on two replicas."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import references
from safetensors.numpy import load_file
from sentence_transformers.sentence_transformer import losses
from sklearn.utils.class_weight import compute_class_weight
from workspace import (
    CLASSES,
    FAMILIES,
    LABELLED,
    LISTED,
    PAIRS,
    QUESTIONS,
    SCORED,
    TAGGED,
    TEXTS,
    TRIPLETS,
    Record,
    Workspace,
    column,
)

BERT = FAMILIES / "bert"
# With no momentum, and an epsilon as vast as the rate, Adam's update is minus the gradient.
DESCENT = "--adam-beta1=0 --adam-beta2=0 --adam-epsilon=1e9 --learning-rate=1e9 --max-grad-norm=0 --schedule=constant"
ONE_BATCH = "--batch-size=32 --warmup-steps=0 --dropout=0 --log-steps=1 --max-seq-length=40"
# A launch of 40 tokens holds one or two examples.
WAYS = {
    "native": ["", "--launch-tokens=40", "--launch-tokens=150"],
    "tensorflow": ["--engine=tensorflow --replicas=2 --launch-tokens=128"],
    "pjrt": ["--engine=pjrt --replicas=2"],
}


@dataclass(frozen=True)
class Case:
    name: str
    task: str
    data: Path | list[Record]
    flags: list[str]
    reference: references.Reference


def embedding_cases(workspace: Workspace) -> Iterator[Case]:
    in_batch, widths = losses.MultipleNegativesRankingLoss, [32, 16, 4]
    yield Case("in-batch negatives", "embed", PAIRS, [], references.embedding(PAIRS, in_batch))
    flags = ["--scale=5", "--query-prompt=answers to: ", "--document-prompt=text: ", "--pooling=max"]
    reference = references.embedding(TRIPLETS, lambda model: in_batch(model, scale=5), prompts=True)
    yield Case("triplets with prompts", "embed", TRIPLETS, flags, reference)
    for name, data, loss in [
        ("in-batch", TRIPLETS, in_batch),
        ("cosine", SCORED, losses.CosineSimilarityLoss),
        ("cosent", SCORED, losses.CoSENTLoss),
    ]:
        yield Case(name, "embed", data, [f"--loss={name}"], references.embedding(data, loss))
        reference = references.embedding(data, references.matryoshka(loss, widths))
        yield Case(f"Matryoshka {name}", "embed", data, [f"--loss={name}", "--matryoshka-dims=32,16,4"], reference)
    embedder = workspace.trained("embed", FAMILIES / "roberta", PAIRS)
    yield Case(
        "mse", "embed", TEXTS, [f"--teacher={embedder}"], references.imitation(TEXTS, workspace.export(embedder))
    )
    pairs = [{"text_a": it["anchor"], "text_b": it["positive"], "label": it["score"]} for it in SCORED]
    reranker = workspace.trained("match", BERT, pairs)
    reference = references.margins(TRIPLETS, workspace.export(reranker))
    yield Case("margin-mse", "embed", TRIPLETS, [f"--teacher={reranker}"], reference)


def head_cases(workspace: Workspace) -> Iterator[Case]:
    balanced = compute_class_weight("balanced", classes=np.array(CLASSES), y=column(LABELLED, "label")).tolist()
    flags = ["--class-weights=balanced", "--label-smoothing=0.1"]
    yield Case("balanced and smoothed classes", "classify", LABELLED, flags, references.classes(balanced, 0.1))
    yield Case("several labels", "classify", LISTED, ["--multi-label"], references.label_lists(False))
    flags = ["--multi-label", "--class-weights=balanced"]
    yield Case("several balanced labels", "classify", LISTED, flags, references.label_lists(True))
    flags = ["--class-weights=B-LOC=4,O=0.5", "--label-smoothing=0.2"]
    yield Case("weighted and smoothed tags", "tag", TAGGED, flags, references.tags([4, 1, 0.5], 0.2))

    teachers = [workspace.trained("classify", FAMILIES / family, LABELLED) for family in ["bert", "roberta"]]
    flags = [*(f"--teacher={teacher}" for teacher in teachers), "--teacher-weight=0.7", "--temperature=3"]
    reference = references.classes(teachers=tuple(map(workspace.export, teachers)))
    yield Case("classes from two teachers", "classify", LABELLED, flags, reference)
    teacher = workspace.trained("tag", BERT, TAGGED)
    reference = references.tags(teacher=workspace.export(teacher))
    yield Case("tags from a teacher", "tag", TAGGED, [f"--teacher={teacher}"], reference)
    teacher, batches = workspace.trained("qa", BERT, QUESTIONS), workspace.path(".jsonl")
    workspace.train("qa", BERT, QUESTIONS, *ONE_BATCH.split(), "--max-steps=1", f"--write-batches={batches}")
    reference = references.spans(batches, workspace.export(teacher))
    yield Case("answers from a teacher", "qa", QUESTIONS, [f"--teacher={teacher}"], reference)
    yield Case("LoRA", "classify", LABELLED, ["--lora-rank=4", "--lora-targets=all"], references.classes())


def check(workspace: Workspace, case: Case, ways: list[str]) -> None:
    # An adapter's B starts at 0, so its A has no gradient before the second step.
    done, target, file = (1, "peft", "adapter_model") if case.name == "LoRA" else (0, "hf", "model")

    def train(steps: int, way: str) -> tuple[Path, Path]:
        flags = [*case.flags, *f"{DESCENT} {ONE_BATCH} --max-steps={steps} {way}".split()]
        job = workspace.train(case.task, BERT, case.data, *flags)
        return job, workspace.export(job / "model", target)

    _, start = train(done, "")
    model, loss = case.reference(start)
    loss.backward()  # type: ignore[no-untyped-call]
    gradients = {name: it.grad.numpy() for name, it in model.named_parameters() if it.grad is not None}
    expected = {re.sub(r"(\.modules_to_save)?\.default", "", name): it for name, it in gradients.items()}
    before = load_file(start / f"{file}.safetensors")
    assert expected.keys() <= before.keys() and max(np.abs(it).max() for it in expected.values()) > 1e-2, case.name
    for way in ways:
        job, end = train(done + 1, way)
        logged = json.loads((job / "log.jsonl").read_text().splitlines()[-1])["loss"]
        workspace.expect_close(f"{case.name} {way}: the loss", logged, loss.item())
        for name, after in load_file(end / f"{file}.safetensors").items():
            gradient = expected.get(name, np.zeros_like(after))
            workspace.expect_close(f"{case.name} {way}: the gradient of {name}", before[name] - after, gradient)
