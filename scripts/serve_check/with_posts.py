"""The checks of the routes that have no client on PyPI: most of TEI's, TF Serving's, and the preprocessor's."""

import base64
from typing import Any

import numpy as np
from expect import best_first, close, equal, same_bits, same_scores
from product import INPUTS, PROMPTS, Record, Workspace, embeddings, predictions, ranking, singles, unit
from server import Server
from texts import LONG, QUERY, TEXTS

PAIRS: list[Record] = [(QUERY, text) for text in TEXTS]


def embed(server: Server, workspace: Workspace) -> None:
    model = workspace.model("embedder")
    expected = embeddings(model, TEXTS)
    for path in ["/embed", "/invocations", "/models/embedder/embed"]:
        same_bits(server.json(path, {"inputs": TEXTS, "normalize": False}), expected)
    (row,) = model.lines("preprocess", singles(TEXTS[:1]))
    ids = row["input_word_ids"][: sum(row["input_mask"])]
    same_bits(server.json("/embed", {"inputs": [ids, TEXTS[1]], "normalize": False}), expected[:2])

    lines = model.lines("encode", singles(TEXTS), "--output", "sequence_output")
    for found, line in zip(server.json("/embed_all", {"inputs": TEXTS}), lines, strict=True):
        same_bits(found, line["sequence_output"])

    body = {"inputs": {"source_sentence": QUERY, "sentences": TEXTS}, "parameters": {"prompt_name": "query"}}
    vectors = unit(embeddings(model, [QUERY, *TEXTS], "--prompt-name", "query"))
    close(server.json("/similarity", body), vectors[1:] @ vectors[0])


def rerank(server: Server, workspace: Workspace) -> None:
    model, body = workspace.model("reranker"), {"query": QUERY, "texts": TEXTS}
    expected = ranking(model, QUERY, TEXTS)
    for path in ["/rerank", "/models/reranker/rerank", "/models/heads/ranking/rerank"]:
        found = server.json(path, body)
        same_scores([(result["index"], result["score"]) for result in found], expected)
        assert all("text" not in result for result in found)
    found = server.json("/models/reranker/rerank", body | {"raw_scores": True, "return_text": True})
    logits = [line["logits"][0] for line in predictions(model, PAIRS)]
    same_scores([(result["text"], result["score"]) for result in found], [(TEXTS[i], logits[i]) for i, _ in expected])

    # A cross-encoder has one output and no labels. The command line gives that number, and TEI its sigmoid.
    expected = ranking(workspace.model("heads"), QUERY, TEXTS, "scores")
    found = server.json("/models/heads/scores/rerank", body | {"raw_scores": True})
    same_scores([(result["index"], result["score"]) for result in found], expected)
    found = server.json("/models/heads/scores/rerank", body)
    close([result["score"] for result in found], [1 / (1 + np.exp(-score)) for _, score in expected])


def predict(server: Server, workspace: Workspace) -> None:
    def scores(labels: list[dict[str, Any]]) -> list[tuple[str, float]]:
        return [(label["label"], label["score"]) for label in labels]

    for name, records in [("classifier", singles(TEXTS)), ("nli", PAIRS)]:
        path, lines = f"/models/{name}/predict", predictions(workspace.model(name), records)
        for found, line in zip(server.json(path, {"inputs": records}), lines, strict=True):
            same_scores(scores(found), best_first(line["probabilities"]))
        # A flat list is one text or one pair, and not a batch.
        logits = dict(zip(lines[0]["probabilities"], lines[0]["logits"], strict=True))
        same_scores(scores(server.json(path, {"inputs": records[0], "raw_scores": True})), best_first(logits))
    (line,) = predictions(workspace.model("heads"), singles(TEXTS[:1]), "labels")
    found = server.json("/models/heads/labels/predict", {"inputs": TEXTS[0]})
    same_scores(scores(found), best_first(line["probabilities"]))


def tokenize(server: Server, workspace: Workspace) -> None:
    for name in ["embedder", "reader"]:
        model, path = workspace.model(name), f"/models/{name}"
        lines, rows = (model.lines(command, singles(TEXTS)) for command in ["tokenize", "preprocess"])
        plain = server.json(f"{path}/tokenize", {"inputs": TEXTS, "add_special_tokens": False})
        for text, tokens, line in zip(TEXTS, plain, lines, strict=True):
            equal([token["id"] for token in tokens], line["ids"])
            # TEI counts bytes, and the command line counts code points.
            offsets = [[len(text[:offset].encode()) for offset in span] for span in line["offsets"]]
            equal([[token["start"], token["stop"]] for token in tokens], offsets)
            equal([token["text"] for token in tokens], [text[start:end] for start, end in line["offsets"]])
        for tokens, row in zip(server.json(f"{path}/tokenize", {"inputs": TEXTS}), rows, strict=True):
            equal([token["id"] for token in tokens], row["input_word_ids"][: sum(row["input_mask"])])
            equal([(token["special"], token["start"]) for token in [tokens[0], tokens[-1]]], [(True, None)] * 2)

    (tokens,) = server.json("/tokenize", {"inputs": TEXTS[1], "prompt_name": "query"})
    equal(tokens, server.json("/tokenize", {"inputs": PROMPTS["query"] + TEXTS[1]})[0])
    (tokens,) = server.json("/tokenize", {"inputs": TEXTS[1]})
    ids = [token["id"] for token in tokens]
    equal(server.json("/decode", {"ids": ids}), [TEXTS[1].lower()])
    equal(server.json("/decode", {"ids": [ids], "skip_special_tokens": False}), [f"[CLS] {TEXTS[1].lower()} [SEP]"])
    # A tokenizer of bytes loses nothing.
    lines = workspace.model("reader").lines("tokenize", singles(TEXTS))
    equal(server.json("/models/reader/decode", {"ids": [line["ids"] for line in lines]}), TEXTS)


def preprocess(server: Server, workspace: Workspace) -> None:
    for name in ["embedder", "reader"]:
        for records in [singles([*TEXTS, LONG]), PAIRS]:
            expected = workspace.model(name).preprocess(records, 20)
            found = server.json(f"/models/{name}/preprocess", {"inputs": records, "seq_length": 20})
            equal(found, {name: rows.tolist() for name, rows in expected.items()})


def tei_errors(server: Server, _workspace: Workspace) -> None:
    cases: list[tuple[str, object, int, str]] = [
        ("/embed", {"inputs": []}, 400, "Empty"),
        ("/embed", {"inputs": ""}, 400, "Empty"),
        ("/embed", {"inputs": TEXTS, "dimensions": 0}, 422, "Validation"),
        ("/embed", {"inputs": LONG, "truncate": False}, 422, "Validation"),
        ("/embed", {"inputs": [QUERY] * 2049}, 422, "Validation"),
        # A parser's message may quote the value that it did not expect.
        ("/embed", {"inputs": TEXTS, "normalize": QUERY}, 422, "Validation"),
        ("/models/embedder/rerank", {"query": QUERY, "texts": TEXTS}, 424, "Backend"),
        ("/models/embedder/predict", {"inputs": QUERY}, 424, "Backend"),
    ]
    for path, body, status, kind in cases:
        reply = server.request(path, body)
        equal((reply.status, reply.json()["error_type"], list(reply.json())), (status, kind, ["error", "error_type"]))


def tf_serving(server: Server, workspace: Workspace) -> None:
    """saved_model.py compares every signature with TensorFlow."""
    model, path = workspace.model("heads"), "/v1/models/heads"
    equal(server.json(path)["model_version_status"][0]["state"], "AVAILABLE")
    expected, rows = embeddings(model, TEXTS), model.preprocess(singles(TEXTS), 32)
    tensors = {name: rows[name].tolist() for name in INPUTS}
    same_bits(server.json(f"{path}:predict", {"inputs": tensors})["outputs"]["default"], expected)
    instances = [dict(zip(INPUTS, row, strict=True)) for row in zip(*tensors.values(), strict=True)]
    found = server.json(f"{path}/versions/1:predict", {"instances": instances})["predictions"]
    same_bits([row["default"] for row in found], expected)

    logits = [line["logits"] for line in predictions(model, singles(TEXTS), "labels")]
    encoded = [{"b64": base64.b64encode(text.encode()).decode()} for text in TEXTS]
    for texts in [TEXTS, encoded]:
        same_bits(
            server.json(f"{path}:predict", {"signature_name": "labels", "instances": texts})["predictions"], logits
        )
    found = server.json(f"{path}:predict", {"signature_name": "preprocess", "inputs": TEXTS})["outputs"]
    equal(
        found,
        {
            name: rows.tolist()
            for name, rows in model.preprocess(singles(TEXTS), np.shape(found["input_mask"])[1]).items()
        },
    )

    for target, body, status in [
        (path, {"instances": TEXTS, "inputs": TEXTS}, 400),
        ("/v1/models/absent", {"inputs": TEXTS}, 404),
    ]:
        reply = server.request(f"{target}:predict", body)
        assert reply.status == status and isinstance(reply.json()["error"], str), reply


CHECKS = [embed, rerank, predict, tokenize, preprocess, tei_errors, tf_serving]
