"""Saves a tiny random checkpoint of each model family, and records what transformers computes with it.

Usage: python scripts/make_family_fixtures.py fixtures/families
"""

import argparse
import json
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import AddedToken, ByteLevelBPETokenizer, Tokenizer, processors

from span_model import has_span_class, span_class, span_logits, takes_type_ids

# The vocabularies are made from this text alone.
CORPUS = """
The ferry left at dawn. It was early, and the harbour was still cold and quiet. Snow fell on the old town.
Who won the race? The soup is cold. Where does the library open? When did the ferry leave the harbour?
What is the name of the river? How many people live in Oslo? Which door is blue? Blue door. Why is it late?
The library opens at nine on Tuesday and is closed on Monday. A long bridge was built by the city in 1987.
Hello world, hello! The quick brown fox jumps over the lazy dog; she reads, he walked, they are running.
The café in Ouagadougou has a Wi-Fi Box. Answers to questions are found in the text of a document.
图书馆周一闭馆，周二九点开门。熊猫吃竹子。药店在哪里？药店在邮局对面。新桥由市政公司建造。密码写在野家的上。
"""

TEXTS: list[tuple[str, str | None]] = [
    ("The ferry left at dawn.", None),
    ("Snow fell.", None),
    ("", None),
    ("熊猫吃竹子。", None),
    ("Café  №5 opens\tin Oslo \U0001f52c", None),
    ("Who won the race?", "The soup is cold."),
    ("药店在哪里？", "药店在邮局对面。"),
]
# More than 128 tokens, beyond which MPNet's relative positions share a bucket.
LONG_TEXT = " ".join(CORPUS.split("\n")[1:6])

WORDPIECE_SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
ASCII = [chr(code) for code in range(33, 127)]
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
ROBERTA_SHAPE = SHAPE | {"max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
DEBERTA_V3 = {
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "pos_att_type": ["p2c", "c2p"],
    "position_buckets": 8,
    "max_relative_positions": 16,
    "norm_rel_ebd": "layer_norm",
}
MODERNBERT_IDS = {"pad_token_id": 0, "bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}


def corpus_words() -> list[str]:
    """The corpus's Latin words of two letters or more, commonest first."""
    words = "".join(c if c.isascii() and c.isalpha() else " " for c in CORPUS).split()
    return [word for word, _ in Counter(words).most_common() if len(word) > 1]


def corpus_characters() -> list[str]:
    return ASCII + sorted({c for c in CORPUS if not c.isascii()})


def wordpiece_vocabulary(lowercase: bool) -> list[str]:
    pieces = ["##" + piece for piece in [*(c for c in ASCII if c.isalnum()), "ing", "ed", "er", "ly", "es", "on"]]
    tokens = corpus_characters() + pieces + corpus_words()
    return WORDPIECE_SPECIALS + list(dict.fromkeys(token.lower() if lowercase else token for token in tokens))


def save_vocab_txt(folder: Path) -> None:
    (folder / "vocab.txt").write_text("\n".join(wordpiece_vocabulary(lowercase=True)) + "\n", encoding="utf-8")


def wordpiece_json(lowercase: bool, tokenizer_class: type[transformers.BertTokenizer]) -> Callable[[Path], None]:
    def save(folder: Path) -> None:
        vocab = {token: index for index, token in enumerate(wordpiece_vocabulary(lowercase))}
        tokenizer_class(vocab=vocab, do_lower_case=lowercase).save_pretrained(folder)

    return save


def save_vocab_and_merges(folder: Path) -> None:
    tokenizer = ByteLevelBPETokenizer()
    specials = [*ROBERTA_SPECIALS, "<mask>"]
    tokenizer.train_from_iterator([CORPUS], 420, min_frequency=1, special_tokens=specials, show_progress=False)
    tokenizer.save_model(str(folder))


def save_modernbert_json(folder: Path) -> None:
    """As in the published models, the mask takes the space before it, and a run of spaces is an added token."""
    trained = ByteLevelBPETokenizer(unicode_normalizer="nfc")
    specials = [*WORDPIECE_SPECIALS[:-1], AddedToken("[MASK]", lstrip=True)]
    trained.train_from_iterator([CORPUS], 420, min_frequency=1, special_tokens=specials, show_progress=False)
    tokenizer = Tokenizer.from_str(trained.to_str())
    tokenizer.add_tokens(["   ", "  "])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]", pair="[CLS] $A [SEP] $B [SEP]", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    roles = ["pad_token", "unk_token", "cls_token", "sep_token", "mask_token"]
    names: dict[str, Any] = dict(zip(roles, WORDPIECE_SPECIALS, strict=True))
    transformers.TokenizersBackend(tokenizer_object=tokenizer, **names).save_pretrained(folder)


def save_mpnet_json(folder: Path) -> None:
    tokens = [*ROBERTA_SPECIALS, *wordpiece_vocabulary(lowercase=True), "<mask>"]
    transformers.MPNetTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(folder)


def unigram_json(
    tokenizer_class: type[Any], first: list[str], last: list[str], **settings: object
) -> Callable[[Path], None]:
    """A vocabulary that has these special tokens `first` and `last`."""

    def save(folder: Path) -> None:
        pieces = ["▁", *("▁" + word for word in corpus_words()), *corpus_characters()]
        scored = [(piece, -3 - rank / 64) for rank, piece in enumerate(pieces)]
        vocab = [(token, 0.0) for token in first] + scored + [(token, 0.0) for token in last]
        tokenizer_class(vocab=vocab, **settings).save_pretrained(folder)

    return save


save_xlm_roberta_json = unigram_json(transformers.XLMRobertaTokenizer, ROBERTA_SPECIALS, ["<mask>"])


@dataclass(frozen=True)
class Family:
    model_type: str
    save_tokenizer: Callable[[Path], None]
    config: dict[str, Any]
    has_pooler: bool = False
    has_long_case: bool = False


FAMILIES = [
    Family("bert", save_vocab_txt, SHAPE, has_pooler=True),
    Family(
        "distilbert",
        wordpiece_json(False, transformers.DistilBertTokenizer),
        {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48},
    ),
    Family("roberta", save_vocab_and_merges, ROBERTA_SHAPE),
    Family("xlm-roberta", save_xlm_roberta_json, ROBERTA_SHAPE | {"hidden_act": "gelu_new"}),
    Family("electra", wordpiece_json(True, transformers.BertTokenizer), SHAPE | {"embedding_size": 24}),
    Family(
        "ernie",
        wordpiece_json(True, transformers.BertTokenizer),
        SHAPE | {"use_task_id": True, "task_type_vocab_size": 3, "type_vocab_size": 4, "hidden_act": "relu"},
        has_pooler=True,
    ),
    Family(
        "camembert",
        unigram_json(
            transformers.CamembertTokenizer,
            ["<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>", "<unk>NOTUSED", "<s>", "</s>"],
            ["<mask>"],
        ),
        ROBERTA_SHAPE | {"bos_token_id": 5, "eos_token_id": 6},
    ),
    Family(
        "albert",
        unigram_json(
            transformers.AlbertTokenizer,
            ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"],
            [],
            model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        ),
        SHAPE | {"embedding_size": 16},
        has_pooler=True,
    ),
    Family("mpnet", save_mpnet_json, SHAPE | {"max_position_embeddings": 514}, has_pooler=True, has_long_case=True),
    Family(
        "deberta-v2",
        unigram_json(transformers.DebertaV2Tokenizer, ["[PAD]", "[CLS]", "[SEP]", "[UNK]"], ["[MASK]"]),
        SHAPE | DEBERTA_V3,
        has_long_case=True,
    ),
    Family(
        "modernbert",
        save_modernbert_json,
        SHAPE | MODERNBERT_IDS | {"local_attention": 8, "classifier_pooling": "mean"},
        has_long_case=True,
    ),
    Family("nomic_bert", wordpiece_json(True, transformers.BertTokenizer), SHAPE),
    Family("gte", save_xlm_roberta_json, SHAPE),
]


def randomize(model: torch.nn.Module) -> None:
    """Makes the weights large and all distinct, so that any mix-up shows."""
    generator = torch.Generator().manual_seed(0)
    for name, weight in sorted(model.named_parameters()):
        is_scale = weight.dim() == 1 and name.endswith("weight")
        weight.data = torch.randn(weight.shape, generator=generator) * 0.2 + float(is_scale)
    model.train(False)


def random_model(family: Family, config: transformers.PreTrainedConfig) -> transformers.PreTrainedModel:
    model: transformers.PreTrainedModel = span_class(config).from_config(config, attn_implementation="eager")
    if family.has_pooler:
        encoder: Any = transformers.AutoModel
        for name, module in encoder.from_config(config).named_children():
            if name.startswith("pooler"):
                setattr(model.base_model, name, module)
    randomize(model)
    return model


def rounded(values: torch.Tensor) -> list[Any]:
    return values.double().round(decimals=6).tolist()


@torch.no_grad()
def record(
    model: transformers.PreTrainedModel, tokenizer: transformers.PreTrainedTokenizerBase, text: str, text_b: str | None
) -> dict[str, Any]:
    encoding = tokenizer(text, text_b, return_token_type_ids=True, return_tensors="pt")
    inputs = {"input_ids": encoding["input_ids"]}
    if takes_type_ids(model.config):
        inputs["token_type_ids"] = encoding["token_type_ids"]
    features = model.base_model(**inputs, output_hidden_states=True)
    start_logits, end_logits = span_logits(model(**inputs))[0].T
    pooled = getattr(features, "pooler_output", None)
    return {
        "text": text,
        "text_b": text_b,
        "input_word_ids": encoding["input_ids"][0].tolist(),
        "input_type_ids": encoding["token_type_ids"][0].tolist(),
        "encoder_outputs": [rounded(layer[0]) for layer in features.hidden_states[1:]],
        "pooled_output": None if pooled is None else rounded(pooled[0]),
        "start_logits": rounded(start_logits),
        "end_logits": rounded(end_logits),
    }


def rename_tagger(model: transformers.PreTrainedModel, folder: Path) -> None:
    """Turns the saved tagger that stands in for a question-answering model into an encoder with `qa_outputs`."""
    weights = load_file(folder / "model.safetensors")
    renamed = {name.replace("classifier.", "qa_outputs."): weight for name, weight in weights.items()}
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})
    model.config.architectures = [type(model.base_model).__name__]
    model.config.save_pretrained(folder)


def save_family(family: Family, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    config = transformers.AutoConfig.for_model(family.model_type, **family.config)
    config.save_pretrained(folder)
    family.save_tokenizer(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    config.vocab_size = len(tokenizer)
    model = random_model(family, config)
    model.save_pretrained(folder)
    if not has_span_class(config):
        rename_tagger(model, folder)

    inputs = [*TEXTS, (LONG_TEXT, None)] if family.has_long_case else TEXTS
    versions = json.dumps(f"transformers {transformers.__version__}, torch {torch.__version__}")
    cases = [
        json.dumps(record(model, tokenizer, *texts), ensure_ascii=False, separators=(",", ":")) for texts in inputs
    ]
    lines = ",\n".join(cases)
    (folder / "expected.json").write_text(f'{{"recorded_with":{versions},"cases":[\n{lines}\n]}}\n', encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder that gets a folder for each family")
    out = parser.parse_args().out
    for family in FAMILIES:
        save_family(family, out / family.model_type)


if __name__ == "__main__":
    main()
