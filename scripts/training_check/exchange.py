"""Hands adapters, embedders and multi-label classifiers to PEFT, sentence-transformers and transformers, and back."""

import json
import shutil
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sklearn.metrics import accuracy_score, f1_score, hamming_loss
from workspace import FAMILIES, LABELLED, LISTED, PAIRS, QUESTIONS, TAGGED, TEXTS, TOPICS, Record, Workspace, column

BERT = FAMILIES / "bert"
SENTENCES = column(TEXTS, "text")
LORA = ["--lora-rank=4", "--lora-alpha=6", "--lora-targets=all"]


def own_logits(workspace: Workspace, model: Path) -> list[list[float]]:
    return column(workspace.run("predict", "--model", model, *SENTENCES), "logits")


def own_embeddings(workspace: Workspace, model: Path, *flags: str) -> list[list[float]]:
    return column(workspace.run("encode", "--model", model, *flags, *SENTENCES), "default")


@torch.no_grad()
def outputs(model: torch.nn.Module, folder: Path) -> dict[str, torch.Tensor]:
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(SENTENCES, padding=True, return_tensors="pt")
    if not getattr(model.config, "type_vocab_size", 0) > 1:
        inputs.pop("token_type_ids", None)
    return dict(model.eval()(**inputs))


def adapters_of_each_family_load_in_peft(workspace: Workspace) -> None:
    for family in sorted(FAMILIES.glob("*/")):
        for flags in [LORA, ["--lora-rank=2", "--freeze-layers=1"]][: 1 if family.name == "albert" else 2]:
            model = workspace.trained("classify", family, LABELLED, *flags)
            expected, adapter = own_logits(workspace, model), workspace.export(model, "peft")
            # ModernBERT's span head has the classifier's name.
            load = peft.AutoPeftModelForSequenceClassification.from_pretrained
            loaded = load(adapter, num_labels=3, ignore_mismatched_sizes=True)
            workspace.expect_close(f"{family.name} in PEFT", outputs(loaded, adapter)["logits"], expected)
            workspace.expect_close(f"{family.name} imported again", own_logits(workspace, adapter), expected)


def adapters_of_other_tasks_load_in_peft(workspace: Workspace) -> None:
    kinds: list[tuple[str, Any, str, Record]] = [
        ("tag", TAGGED, "TokenClassification", {"num_labels": 3}),
        ("qa", QUESTIONS, "QuestionAnswering", {}),
    ]
    for task, data, kind, settings in kinds:
        model = workspace.trained(task, BERT, data, *LORA)
        adapter, merged = workspace.export(model, "peft"), workspace.export(model)
        expected = outputs(getattr(transformers, f"AutoModelFor{kind}").from_pretrained(merged), merged)
        found = outputs(getattr(peft, f"AutoPeftModelFor{kind}").from_pretrained(adapter, **settings), adapter)
        for name, values in expected.items():
            workspace.expect_close(f"{task}: {name}", found[name], values)
    model = workspace.trained("embed", BERT, PAIRS, *LORA)
    expected_vectors, adapter = own_embeddings(workspace, model), workspace.export(model, "peft")
    workspace.expect_close("an embedder", SentenceTransformer(str(adapter)).encode(SENTENCES), expected_vectors)
    workspace.expect_close("an embedder imported again", own_embeddings(workspace, adapter), expected_vectors)


def saved_by_peft(workspace: Workspace, family: Path, **settings: Any) -> tuple[Path, torch.nn.Module]:  # noqa: ANN401
    """A classifier's adapter, none of whose weights is 0."""
    torch.manual_seed(0)
    base = transformers.AutoModelForSequenceClassification.from_pretrained(family, num_labels=2)
    model, out = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", **settings)), workspace.path()
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(str(out))
    return out, model


def adapters_of_peft_import(workspace: Workspace) -> None:
    patterns = {"rank_pattern": {"value": 2}, "alpha_pattern": {r"layer\.1\..*query": 3}}
    cases: list[tuple[str, Record]] = [
        ("bert", {}),
        ("bert", {"use_rslora": True, "bias": "all", **patterns}),
        ("roberta", {"target_modules": "all-linear", "bias": "lora_only"}),
        ("distilbert", {"target_modules": ["q_lin", "lin2"], "init_lora_weights": "gaussian"}),
        ("deberta-v2", {"modules_to_save": ["pooler"]}),
        ("gte", {"target_modules": ["v_proj", "gate_proj"]}),
        ("modernbert", {"target_modules": ["Wqkv", "Wi"], "modules_to_save": ["head"]}),
    ]
    for family, settings in cases:
        base = workspace.export(workspace.trained("classify", FAMILIES / family, LABELLED[1:]))
        adapter, model = saved_by_peft(workspace, base, **settings)
        expected = outputs(model, base)["logits"]
        workspace.expect_close(f"{family} with {settings}", own_logits(workspace, adapter), expected)
        shutil.copytree(base, adapter, dirs_exist_ok=True)
        workspace.expect_close(f"{family} beside its adapter", own_logits(workspace, adapter), expected)

    refused: list[Record] = [{"use_dora": True}, {"lora_bias": True}, {"init_lora_weights": "pissa"}]
    for settings in refused:
        adapter, _ = saved_by_peft(workspace, base, target_modules=["Wo"], **settings)
        workspace.refuses(*settings, "predict", "--model", adapter, "text")
    adapter, _ = saved_by_peft(workspace, base, target_modules=["Wo"])
    workspace.refuses("does not fit its base", "import", adapter, "--base", BERT, "--out", workspace.path())


def embedders_load_in_sentence_transformers(workspace: Workspace) -> None:
    for pooling in ["mean", "cls"]:
        flags = [f"--pooling={pooling}", "--query-prompt=answers to: ", "--document-prompt=text: "]
        model = workspace.trained("embed", BERT, PAIRS, *flags)
        loaded = SentenceTransformer(str(workspace.export(model)))
        for name, encode in [("query", loaded.encode_query), ("document", loaded.encode_document)]:
            expected = own_embeddings(workspace, model, f"--prompt-name={name}")
            workspace.expect_close(f"{pooling} pooling of a {name}", encode(SENTENCES), expected)


def several_labels_go_to_transformers_and_back(workspace: Workspace) -> None:
    file = workspace.file(LISTED)
    model = workspace.trained("classify", BERT, file, "--multi-label", "--dev", file)
    predictions, exported = workspace.run("predict", "--model", model, "--input", file), workspace.export(model)
    classify: Any = transformers.pipeline("text-classification", str(exported), top_k=None)
    for record, own in zip(LISTED, predictions, strict=True):
        found = {score["label"]: score["score"] for score in classify([record["text"]])[0]}
        workspace.expect_close(
            "a probability", [found[it] for it in TOPICS], [own["probabilities"][it] for it in TOPICS]
        )
    assert workspace.run("predict", "--model", exported, "--input", file) == predictions
    assert len(json.loads((exported / "config.json").read_text())["thresholds"]) == len(TOPICS)

    gold, predicted = ([[it in record["labels"] for it in TOPICS] for record in side] for side in [LISTED, predictions])
    expected = {f"{kind}_f1": f1_score(gold, predicted, average=kind) for kind in ["micro", "macro", "samples"]}
    expected |= {"accuracy": accuracy_score(gold, predicted), "hamming_loss": hamming_loss(gold, predicted)}
    (scores,) = workspace.run("evaluate", "--model", model, "--input", file)
    for name, score in expected.items():
        workspace.expect_close(name, scores[name], 100 * score)


CHECKS = [
    adapters_of_each_family_load_in_peft,
    adapters_of_other_tasks_load_in_peft,
    adapters_of_peft_import,
    embedders_load_in_sentence_transformers,
    several_labels_go_to_transformers_and_back,
]
