"""What is varied: the kinds of checkpoint, and the settings that each may be saved with."""

import random
from dataclasses import dataclass, replace
from typing import Any

WORDPIECE = ("bert", "distilbert", "electra", "ernie", "mpnet", "nomic_bert")
UNIGRAM = ("albert", "camembert", "deberta-v2", "gte", "xlm-roberta")
FAMILIES = (*WORDPIECE, *UNIGRAM, "modernbert", "roberta")
BERT_LIKE = tuple(family for family in FAMILIES if family not in ("distilbert", "modernbert"))
# transformers has no class for question answering with these.
WITHOUT_READER = ("gte", "nomic_bert")

TRANSFORMERS = ("encoder", "classifier", "tagger", "reader", "mask_filler")
SENTENCE_TRANSFORMERS = ("embedder", "reranker")
KINDS = TRANSFORMERS + SENTENCE_TRANSFORMERS
# The kinds with more settings are drawn more often.
KIND_WEIGHTS = (3, 3, 1, 1, 1, 6, 3)

ACTIVATIONS = ["gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python", "relu", "tanh", "silu", "quick_gelu"]
SIGMOID, IDENTITY, TANH = (
    f"torch.nn.modules.{name}" for name in ["activation.Sigmoid", "linear.Identity", "activation.Tanh"]
)


@dataclass(frozen=True)
class Setting:
    """`key` is GROUP.NAME, where the group says how `checkpoints.py` applies it."""

    key: str
    values: list[Any]
    chance: float = 0.15
    kinds: tuple[str, ...] = KINDS
    families: tuple[str, ...] = FAMILIES


EMBEDDER, RERANKER, CLASSIFIER = ("embedder",), ("reranker",), ("classifier",)
ALBERT, DEBERTA, MODERNBERT = ("albert",), ("deberta-v2",), ("modernbert",)
SCALED_ROPE = {"rope_type": "linear", "factor": 2.0, "rope_theta": 50.0}
SETTINGS = [
    Setting("config.hidden_act", ACTIVATIONS, families=BERT_LIKE),
    Setting("config.activation", ACTIVATIONS, families=("distilbert",)),
    Setting("config.layer_norm_eps", [1e-5, 1e-2], 0.3),
    Setting("config.type_vocab_size", [2, 3], families=BERT_LIKE),
    Setting("config.pad_token_id", [0, 3], 0.1),
    Setting("config.embedding_size", [8], 0.5, families=("electra",)),
    Setting("config.use_task_id", [True], 0.5, families=("ernie",)),
    Setting("config.sinusoidal_pos_embds", [True], 0.3, families=("distilbert",)),
    Setting("config.embedding_size", [16], 0.3, families=ALBERT),
    Setting("config.num_hidden_groups", [2], 0.3, families=ALBERT),
    Setting("config.inner_group_num", [2], 0.3, families=ALBERT),
    Setting("config.pos_att_type", [["c2p"], "p2c", "p2c|c2p", None], 0.4, families=DEBERTA),
    Setting("config.position_buckets", [-1, 12], 0.3, families=DEBERTA),
    Setting("config.max_relative_positions", [20], 0.3, families=DEBERTA),
    Setting("config.share_att_key", [False], 0.3, families=DEBERTA),
    Setting("config.norm_rel_ebd", ["none"], 0.3, families=DEBERTA),
    Setting("config.position_biased_input", [True], 0.3, families=DEBERTA),
    Setting("config.relative_attention", [False], 0.05, families=DEBERTA),
    Setting("config.conv_kernel_size", [3], 0.05, families=DEBERTA),
    Setting("config.pooler_hidden_act", ["tanh", "relu"], 0.4, CLASSIFIER + RERANKER, DEBERTA),
    Setting("config.hidden_activation", ACTIVATIONS, families=MODERNBERT),
    Setting("config.norm_eps", [1e-2], 0.3, families=MODERNBERT),
    Setting("config.local_attention", [5, 128], 0.3, families=MODERNBERT),
    Setting("config.global_attn_every_n_layers", [1], families=MODERNBERT),
    Setting("config.layer_types", [["sliding_attention", "full_attention"]], families=MODERNBERT),
    Setting("config.global_rope_theta", [50.0], 0.3, families=MODERNBERT),
    Setting("config.local_rope_theta", [20.0], 0.3, families=MODERNBERT),
    *(Setting(f"config.{name}_bias", [True], 0.3, families=MODERNBERT) for name in ["norm", "attention", "mlp"]),
    Setting("config.classifier_bias", [True], 0.3, families=MODERNBERT),
    Setting("config.classifier_activation", ["silu"], 0.3, families=MODERNBERT),
    Setting("config.classifier_pooling", ["mean"], 0.5, CLASSIFIER + RERANKER, MODERNBERT),
    Setting("config.decoder_bias", [False], 0.5, ("mask_filler",), MODERNBERT),
    Setting("config.rope_parameters", [{"rope_theta": 50.0}, SCALED_ROPE], 0.3, families=("gte", "nomic_bert")),
    Setting("config.is_decoder", [True], 0.03),
    Setting("config.is_causal", [True, False], 0.04),
    Setting("config.position_embedding_type", ["absolute", "relative_key"], 0.04),
    Setting("config.chunk_size_feed_forward", [1], 0.05),
    Setting("config.classifier_dropout", [0.3], families=BERT_LIKE),
    Setting("config.tie_word_embeddings", [False], 0.2, ("mask_filler",)),
    Setting("config.num_labels", [1, 3], 0.6, CLASSIFIER),
    Setting("config.num_labels", [3], 0.1, RERANKER),
    Setting("config.problem_type", ["regression", "multi_label_classification"], 0.25, CLASSIFIER),
    Setting("tokenizer.do_lower_case", [False], 0.4, families=WORDPIECE + ALBERT),
    Setting("tokenizer.strip_accents", [True, False], 0.25, families=WORDPIECE),
    Setting("tokenizer.tokenize_chinese_chars", [False], families=WORDPIECE),
    Setting("tokenizer.add_prefix_space", [True], 0.4, families=("roberta",)),
    Setting("tokenizer.add_prefix_space", [False], 0.2, families=UNIGRAM),
    Setting("tokenizer.keep_accents", [True], 0.4, families=ALBERT),
    Setting("tokenizer.do_lower_case", [True], 0.3, families=DEBERTA),
    Setting("tokenizer.split_by_punct", [True], 0.3, families=DEBERTA),
    Setting("tokenizer.model_max_length", [24, 31, 64, int(1e30)], 0.5),
    Setting("tokenizer.truncation_side", ["left"], 0.1),
    Setting("tokenizer.padding_side", ["left"], 0.05),
    Setting("tokenizer.split_special_tokens", [True], 0.1, ("encoder", "classifier", *SENTENCE_TRANSFORMERS)),
    Setting("tokenizer.extra_special_tokens", [["<query>"]], 0.1),
    Setting(
        "tokenizer.model_input_names",
        [["input_ids", "attention_mask"], ["input_ids", "token_type_ids", "attention_mask"]],
        0.2,
    ),
    Setting("added.added_tokens", [["Ouaga", "cold and"], ["ferryboat"]]),
    # How the files are laid out, as other versions of those libraries or people's own edits leave them.
    Setting("files.tokenizer_class", ["generic"], 0.2),
    Setting("files.vocab", ["vocabulary files", "stale tokenizer.json"], 0.2, families=(*WORDPIECE, "roberta")),
    Setting("files.vocab", ["SentencePiece file"], 0.4, families=UNIGRAM),
    Setting("files.dtype", ["float16", "bfloat16"], 0.1),
    Setting("files.max_shard_size", ["8KB"], 0.05, TRANSFORMERS),
    Setting("files.omitted", ["layer_norm_eps", "hidden_act", "vocab_size"], 0.1),
    # ModernBERT's default padding id is beyond a tiny vocabulary.
    Setting("files.omitted", ["pad_token_id"], 0.03, families=(*WORDPIECE, *UNIGRAM, "roberta")),
    Setting("transformer.max_seq_length", [16, 40], 0.3, SENTENCE_TRANSFORMERS),
    Setting(
        "transformer.processing_kwargs",
        [
            {"text": {"max_length": 20}},
            {"text": {"max_length": 21, "truncation": "longest_first"}},
            {"common": {"max_length": 18}},
            {"text": {"add_special_tokens": False}},
        ],
        0.15,
        SENTENCE_TRANSFORMERS,
    ),
    Setting("transformer.do_lower_case", [True], 0.15, SENTENCE_TRANSFORMERS),
    Setting("transformer.query_length", [12], 0.05, EMBEDDER),
    Setting(
        "pooling.pooling_mode",
        ["cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken", ("cls", "mean"), ("lasttoken", "max")],
        0.6,
        EMBEDDER,
    ),
    Setting("pooling.include_prompt", [False], 0.35, EMBEDDER),
    Setting(
        "module.Dense",
        [{}, {"bias": False, "use_residual": True}, {"out_features": 9, "use_residual": True}],
        0.25,
        EMBEDDER,
    ),
    Setting("module.LayerNorm", [{}], 0.03, EMBEDDER),
    Setting("module.Dropout", [{}], 0.05, EMBEDDER),
    Setting("module.Normalize", [{}], 0.5, EMBEDDER),
    Setting("model.default_prompt_name", ["query", "document"], 0.35, EMBEDDER),
    Setting("model.default_prompt_name", ["query"], 0.1, RERANKER),
    Setting("model.truncate_dim", [5, 12, 64], 0.25, EMBEDDER),
    Setting("model.activation_fn", [SIGMOID, IDENTITY, TANH], 0.6, RERANKER),
    Setting("call.prompt_name", ["query", "document"], 0.15, EMBEDDER),
    Setting("call.prompt", ["Find the ferry: ", ""], 0.1, EMBEDDER),
    Setting("call.dimensions", [7], 0.1, EMBEDDER),
    Setting("files.settings_file", ["sentence_bert_config.json", "sentence_distilbert_config.json"], 0.25, EMBEDDER),
    Setting("files.first_module", ["0_Transformer"], 0.1, EMBEDDER),
    Setting("files.pooling_flags", [True], 0.2, EMBEDDER),
    Setting("files.activation_in", ["sentence_transformers", "sbert_ce_default_activation_function"], 0.4, RERANKER),
]


@dataclass(frozen=True)
class Case:
    seed: int
    kind: str
    family: str
    settings: dict[str, Any]

    def group(self, group: str) -> dict[str, Any]:
        """The settings of one group, by name."""
        pairs = ((key.split("."), value) for key, value in self.settings.items())
        return {name: value for (within, name), value in pairs if within == group}

    def without(self, keys: list[str]) -> "Case":
        return replace(self, settings={key: value for key, value in self.settings.items() if key not in keys})


def draw(seed: int) -> Case:
    chance = random.Random(seed)
    (kind,) = chance.choices(KINDS, KIND_WEIGHTS)
    family = chance.choice([family for family in FAMILIES if kind != "reader" or family not in WITHOUT_READER])
    possible = [setting for setting in SETTINGS if kind in setting.kinds and family in setting.families]
    settings = {setting.key: chance.choice(setting.values) for setting in possible if chance.random() < setting.chance}
    return Case(seed, kind, family, settings)
