"""The checks with the `cohere` client, in both versions, and with Jina's form of the same request."""

import cohere
from expect import equal, raises, same_scores
from product import Workspace, ranking
from server import Server
from texts import KEY, LONG, QUERY, TEXTS, WRONG_KEY

VERSIONS: list[type[cohere.Client] | type[cohere.ClientV2]] = [cohere.Client, cohere.ClientV2]


def rerank(server: Server, workspace: Workspace) -> None:
    documents = [*TEXTS, LONG]
    expected = ranking(workspace.model("heads"), QUERY, documents, "ranking")
    for version in VERSIONS:
        client = version(KEY, base_url=server.url)
        for model, top_n in [("reranker", None), ("heads/ranking", 2), ("reranker", 100)]:
            results = client.rerank(model=model, query=QUERY, documents=documents, top_n=top_n).results
            same_scores([(result.index, result.relevance_score) for result in results], expected[:top_n])


def version_1(server: Server, workspace: Workspace) -> None:
    client, expected = cohere.Client(KEY, base_url=server.url), ranking(workspace.model("reranker"), QUERY, TEXTS)
    objects = [{"text": text} for text in TEXTS]
    results = client.rerank(model="reranker", query=QUERY, documents=objects, return_documents=True).results
    same_scores([(result.index, result.relevance_score) for result in results], expected)
    equal([result.document and result.document.text for result in results], [TEXTS[index] for index, _ in expected])

    results = client.rerank(query=QUERY, documents=TEXTS).results
    same_scores([(result.index, result.relevance_score) for result in results], expected)
    assert all(result.document is None for result in results)


def version_2(server: Server, workspace: Workspace) -> None:
    client = cohere.ClientV2(KEY, base_url=server.url)
    results = client.rerank(model="reranker", query=QUERY, documents=TEXTS[:2], max_tokens_per_doc=2).results
    expected = ranking(workspace.model("reranker"), QUERY, ["The ferry", "Snow fell"])
    same_scores([(result.index, result.relevance_score) for result in results], expected)


def errors(server: Server, _workspace: Workspace) -> None:
    for version in VERSIONS:
        client = version(KEY, base_url=server.url)
        with raises(cohere.UnauthorizedError, "message"):
            version(WRONG_KEY, base_url=server.url).rerank(model="reranker", query=QUERY, documents=TEXTS)
        with raises(cohere.NotFoundError, "message", "reranker"):
            client.rerank(model="absent", query=QUERY, documents=TEXTS)
        with raises(cohere.BadRequestError, "message"):
            client.rerank(model="embedder", query=QUERY, documents=TEXTS)
        with raises(cohere.BadRequestError, "message", "documents"):
            client.rerank(model="reranker", query=QUERY, documents=[])


def jina(server: Server, workspace: Workspace) -> None:
    model = workspace.model("reranker")
    expected = ranking(model, QUERY, TEXTS)[:3]
    rows = model.lines("preprocess", [(QUERY, text) for text in TEXTS], "--seq-length", 24)
    body = {"model": "reranker", "query": QUERY, "documents": TEXTS, "top_n": 3, "return_documents": True}
    for path in ["/v1/rerank", "/rerank"]:
        reply = server.json(path, body)
        same_scores([(result["index"], result["relevance_score"]) for result in reply["results"]], expected)
        equal([result["document"] for result in reply["results"]], [{"text": TEXTS[index]} for index, _ in expected])
        equal((reply["model"], reply["usage"]["total_tokens"]), ("reranker", sum(sum(r["input_mask"]) for r in rows)))


CHECKS = [rerank, version_1, version_2, errors, jina]
