"""Makes the models that are exported: `tuned`, `projected`, `embedder`, `albert`, `unusual-albert`, and the groups
`families/`, `variants/`, `dialects/` and `sentence_pieces/`."""

import json
import shutil
import unicodedata
from pathlib import Path

import numpy as np
from cli import Workspace
from safetensors.numpy import load_file, save_file
from texts import HUB_PAIRS, LENGTH, REPOSITORY, difficult_texts

FAMILIES = REPOSITORY / "fixtures/families"
VARIANTS = REPOSITORY / "fixtures/family-variants"
WORD_TABLE = "bert.embeddings.word_embeddings.weight"

DATA = {
    "pairs.tsv": "text_a\ttext_b\tlabel\nthe ferry\ta ferry\tnear\nthe ferry\tsnow\tfar\nsnow\tcold\tunclear\n",
    "words.conll": "The B-THING\nferry B-PLACE\nleft B-DEED\n",
    "texts.txt": "The ferry left at dawn. It was early.\nSnow fell on the old town.\n",
}
TASKS = {
    "match": 'task = "classify"\ntrain = "pairs.tsv"',
    "mlm": 'task = "mlm"\ntrain = "texts.txt"',
    "qa": f'task = "qa"\ntrain = {json.dumps(str(REPOSITORY / "artifacts/job-v1/train.jsonl"))}',
    "tag": 'task = "tag"\ntrain = "words.conll"',
}
# TensorFlow allows no such name in a graph. The table learns fast, so that it decides some tags.
CRF = {"标签": TASKS["tag"] + "\ncrf = true\ncrf_rate_factor = 100"}


def make_models(workspace: Workspace, model: str | None, preprocessor: str | None) -> None:
    if model is None:
        model, preprocessor = (str(HUB_PAIRS / f"uncased/{part}.tar.gz") for part in ["encoder", "preprocessor"])
    start = workspace.imported(model, *(["--preprocessor", preprocessor] if preprocessor else []))
    # Its embeddings are narrower than its layers.
    workspace.imported(HUB_PAIRS / "cased/encoder.tar.gz", name="projected")
    train(workspace, start.dir, "tuned", TASKS | CRF, steps=2 * len(TASKS | CRF))
    for family in sorted(FAMILIES.glob("*/")):
        train(workspace, family, f"families/{family.name}", TASKS, steps=0)
    for variant in sorted(config.parent for config in VARIANTS.glob("*/config.json")):
        workspace.imported(variant, "--preprocessor", VARIANTS / "tokenizer", name=f"variants/{variant.name}")
    make_embedder(workspace)
    make_sentence_pieces(workspace)
    for casing in ["cased", "uncased"]:
        make_dialects(workspace, casing)


def train(workspace: Workspace, start: Path, name: str, heads: dict[str, str], steps: int) -> None:
    job = workspace.scratch()
    for file, content in DATA.items():
        (job / file).write_text(content)
    tasks = "".join(f'[tasks."{head}"]\n{task}\nmax_seq_length = {LENGTH}\n' for head, task in heads.items())
    (job / "job.toml").write_text(f"batch_size = 2\nlearning_rate = 3e-3\nmax_steps = {steps}\n{tasks}", "utf-8")
    workspace.run("train", "--config", job / "job.toml", "--model", start, "--out", job / "run")
    shutil.copytree(job / "run/model", workspace.dir / name)


def make_embedder(workspace: Workspace) -> None:
    """A sentence-transformers model with a dense layer and fewer dimensions, which cuts texts at their start."""
    folder = workspace.scratch()
    shutil.copytree(FAMILIES / "bert", folder, dirs_exist_ok=True)
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense"}
    files = {
        "modules.json": [{"path": path, "type": f"sentence_transformers.{name}"} for name, path in paths.items()],
        "1_Pooling/config.json": {},
        "2_Dense/config.json": {"out_features": 6, "bias": False},
        "config_sentence_transformers.json": {"truncate_dim": 4},
        "tokenizer_config.json": {"truncation_side": "left"},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    weight = np.random.default_rng(0).normal(0, 0.2, (6, 32)).astype(np.float32)
    save_file({"linear.weight": weight}, folder / "2_Dense/model.safetensors")
    workspace.imported(folder, name="embedder")


def resized_bert(workspace: Workspace, vocab_size: int, padding_id: int) -> Path:
    """A checkpoint that has no tokenizer yet."""
    folder, weights = workspace.scratch(), load_file(FAMILIES / "bert/model.safetensors")
    weights[WORD_TABLE] = np.resize(weights[WORD_TABLE], (vocab_size, weights[WORD_TABLE].shape[1]))
    save_file(weights, folder / "model.safetensors")
    config = json.loads((FAMILIES / "bert/config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"vocab_size": vocab_size, "pad_token_id": padding_id}))
    return folder


def make_sentence_pieces(workspace: Workspace) -> None:
    """TF Hub's ALBERT, and its SentencePiece model under transformers' classes. No other fixture has a character map."""
    pair = HUB_PAIRS / "albert"
    workspace.imported(pair / "encoder.tar.gz", "--preprocessor", pair / "preprocessor.tar.gz", name="albert")
    unusual = ["--preprocessor", pair / "unusual-preprocessor.tar.gz"]
    workspace.imported(resized_bert(workspace, 1200, 0), *unusual, name="unusual-albert")

    encoder = workspace.scratch()
    shutil.unpack_archive(pair / "encoder.tar.gz", encoder)
    for name, file, settings in [("Albert", "spiece.model", {}), ("DebertaV2", "spm.model", {"split_by_punct": True})]:
        folder = resized_bert(workspace, 610, 0)
        shutil.copy(encoder / "assets/pieces.model", folder / file)
        tokens = {"tokenizer_class": f"{name}Tokenizer", "pad_token": "<pad>", "unk_token": "<unk>"}
        (folder / "tokenizer_config.json").write_text(json.dumps(tokens | settings))
        workspace.imported(folder, name=f"sentence_pieces/{name}")


def make_dialects(workspace: Workspace, casing: str) -> None:
    """One model in each dialect, whose vocabulary can spell the difficult texts, so that a wrong letter shows."""
    text = "".join(difficult_texts())
    forms = [unicodedata.normalize(form, text) for form in ("NFD", "NFKC", "NFKD")]
    letters = {letter for form in [text, *forms] for letter in form + form.lower() + form.casefold()}
    pieces = sorted(letter for letter in letters if letter.isprintable() and letter != " ")
    preprocessor = workspace.scratch()
    shutil.unpack_archive(HUB_PAIRS / casing / "preprocessor.tar.gz", preprocessor)
    (vocabulary,) = preprocessor.glob("assets/*")
    tokens = list(dict.fromkeys([*vocabulary.read_text("utf-8").splitlines(), *pieces, *("##" + p for p in pieces)]))
    vocabulary.write_text("\n".join(tokens) + "\n", encoding="utf-8")

    folder = resized_bert(workspace, len(tokens), tokens.index("[PAD]"))
    shutil.copy(vocabulary, folder / "vocab.txt")
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": casing == "uncased"}))
    workspace.imported(folder, name=f"dialects/hugging_face-{casing}")

    (folder / "config.json").rename(folder / "bert_config.json")
    workspace.imported(folder, name=f"dialects/original-{casing}")
    (folder / "vocab.txt").unlink()
    workspace.imported(folder, "--preprocessor", preprocessor, name=f"dialects/tf_text-{casing}")
