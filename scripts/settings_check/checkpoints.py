"""Saves a case's checkpoint through transformers or sentence-transformers."""

import base64
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from cases import IDENTITY, SIGMOID, TANH, UNIGRAM, WORDPIECE, Case
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

FIXTURES = Path(__file__).parents[2] / "fixtures/families"
SENTENCEPIECE = FIXTURES.parent / "sentencepiece"
POSITIONS, WIDTH = 64, 16
TAGS = ["B-A", "B-B", "B-C"]
PROMPTS = {"query": "Who is it: ", "document": "The text"}
AUTO_CLASSES: dict[str, Any] = {
    "encoder": transformers.AutoModel,
    "embedder": transformers.AutoModel,
    "classifier": transformers.AutoModelForSequenceClassification,
    "reranker": transformers.AutoModelForSequenceClassification,
    "tagger": transformers.AutoModelForTokenClassification,
    "reader": transformers.AutoModelForQuestionAnswering,
    "mask_filler": transformers.AutoModelForMaskedLM,
}
TOKENIZER_CLASSES: dict[str, Any] = {
    "albert": transformers.AlbertTokenizer,
    "camembert": transformers.CamembertTokenizer,
    "deberta-v2": transformers.DebertaV2Tokenizer,
    "distilbert": transformers.DistilBertTokenizer,
    "gte": transformers.XLMRobertaTokenizer,
    "modernbert": transformers.TokenizersBackend,
    "mpnet": transformers.MPNetTokenizer,
    "roberta": transformers.RobertaTokenizer,
    "xlm-roberta": transformers.XLMRobertaTokenizer,
}
# What a family needs to be tiny and still use what is special in it. Its window and its buckets are shorter than a row.
FAMILY_SHAPES: dict[str, dict[str, Any]] = {
    "albert": {"embedding_size": 8, "num_hidden_layers": 3},
    "deberta-v2": {
        "relative_attention": True,
        "pos_att_type": ["p2c", "c2p"],
        "position_biased_input": False,
        "position_buckets": 8,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
    },
    "electra": {"embedding_size": WIDTH},
    "modernbert": {"num_hidden_layers": 2, "local_attention": 8, "pad_token_id": 0},
    "mpnet": {"max_position_embeddings": POSITIONS + 2},
}
ROBERTA_NETWORKS = ("camembert", "roberta", "xlm-roberta")
ACTIVATIONS = {SIGMOID: torch.nn.Sigmoid, IDENTITY: torch.nn.Identity, TANH: torch.nn.Tanh}
POOLING_FLAGS = {"cls": "cls_token", "mean": "mean_tokens", "max": "max_tokens", "weightedmean": "weightedmean_tokens"}


@contextmanager
def editing(file: Path) -> Iterator[Any]:
    content = json.loads(file.read_bytes())
    yield content
    file.write_text(json.dumps(content))


def sentencepiece_folder(family: str) -> Path:
    return SENTENCEPIECE / family.replace("gte", "xlm-roberta")


@cache
def vocabulary(family: str) -> dict[str, Any]:
    """The arguments that give the family's tokenizer class its vocabulary."""
    if family in UNIGRAM:
        saved = transformers.AutoTokenizer.from_pretrained(sentencepiece_folder(family)).backend_tokenizer.to_str()
        tokenizer = json.loads(saved)
        stages = tokenizer["normalizer"].get("normalizers", [tokenizer["normalizer"]])
        (rules,) = (stage["precompiled_charsmap"] for stage in stages if stage["type"] == "Precompiled")
        pieces = [tuple(entry) for entry in tokenizer["model"]["vocab"]]
        return {"vocab": pieces, "_spm_precompiled_charsmap": base64.b64decode(rules)}
    if family == "modernbert":
        roles = {f"{role}_token": f"[{role.upper()}]" for role in ["cls", "sep", "pad", "mask", "unk"]}
        return {"tokenizer_file": str(FIXTURES / "modernbert/tokenizer.json")} | roles
    if family == "roberta":
        merges = [tuple(line.split()) for line in (FIXTURES / "roberta/merges.txt").read_text("utf-8").splitlines()[1:]]
        return {"vocab": json.loads((FIXTURES / "roberta/vocab.json").read_bytes()), "merges": merges}
    # DistilBERT's fixture has both cases of each letter.
    tokens = list(json.loads((FIXTURES / "distilbert/tokenizer.json").read_bytes())["model"]["vocab"])
    if family == "mpnet":
        tokens = ["<s>", "<pad>", "</s>", "<unk>", *tokens, "<mask>"]
    return {"vocab": {token: index for index, token in enumerate(tokens)}}


def mask_token(family: str) -> str:
    return "<mask>" if family in (*ROBERTA_NETWORKS, "gte", "mpnet") else "[MASK]"


def save_tokenizer(case: Case, folder: Path) -> int:
    """Gives the size of the vocabulary."""
    options, files = {"model_max_length": 48} | case.group("tokenizer"), case.group("files")
    tokenizer = TOKENIZER_CLASSES.get(case.family, transformers.BertTokenizer)(**vocabulary(case.family), **options)
    tokenizer.add_tokens(case.group("added").get("added_tokens", []))
    if "tokenizer_class" in files:
        own = ["do_lower_case", "strip_accents", "tokenize_chinese_chars", "add_prefix_space"]
        own += ["keep_accents", "split_by_punct"]
        options = tokenizer.special_tokens_map | {key: value for key, value in options.items() if key not in own}
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer.backend_tokenizer, **options)
    tokenizer.save_pretrained(folder)
    if files.get("vocab") in ("vocabulary files", "SentencePiece file") and "tokenizer_class" not in files:
        if case.family in UNIGRAM:
            shutil.copy(next(sentencepiece_folder(case.family).glob("*.model")), folder)
        else:
            tokenizer.backend_tokenizer.model.save(str(folder))
        (folder / "tokenizer.json").unlink()
        with editing(folder / "tokenizer_config.json") as config:
            added = tokenizer.added_tokens_decoder.items()
            config["added_tokens_decoder"] = {index: token.__getstate__() for index, token in added}
    elif files.get("vocab") == "stale tokenizer.json" and case.family in WORDPIECE:
        with editing(folder / "tokenizer.json") as saved:
            saved["normalizer"]["lowercase"] = not saved["normalizer"]["lowercase"]
    return len(tokenizer)


def save_network(case: Case, vocab_size: int, folder: Path) -> None:
    files = case.group("files")
    shape: dict[str, Any] = {"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2}
    shape["hidden_dim" if case.family == "distilbert" else "intermediate_size"] = 24
    # With RoBERTa's positions counted from after its padding id, every family has room for POSITIONS tokens.
    padding_id = case.group("config").get("pad_token_id", 1)
    shape["max_position_embeddings"] = POSITIONS + (padding_id + 1 if case.family in ROBERTA_NETWORKS else 0)
    if files.get("omitted") != "vocab_size":
        shape["vocab_size"] = vocab_size
    shape |= FAMILY_SHAPES.get(case.family, {})
    if case.kind == "tagger":
        shape["id2label"] = dict(enumerate(TAGS))
    elif case.kind == "reranker":
        shape["num_labels"] = 1
    config = transformers.AutoConfig.for_model(case.family, **(shape | case.group("config")))
    network = AUTO_CLASSES[case.kind].from_config(config)
    # Large weights, so that a wrong token, type or position moves the result well past the tolerance.
    for name, weight in network.named_parameters():
        is_scale = weight.ndim == 1 and name.endswith("weight")
        torch.nn.init.normal_(weight, mean=1.0 if is_scale else 0.0, std=0.3)
    network = network.to(getattr(torch, files.get("dtype", "float32")))
    network.save_pretrained(folder, max_shard_size=files.get("max_shard_size", "1GB"))


def save_embedder(case: Case, base: Path, folder: Path) -> None:
    stack: list[Any] = [modules.Transformer(str(base), **case.group("transformer"))]
    stack.append(modules.Pooling(WIDTH, **case.group("pooling")))
    width = stack[-1].get_embedding_dimension()
    for name, options in case.group("module").items():
        sizes = {"Dense": {"in_features": width, "out_features": width}, "LayerNorm": {"dimension": width}}
        stack.append(getattr(modules, name)(**(sizes.get(name, {}) | options)))
        width = options.get("out_features", width)
    model = SentenceTransformer(modules=stack, prompts=dict(PROMPTS), device="cpu", **case.group("model"))
    model.save(str(folder), create_model_card=False)
    lay_out_as_older_embedder(case, folder)


def lay_out_as_older_embedder(case: Case, folder: Path) -> None:
    files = case.group("files")
    if name := files.get("settings_file"):
        (folder / "sentence_bert_config.json").unlink()
        own = {key: value for key, value in case.group("transformer").items() if key == "do_lower_case"}
        (folder / name).write_text(json.dumps({"max_seq_length": 19} | own))
    if "pooling_flags" in files:
        with editing(folder / "1_Pooling/config.json") as config:
            modes = config.pop("pooling_mode")
            config["word_embedding_dimension"] = config.pop("embedding_dimension")
            config["pooling_mode_mean_tokens"] = False
            for mode in [modes] if isinstance(modes, str) else modes:
                config[f"pooling_mode_{POOLING_FLAGS.get(mode, mode)}"] = True
    if name := files.get("first_module"):
        own_files = {"modules.json", "config_sentence_transformers.json"}
        moved = [file for file in folder.iterdir() if file.is_file() and file.name not in own_files]
        (folder / name).mkdir()
        for file in moved:
            file.rename(folder / name / file.name)
        with editing(folder / "modules.json") as listed:
            listed[0]["path"] = name


def save_reranker(case: Case, base: Path, folder: Path) -> None:
    options = case.group("model")
    activation = options.pop("activation_fn", None)
    if place := case.group("files").get("activation_in"):
        # Before version 6 a cross-encoder was a checkpoint of transformers with one more key.
        base.rename(folder)
        with editing(folder / "config.json") as config:
            path = activation or SIGMOID
            config[place] = {"activation_fn": path, "version": "4.1.0"} if place == "sentence_transformers" else path
        return
    module = modules.Transformer(str(base), transformer_task="sequence-classification", **case.group("transformer"))
    options["activation_fn"] = ACTIVATIONS[activation]() if activation else None
    model = CrossEncoder(modules=[module], prompts=dict(PROMPTS), device="cpu", **options)
    model.save(str(folder), create_model_card=False)


def save(case: Case, scratch: Path) -> Path:
    torch.manual_seed(case.seed)
    base = folder = scratch / "base"
    save_network(case, save_tokenizer(case, base), base)
    if wrap := {"embedder": save_embedder, "reranker": save_reranker}.get(case.kind):
        wrap(case, base, folder := scratch / "saved")
    files = case.group("files")
    with editing(folder / files.get("first_module", "") / "config.json") as config:
        config.pop(files.get("omitted"), None)
    return folder
