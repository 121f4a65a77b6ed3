"""The checks of `export --format hf`."""

import json
import re
import shutil
import unicodedata
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from cli import Arrays, Model, Workspace
from sentence_transformers import SentenceTransformer
from texts import LENGTH, PAIRS, REPOSITORY, TEXTS, columns, difficult_texts

from compare import check_head, expect_close, expect_rows, run_checks

CLASSES = {
    "sequence": transformers.AutoModelForSequenceClassification,
    "span": transformers.AutoModelForQuestionAnswering,
    "token": transformers.AutoModelForTokenClassification,
    "masked_lm": transformers.AutoModelForMaskedLM,
}
NAMES = {"input_word_ids": "input_ids", "input_mask": "attention_mask", "input_type_ids": "token_type_ids"}
# transformers has no class for question answering in these families.
WITHOUT_SPAN_CLASS = ["nomic_bert", "gte"]


def load(auto_class: type[Any], folder: Path, **options: bool) -> torch.nn.Module:
    network, report = auto_class.from_pretrained(folder, output_loading_info=True, **options)
    assert not report["missing_keys"] and not report["mismatched_keys"], report
    # A pooler is kept for importing again, although some task models have no use for it.
    assert all("pooler." in name for name in report["unexpected_keys"]), report
    assert network.config.architectures == [type(network).__name__]
    assert isinstance(network, torch.nn.Module)
    return network


@torch.no_grad()
def call(network: torch.nn.Module, rows: Arrays) -> Arrays:
    inputs = {NAMES[name]: torch.from_numpy(ids).long() for name, ids in rows.items()}
    if not getattr(network.config, "type_vocab_size", 0):
        del inputs["token_type_ids"]
    outputs = {name: tensor.numpy() for name, tensor in network(**inputs).items()}
    if transitions := getattr(network.config, "crf_transitions", None):
        outputs["transitions"] = np.array([transitions])
    return outputs


def all_models(workspace: Workspace) -> list[Model]:
    return [workspace.model("tuned"), *workspace.models("families")]


def encoders(workspace: Workspace) -> None:
    for model in [*all_models(workspace), workspace.model("projected")]:
        expected, rows = model.encode(PAIRS, LENGTH), model.preprocess(PAIRS, LENGTH)
        options = {"add_pooling_layer": False} if str(model) in ["roberta", "xlm-roberta", "camembert"] else {}
        found = call(load(transformers.AutoModel, model.export("hf", "--no-head"), **options), rows)
        expect_close(
            str(model), found["last_hidden_state"] * rows["input_mask"][..., None], expected["sequence_output"]
        )
        if "pooled_output" in expected and str(model) != "projected":
            expect_close(str(model), found["pooler_output"], expected["pooled_output"])


def heads(workspace: Workspace) -> None:
    for model in all_models(workspace):
        for name, kind in model.heads().items():
            if kind == "span" and str(model) in WITHOUT_SPAN_CLASS:
                continue
            folder = model.export("hf", "--head", name)
            check_head(model, name, partial(call, load(CLASSES[kind], folder)))
            if kind == "sequence":
                assert sorted(transformers.AutoConfig.from_pretrained(folder).label2id) == ["far", "near", "unclear"]


def family_variants(workspace: Workspace) -> None:
    """Each checkpoint gives transformers' recorded logits again after an import and an export."""
    variants = REPOSITORY / "fixtures/family-variants"
    for case in map(json.loads, (variants / "expected.jsonl").read_text().splitlines()):
        folder = workspace.scratch()
        for source in ["tokenizer", case["model"]]:
            shutil.copytree(variants / source, folder, dirs_exist_ok=True)
        model = workspace.imported(folder)
        (kind,) = model.heads().values()
        rows = model.preprocess([(case["text"],)], len(case["text"].split()) + 2)
        logits = call(load(CLASSES[kind], model.export("hf")), rows)["logits"]
        expect_close(case["model"], logits.flatten()[:: case["step"]], case["logits"])


def tokenizers(workspace: Workspace) -> None:
    for model in all_models(workspace):
        tokenizer = transformers.AutoTokenizer.from_pretrained(model.export("hf", "--no-head"))
        # The last pair has two long texts, which the two programs cut differently by a token.
        for records in [TEXTS, PAIRS[:-1]]:
            options = {"max_length": LENGTH, "padding": "max_length", "truncation": True, "return_token_type_ids": True}
            found = tokenizer(*columns(records), **options, return_tensors="np")
            rows = {name: found[other].astype("int32") for name, other in NAMES.items()}
            expect_rows(str(model), rows, model.preprocess(records, LENGTH))


def dialects(workspace: Workspace) -> None:
    """Only what the export warns of may differ: TF Text's limit of 100 bytes, and its folding of Cherokee."""
    texts = difficult_texts()
    for model in workspace.models("dialects"):
        found = transformers.AutoTokenizer.from_pretrained(model.export("hf"))(texts, add_special_tokens=False)
        expected = model.lines("tokenize", [(text,) for text in texts])
        wrong = [
            text for text, ids, line in zip(texts, found["input_ids"], expected, strict=True) if ids != line["ids"]
        ]
        if str(model).startswith("tf_text"):
            wrong = [text for text in wrong if not has_long_word(text) and not re.search("[\u13a0-\u13ff]", text)]
        assert not wrong, f"{model}: {wrong!a}"


def has_long_word(text: str) -> bool:
    words = [*text.split(" "), *unicodedata.normalize("NFKD", text).split(" ")]
    return any(len(word.encode()) > 100 and not word.isascii() for word in words)


def mask_filling_pipeline(workspace: Workspace) -> None:
    model, text = workspace.model("tuned"), "The ferry left at [MASK]."
    found = transformers.pipeline("fill-mask", model=str(model.export("hf", "--head", "mlm")))(text)
    (expected,) = model.predict("mlm", [(text,)])[0]["masks"]
    assert found[0]["token"] == expected[0]["id"]
    expect_close("fill-mask", found[0]["score"], expected[0]["probability"])


def sentence_embeddings(workspace: Workspace) -> None:
    model = workspace.model("families/distilbert")
    found = SentenceTransformer(str(model.export("hf", "--no-head")), device="cpu").encode(columns(TEXTS)[0])
    expect_close("default", found, model.encode(TEXTS, LENGTH)["default"])


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    run_checks(encoders, heads, family_variants, tokenizers, mask_filling_pipeline, sentence_embeddings, dialects)
