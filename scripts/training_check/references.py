"""Each loss on a whole file, by sentence-transformers or PyTorch, for a model that Diptych has exported."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import AutoPeftModelForSequenceClassification
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import losses
from sentence_transformers.util import pairwise_cos_sim
from torch import Tensor
from torch.nn import functional
from workspace import CLASSES, LABELLED, LISTED, TAGGED, TAGS, TOPICS, Record, column

# The module whose parameters have the names of the exported tensors, and its loss.
Result = tuple[torch.nn.Module, Tensor]
Reference = Callable[[Path], Result]
Loss = Callable[[SentenceTransformer], torch.nn.Module]


def embedding(records: list[Record], loss: Loss, labels: Tensor | None = None, prompts: bool = False) -> Reference:
    def reference(folder: Path) -> Result:
        model = SentenceTransformer(str(folder), device="cpu").eval()
        names = [name for name in records[0] if name != "score"]
        own = [model.prompts["query" if name == "anchor" else "document"] if prompts else None for name in names]
        features = [model.preprocess(column(records, name), prompt=it) for name, it in zip(names, own, strict=True)]
        scores = torch.tensor(column(records, "score")) if "score" in records[0] else labels
        return model[0].get_submodule("model"), loss(model)(features, scores)

    return reference


def matryoshka(inner: Loss, widths: list[int]) -> Loss:
    return lambda model: losses.MatryoshkaLoss(model, inner(model), widths)


def imitation(records: list[Record], teacher: Path) -> Reference:
    vectors = SentenceTransformer(str(teacher), device="cpu").encode(column(records, "text"))
    return embedding(records, losses.MSELoss, torch.tensor(vectors))


def margins(records: list[Record], teacher: Path) -> Reference:
    reranker = CrossEncoder(str(teacher), device="cpu", activation_fn=torch.nn.Identity())
    better, worse = (
        reranker.predict([(it["anchor"], it[side]) for it in records]) for side in ["positive", "negative"]
    )

    def loss(model: SentenceTransformer) -> torch.nn.Module:
        return losses.MarginMSELoss(model, similarity_fct=lambda a, b: 20 * pairwise_cos_sim(a, b))

    return embedding(records, loss, torch.tensor(better - worse))


def soft_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """T² times the Kullback-Leibler divergence, as a mean over rows."""
    own, other = (functional.log_softmax(logits / temperature, -1) for logits in [student, teacher.detach()])
    return temperature**2 * functional.kl_div(own, other, reduction="batchmean", log_target=True)


def text_logits(folder: Path, records: list[Record]) -> Result:
    if (folder / "adapter_config.json").exists():
        model: Any = AutoPeftModelForSequenceClassification.from_pretrained(folder, num_labels=3, is_trainable=True)
    else:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(
        column(records, "text"), padding=True, return_tensors="pt"
    )
    return model, model.eval()(**inputs).logits


def classes(weights: list[float] | None = None, smoothing: float = 0, teachers: tuple[Path, ...] = ()) -> Reference:
    """A teacher has the share 0.7, at the temperature 3."""

    def reference(folder: Path) -> Result:
        (model, logits), gold = text_logits(folder, LABELLED), [CLASSES.index(it["label"]) for it in LABELLED]
        weight = None if weights is None else torch.tensor(weights, dtype=torch.float32)
        loss = functional.cross_entropy(logits, torch.tensor(gold), weight, label_smoothing=smoothing)
        if teachers:
            mean = torch.stack([text_logits(teacher, LABELLED)[1] for teacher in teachers]).mean(0)
            loss = 0.3 * loss + 0.7 * soft_loss(logits, mean, 3)
        return model, loss

    return reference


def label_lists(is_balanced: bool) -> Reference:
    def reference(folder: Path) -> Result:
        model, logits = text_logits(folder, LISTED)
        gold = torch.tensor([[float(topic in record["labels"]) for topic in TOPICS] for record in LISTED])
        weights = (1 - gold).sum(0) / gold.sum(0) if is_balanced else None
        return model, functional.binary_cross_entropy_with_logits(logits, gold, pos_weight=weights)

    return reference


def word_logits(folder: Path) -> Result:
    """The logits of each word's first piece."""
    model: Any = transformers.AutoModelForTokenClassification.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(column(TAGGED, "tokens"), is_split_into_words=True, padding=True, return_tensors="pt")
    logits = model(**inputs).logits
    places = [(row, inputs.word_ids(row).index(at)) for row, it in enumerate(TAGGED) for at in range(len(it["tags"]))]
    return model, torch.stack([logits[place] for place in places])


def tags(weights: list[float] | None = None, smoothing: float = 0, teacher: Path | None = None) -> Reference:
    def reference(folder: Path) -> Result:
        (model, logits), gold = word_logits(folder), [TAGS.index(tag) for it in TAGGED for tag in it["tags"]]
        weight = None if weights is None else torch.tensor(weights)
        loss = functional.cross_entropy(logits, torch.tensor(gold), weight, label_smoothing=smoothing)
        return model, loss if teacher is None else (loss + soft_loss(logits, word_logits(teacher)[1], 2)) / 2

    return reference


def spans(batches: Path, teacher: Path) -> Reference:
    """The loss of transformers' example of distilling DistilBERT, on rows without padding."""

    def reference(folder: Path) -> Result:
        load: Any = transformers.AutoModelForQuestionAnswering.from_pretrained
        (student, other), batch = (load(it).eval() for it in [folder, teacher]), json.loads(batches.read_text())
        terms = []
        for row, ids in enumerate(batch["input_word_ids"]):
            inputs = {"input_ids": torch.tensor([ids]), "token_type_ids": torch.tensor([batch["input_type_ids"][row]])}
            own, taught = student(**inputs), other(**inputs)
            for side in ["start", "end"]:
                logits, gold = own[f"{side}_logits"], torch.tensor([batch[f"{side}_position"][row]])
                terms.append(functional.cross_entropy(logits, gold) + soft_loss(logits, taught[f"{side}_logits"], 2))
        return student, torch.stack(terms).mean() / 2

    return reference
