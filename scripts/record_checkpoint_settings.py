"""Records what transformers and sentence-transformers make of the settings in a checkpoint's files.

Usage: python scripts/record_checkpoint_settings.py fixtures/settings

`cases.json` holds changes to the checkpoints in fixtures/families, and the results of each changed checkpoint.
`dropout.json` holds the order of the dense layers, norms and dropouts of each family's models in training.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer

from span_model import has_span_class

Json = dict[str, Any]

FAMILIES = Path(__file__).parent.parent / "fixtures" / "families"
WIDTH = 32
LONG = "the ferry left at dawn and snow fell on the old town "
TEXTS = [["Snow fell."], [LONG * 3], [""]]
PAIRS = [["Who won?", "The ferry left."], [LONG * 2, LONG * 3], [LONG * 3, LONG * 2], [LONG, LONG]]
SPELLED = [["use [SEP] and [CLS] here"], ["Was <s>$10</s> a<mask>"]]
SIGMOID = "torch.nn.modules.activation.Sigmoid"
MODEL_CONFIG = "config_sentence_transformers.json"
MODULE_CONFIG = "sentence_bert_config.json"
PROMPTS = {"prompts": {"query": "the question: ", "passage": "town "}, "default_prompt_name": "query"}


@dataclass
class Case:
    """A family's checkpoint, moved into `folder`, with members added to its JSON files and tensors to its weights."""

    family: str
    reference: Callable[..., object]
    texts: list[list[str]]
    files: Json = field(default_factory=dict)
    tensors: Json = field(default_factory=dict)
    folder: str = ""
    arguments: Json = field(default_factory=dict)


def embeddings(model: str, texts: list[list[str]], **arguments: object) -> object:
    options: Json = arguments
    return SentenceTransformer(model).encode([text for (text,) in texts], **options).tolist()


def scores(model: str, texts: list[list[str]]) -> object:
    return CrossEncoder(model).predict([(a, b) for a, b in texts]).tolist()


def logits(model: str, texts: list[list[str]]) -> object:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    return [network(**tokenizer(*text, truncation=True, return_tensors="pt")).logits[0].tolist() for text in texts]


def ids(model: str, texts: list[list[str]], **arguments: object) -> object:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model, **arguments)
    return [tokenizer(text, add_special_tokens=False)["input_ids"] for (text,) in texts]


def linear(name: str, outputs: int, inputs: int, bias: bool = True) -> Json:
    shapes = {"weight": [outputs, inputs]} | ({"bias": [outputs]} if bias else {})
    return {
        f"{name}.{suffix}": {"shape": shape, "values": rounded((torch.randn(shape) / 3).flatten().tolist(), 2)}
        for suffix, shape in shapes.items()
    }


def modules(*classes: str, first: str = "") -> list[Json]:
    paths = [first, *(f"{index}_{name}" for index, name in enumerate(classes[1:], 1))]
    return [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{name}"}
        for index, (name, path) in enumerate(zip(classes, paths, strict=True))
    ]


def embedder(files: Json, pooling: Json | None = None, family: str = "distilbert", **arguments: object) -> Case:
    usual = {
        "modules.json": modules("Transformer", "Pooling", "Normalize"),
        "1_Pooling/config.json": {"word_embedding_dimension": WIDTH} | (pooling or {}),
    }
    return Case(family, embeddings, TEXTS, usual | files, arguments=arguments)


def classifier(count: int, reference: Callable[..., object], files: Json, config: Json | None = None) -> Case:
    labels = {str(index): f"LABEL_{index}" for index in range(count)}
    own = {"architectures": ["ErnieForSequenceClassification"], "id2label": labels} | (config or {})
    tensors = {"model.safetensors": linear("classifier", count, WIDTH)}
    return Case("ernie", reference, PAIRS, {"config.json": own} | files, tensors)


def with_tokenizer(**settings: object) -> Case:
    return classifier(2, logits, {"tokenizer_config.json": settings})


def version_6(activation: str, files: Json | None = None) -> Case:
    saved = {
        "modules.json": modules("Transformer"),
        MODULE_CONFIG: {"transformer_task": "sequence-classification"},
        MODEL_CONFIG: {"model_type": "CrossEncoder", "activation_fn": activation},
    }
    return classifier(1, scores, saved | (files or {}))


def cases() -> dict[str, Case]:
    torch.manual_seed(0)
    dense = embedder(
        {
            "modules.json": modules("Transformer", "Pooling", "Dense", "Dense", "Normalize"),
            "2_Dense/config.json": {"in_features": WIDTH, "out_features": 6},
            "3_Dense/config.json": {
                "in_features": 6,
                "out_features": 9,
                "bias": False,
                "activation_function": "torch.nn.modules.linear.Identity",
            },
            MODEL_CONFIG: PROMPTS | {"truncate_dim": 7},
        },
        {"include_prompt": False},
    )
    dense.tensors = {
        "2_Dense/model.safetensors": linear("linear", 6, WIDTH),
        "3_Dense/model.safetensors": linear("linear", 9, 6, bias=False),
    }
    subfolder = embedder(
        {
            "modules.json": modules("Transformer", "Pooling", first="0_Transformer"),
            f"0_Transformer/{MODULE_CONFIG}": {"max_seq_length": 9},
        }
    )
    subfolder.folder = "0_Transformer"
    overrides = {"tokenizer_args": {"do_lower_case": True}, "config_args": {"activation": "silu"}}
    short_pairs = {"transformer_task": "sequence-classification", "max_seq_length": 14}
    without_prompt = {
        f"{mode} without the prompt": embedder({MODEL_CONFIG: PROMPTS}, {"pooling_mode": mode, "include_prompt": False})
        for mode in ["mean", "cls", "max", "mean_sqrt_len_tokens"]
    }
    more_modes = {
        f"{mode}{suffix}": embedder({MODEL_CONFIG: PROMPTS}, {"pooling_mode": mode, "include_prompt": not suffix})
        for mode in ["weightedmean", "lasttoken"]
        for suffix in ["", " without the prompt"]
    }
    flags = ["lasttoken", "weightedmean_tokens", "max_tokens", "cls_token"]
    residual = embedder(
        {
            "modules.json": modules("Transformer", "Pooling", "Dense", "Dense"),
            "2_Dense/config.json": {"in_features": 3 * WIDTH, "out_features": 6, "use_residual": True},
            "3_Dense/config.json": {"in_features": 6, "out_features": 6, "use_residual": True},
            MODEL_CONFIG: PROMPTS,
        },
        {"pooling_mode": ["lasttoken", "weightedmean", "cls"], "include_prompt": False},
    )
    split = {
        f"split {family}": Case(family, ids, SPELLED, arguments={"split_special_tokens": True})
        for family in ["bert", "roberta"]
    }
    whole = {f"whole {family}": Case(family, ids, SPELLED) for family in ["bert", "roberta", "xlm-roberta"]}
    recorded = {
        "generic tokenizer": with_tokenizer(tokenizer_class="PreTrainedTokenizerFast"),
        "no type ids": with_tokenizer(model_input_names=["input_ids", "attention_mask"]),
        "odd token": with_tokenizer(model_max_length=16),
        "left truncation": with_tokenizer(model_max_length=16, truncation_side="left"),
        "overrides": embedder({MODULE_CONFIG: overrides}),
        "default prompt": embedder({MODEL_CONFIG: PROMPTS}),
        "named prompt": embedder({MODEL_CONFIG: PROMPTS}, prompt_name="passage"),
        "given prompt": embedder({MODEL_CONFIG: PROMPTS}, {"include_prompt": False}, "roberta", prompt="Oslo: "),
        "no prompt": embedder({MODEL_CONFIG: PROMPTS}, {"include_prompt": False}, prompt=""),
        "saved dimensions": embedder({MODEL_CONFIG: {"truncate_dim": 5}}),
        "given dimensions": embedder({MODEL_CONFIG: {"truncate_dim": 5}}, truncate_dim=11),
        "length in a call": embedder(
            {MODULE_CONFIG: {"max_seq_length": 20, "processing_kwargs": {"text": {"max_length": 7}}}}
        ),
        "length in an older file": embedder({"sentence_distilbert_config.json": {"max_seq_length": 7}}),
        "subfolder": subfolder,
        "dense layers": dense,
        "sigmoid in version 3": classifier(1, scores, {}, {"sbert_ce_default_activation_function": SIGMOID}),
        "sigmoid in version 4": classifier(1, scores, {}, {"sentence_transformers": {"activation_fn": SIGMOID}}),
        "sigmoid in version 6": version_6(SIGMOID),
        "tanh in version 6": version_6("torch.nn.modules.activation.Tanh"),
        "logit in version 6": version_6("torch.nn.modules.linear.Identity", {MODULE_CONFIG: short_pairs}),
        "lower case": Case(
            "electra",
            ids,
            [["The FERRY left Oslo"]],
            {"tokenizer_config.json": {"do_lower_case": False}},
            arguments={"do_lower_case": True},
        ),
        **without_prompt,
        **split,
        **whole,
        **more_modes,
        "several poolings": embedder({}, {f"pooling_mode_{flag}": True for flag in flags}),
        "residual dense layers": residual,
        **{
            f"{family} beyond its positions": embedder(
                {"config.json": {"max_position_embeddings": 12}, MODULE_CONFIG: {"max_seq_length": 30}}, family=family
            )
            for family in ["nomic_bert", "deberta-v2"]
        },
    }
    residual.tensors = {
        "2_Dense/model.safetensors": linear("linear", 6, 3 * WIDTH) | linear("residual", 6, 3 * WIDTH, bias=False),
        "3_Dense/model.safetensors": linear("linear", 6, 6),
    }
    return recorded


def record(case: Case) -> Json:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch)
        shutil.copytree(FAMILIES / case.family, model / case.folder, dirs_exist_ok=True)
        for name, members in case.files.items():
            path = model / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(json.loads(path.read_text()) | members if path.exists() else members))
        for name, added in case.tensors.items():
            path = model / name
            tensors = {key: torch.tensor(it["values"]).reshape(it["shape"]) for key, it in added.items()}
            save_file((load_file(path) if path.exists() else {}) | tensors, path, {"format": "pt"})
        expected = case.reference(scratch, case.texts, **case.arguments)
    return vars(case) | {"reference": case.reference.__name__, "expected": rounded(expected, 6)}


def rounded(value: object, digits: int) -> object:
    if isinstance(value, list):
        return [rounded(item, digits) for item in value]
    return round(value, digits) if isinstance(value, float) else value


BERT_DROPOUT_KEYS = ["hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"]
DROPOUT_KEYS = {
    "distilbert": ["dropout", "attention_dropout", "seq_classif_dropout", "qa_dropout"],
    "albert": [*BERT_DROPOUT_KEYS, "classifier_dropout_prob"],
    "deberta-v2": [*BERT_DROPOUT_KEYS, "pooler_dropout", "cls_dropout"],
    "modernbert": ["embedding_dropout", "attention_dropout", "classifier_dropout", "mlp_dropout"],
}


def dropout_order(family: str, task: str) -> Json:
    """The steps of one pass. Dense layers that follow each other count as one."""
    rates = {key: round(0.11 + index / 100, 2) for index, key in enumerate(DROPOUT_KEYS.get(family, BERT_DROPOUT_KEYS))}
    config = transformers.AutoConfig.from_pretrained(FAMILIES / family)
    config.update(rates)
    model = getattr(transformers, f"AutoModelFor{task}").from_config(config, attn_implementation="eager").train()
    steps: list[str] = []

    def note(step: str) -> None:
        if step != "dense" or steps[-1:] != [step]:
            steps.append(step)

    def dropout(x: torch.Tensor, p: float, *_: object, **__: object) -> torch.Tensor:
        note(f"dropout {p}")
        return x

    for name, module in model.named_modules():
        step = {torch.nn.Linear: "dense", torch.nn.LayerNorm: "norm"}.get(type(module))
        # This norm of the relative positions is part of attention in Diptych.
        if step and name != "deberta.encoder.LayerNorm":
            module.register_forward_hook(lambda *_, step=step: note(step))
    with mock.patch("torch.nn.functional.dropout", dropout):
        model(input_ids=torch.tensor([[5, 6]]))
    return {"family": family, "task": task, "rates": rates, "steps": ", ".join(steps)}


def write_dropout_orders(file: Path) -> None:
    tasks = ["SequenceClassification", "TokenClassification", "QuestionAnswering", "MaskedLM"]
    lines = [
        json.dumps(dropout_order(folder.name, task))
        for folder in sorted(FAMILIES.glob("*/"))
        for task in tasks
        if task != "QuestionAnswering" or has_span_class(transformers.AutoConfig.from_pretrained(folder))
    ]
    file.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def main() -> None:
    out = Path(sys.argv[1])
    out.mkdir(exist_ok=True)
    lines = [f"{json.dumps(name)}: {json.dumps(record(case))}" for name, case in cases().items()]
    (out / "cases.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    write_dropout_orders(out / "dropout.json")


if __name__ == "__main__":
    main()
