"""The checks with `huggingface_hub.InferenceClient`."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from expect import best_first, close, equal, raises, same_bits, same_scores
from huggingface_hub import AsyncInferenceClient, InferenceClient
from huggingface_hub.errors import BadRequestError, HfHubHTTPError
from product import Model, Workspace, embeddings, predictions, singles, unit
from server import Server, serve
from texts import CONTEXT, KEY, LONG, MASKED, QUERY, TEXTS, WRONG_KEY


def connect(url: str, key: str = KEY) -> InferenceClient:
    # Without the provider, the client refuses `health_check` and `get_endpoint_info` by itself.
    return InferenceClient(model=url, token=key, provider="hf-inference")


def feature_extraction(client: InferenceClient, model: Model, _head: str | None) -> None:
    expected = embeddings(model, TEXTS)
    same_bits(client.feature_extraction(TEXTS, normalize=False), expected)
    same_bits(client.feature_extraction(TEXTS[0], normalize=False), expected[:1])
    close(client.feature_extraction(TEXTS), unit(expected))
    close(client.feature_extraction(TEXTS, dimensions=5, encoding_format="float"), unit(expected[:, :5]))
    found = client.feature_extraction(TEXTS, normalize=False, prompt_name="query")
    same_bits(found, embeddings(model, TEXTS, "--prompt-name", "query"))
    assert not np.array_equal(found, expected)

    same_bits(client.feature_extraction(LONG, normalize=False, truncate=True), embeddings(model, [LONG]))
    # Each of these words is one token.
    words, room = LONG.replace(".", " .").split(), client.get_endpoint_info()["max_input_length"] - 2
    found = client.feature_extraction(LONG, normalize=False, truncation_direction="left")
    same_bits(found, embeddings(model, [" ".join(words[-room:])]))
    with raises(HfHubHTTPError, "truncate"):
        client.feature_extraction(LONG, truncate=False)
    with raises(HfHubHTTPError, "query"):
        client.feature_extraction(TEXTS, prompt_name="no-such-prompt")


def sentence_similarity(client: InferenceClient, model: Model, _head: str | None) -> None:
    vectors = unit(embeddings(model, [QUERY, *TEXTS]))
    close(client.sentence_similarity(QUERY, TEXTS), vectors[1:] @ vectors[0])


def question_answering(client: InferenceClient, model: Model, head: str | None) -> None:
    def expected(context: str, *flags: object) -> Any:  # noqa: ANN401
        inputs = ["--question", QUERY, "--context", context, *(["--head", head] if head else [])]
        return model.workspace.run("answer", "--model", model.dir, "--json", *inputs, *flags)[0]

    def expect_spans(found: object, spans: list[dict[str, Any]]) -> None:
        assert isinstance(found, list), found
        ours = [(answer.answer, answer.start, answer.end, answer.score) for answer in found]
        equal(ours, [(span["text"], span["start"], span["end"], span["probability"]) for span in spans])

    ask = partial(client.question_answering, QUERY, handle_impossible_answer=False)
    for context in [CONTEXT, LONG]:
        flags = ["--allow-no-answer=false", "--max-seq-length", 48, "--doc-overlap", 8, "--max-answer-length", 7]
        spans = expected(context, *flags)["n_best"]
        expect_spans(ask(context, max_seq_len=48, doc_stride=8, max_answer_len=7, top_k=3), spans[:3])
        expect_spans([ask(context, max_seq_len=48, doc_stride=8, max_answer_len=7)], spans[:1])

    found = ask(TEXTS[1], top_k=20, handle_impossible_answer=True)
    assert isinstance(found, list)
    equal([(answer.start, answer.end) for answer in found if not answer.answer], [(0, 0)])
    result = expected(TEXTS[1], "--allow-no-answer")
    equal(found[0].answer, result["answer"]["text"] if result["answer"] else "")
    expect_spans([answer for answer in found if answer.answer][:3], result["n_best"][:3])

    found = ask(TEXTS[1], top_k=20, align_to_words=True)
    assert isinstance(found, list) and found
    assert all(set(answer.answer.split()) <= set(TEXTS[1].split()) for answer in found), found


def text_classification(client: InferenceClient, model: Model, head: str | None) -> None:
    for text, line in zip(TEXTS, predictions(model, singles(TEXTS), head), strict=True):
        expected, logits = best_first(line["probabilities"]), np.sort(line["logits"])[::-1]
        same_scores([(found.label, found.score) for found in client.text_classification(text)], expected)
        same_scores([(found.label, found.score) for found in client.text_classification(text, top_k=1)], expected[:1])
        same_bits([found.score for found in client.text_classification(text, function_to_apply="none")], logits)
        sigmoids = client.text_classification(text, function_to_apply="sigmoid")
        close([found.score for found in sigmoids], 1 / (1 + np.exp(-logits)))


def token_classification(client: InferenceClient, model: Model, head: str | None) -> None:
    texts, compared = [*TEXTS, CONTEXT, LONG], 0
    for text, line in zip(texts, predictions(model, singles(texts), head), strict=True):
        found = client.token_classification(text, aggregation_strategy="first")
        expected = [(entity["label"], entity["text"], entity["start"], entity["end"]) for entity in line["entities"]]
        equal([(entity.entity_group, entity.word, entity.start, entity.end) for entity in found], expected)
        same_bits([entity.score for entity in found], [entity["probability"] for entity in line["entities"]])
        compared += len(found)
    assert compared > 3, "the head finds too few entities to compare"

    tokens = client.token_classification(CONTEXT, aggregation_strategy="none", ignore_labels=[])
    equal([[token.start, token.end] for token in tokens], model.lines("tokenize", [(CONTEXT,)])[0]["offsets"])
    assert all(token.entity for token in tokens)


def fill_mask(client: InferenceClient, model: Model, head: str | None) -> None:
    (candidates,) = predictions(model, [(MASKED,)], head, "--top-k", 8)[0]["masks"]
    expected = [((candidate["id"], candidate["token"]), candidate["probability"]) for candidate in candidates]
    same_scores([((fill.token, fill.token_str), fill.score) for fill in client.fill_mask(MASKED)], expected[:5])
    same_scores([((fill.token, fill.token_str), fill.score) for fill in client.fill_mask(MASKED, top_k=8)], expected)

    words = [candidate for candidate in candidates if candidate["token"].isalpha()][1:3]
    found = client.fill_mask(MASKED, targets=[word["token"] for word in reversed(words)])
    same_scores([(fill.token, fill.score) for fill in found], [(word["id"], word["probability"]) for word in words])
    assert all(f"{fill.token_str} left at dawn" in fill.sequence for fill in found), found
    with raises(HfHubHTTPError, "[MASK]"):
        client.fill_mask(TEXTS[0])


def zero_shot_classification(client: InferenceClient, model: Model, head: str | None) -> None:
    labels = ["ferry", "snow", "soup"]
    for template in [None, "it is {}"]:
        pairs = [(TEXTS[0], (template or "This example is {}.").format(label)) for label in labels]
        lines = predictions(model, pairs, head)
        odds = dict(zip(lines[0]["probabilities"], np.exp([line["logits"] for line in lines]).T, strict=True))
        for multi_label in [False, True]:
            total = odds["entailment"] + odds["contradiction"] if multi_label else odds["entailment"].sum()
            expected = best_first(dict(zip(labels, odds["entailment"] / total, strict=True)))
            found = client.zero_shot_classification(
                TEXTS[0], labels, multi_label=multi_label, hypothesis_template=template
            )
            equal([label.label for label in found], [label for label, _ in expected])
            close([label.score for label in found], [score for _, score in expected])


# Each task, a model that has no other head than the task's, and the head of `heads` that does the same task.
TASKS: list[tuple[Callable[[InferenceClient, Model, str | None], None], str, str | None]] = [
    (feature_extraction, "embedder", None),
    (sentence_similarity, "embedder", None),
    (question_answering, "reader", "reading"),
    (text_classification, "classifier", "labels"),
    (token_classification, "tagger", "tags"),
    (fill_mask, "filler", "words"),
    (zero_shot_classification, "nli", None),
]


def expect_healthy(client: InferenceClient, name: str) -> None:
    assert client.health_check()
    equal(client.get_endpoint_info()["served_model_name"], name)


def tasks_by_name(server: Server, workspace: Workspace) -> None:
    for task, name, head in TASKS:
        client = connect(f"{server.url}/models/{name}")
        expect_healthy(client, name)
        task(client, workspace.model(name), None)
        if head:
            client = connect(f"{server.url}/models/heads/{head}")
            expect_healthy(client, "heads")
            task(client, workspace.model("heads"), head)
    sentence_similarity(connect(f"{server.url}/models/heads/"), workspace.model("heads"), None)


def tasks_at_the_root(_server: Server, workspace: Workspace) -> None:
    for task, name, _ in TASKS:
        with serve(workspace.binary, "--model", workspace.model(name).dir, key=KEY) as alone:
            expect_healthy(connect(alone.url), name)
            task(connect(alone.url), workspace.model(name), None)


def masks_in_texts_to_embed(server: Server, workspace: Workspace) -> None:
    """An encoder that kept its masked LM shares one URL between the two tasks."""
    texts, client = [MASKED, *TEXTS], connect(f"{server.url}/models/filler")
    expected = embeddings(workspace.model("filler"), texts)
    close(client.feature_extraction(texts), unit(expected))
    same_bits(client.feature_extraction(MASKED, normalize=False), expected[:1])


def errors(server: Server, _workspace: Workspace) -> None:
    with raises(HfHubHTTPError, "401"):
        connect(f"{server.url}/models/embedder", WRONG_KEY).feature_extraction(TEXTS)
    with raises(HfHubHTTPError, "404", "embedder"):
        connect(f"{server.url}/models/absent").feature_extraction(TEXTS)
    with raises(HfHubHTTPError, "404", "labels"):
        connect(f"{server.url}/models/heads/absent").text_classification(TEXTS[0])
    with raises(HfHubHTTPError, "labels", "tags"):
        connect(f"{server.url}/models/heads").text_classification(TEXTS[0])
    with raises(BadRequestError, "question"):
        connect(f"{server.url}/models/reader").text_classification(TEXTS[0])
    assert not connect(f"{server.url}/models/absent").health_check()


def async_client(server: Server, workspace: Workspace) -> None:
    async def embed_at_once() -> list[np.ndarray]:
        async with AsyncInferenceClient(model=f"{server.url}/models/embedder", token=KEY) as client:
            return list(await asyncio.gather(*(client.feature_extraction(text, normalize=False) for text in TEXTS)))

    same_bits(np.concatenate(asyncio.run(embed_at_once())), embeddings(workspace.model("embedder"), TEXTS))


CHECKS = [tasks_by_name, tasks_at_the_root, masks_in_texts_to_embed, errors, async_client]
