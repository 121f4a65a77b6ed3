"""Holds `/search` and `/ask` to the command line's results on the same index, and to the documents themselves."""

from expect import equal
from product import Workspace
from server import Server
from texts import QUERY, TEXTS

QUERIES = [QUERY, *TEXTS]


def flags(workspace: Workspace) -> list[str]:
    return [f"--index={workspace.dir / 'collection/index'}", f"--reranker={workspace.dir / 'reranker'}"]


def hits(server: Server, workspace: Workspace) -> None:
    for query in QUERIES:
        lines = workspace.run("search", *flags(workspace), "--query", query, "--top-k", 3)
        expected = [{name: value for name, value in line.items() if name != "query_index"} for line in lines]
        equal((len(expected), server.json("/search", {"query": query, "top_k": 3})), (3, {"hits": expected}))


def answers(server: Server, workspace: Workspace) -> None:
    reader = ["--model", workspace.dir / "reader", "--json"]
    for question in QUERIES:
        [expected] = workspace.run("answer", *flags(workspace), *reader, "--question", question)
        reply = server.json("/ask", {"question": question, "model": "reader"})
        assert reply["n_best"]
        equal(reply, expected)
        for span in (span for span in reply["n_best"] if span["source"].endswith(".txt")):
            text = (workspace.dir / "collection" / span["source"]).read_bytes().decode()
            equal(text[span["start"] : span["end"]], span["text"])
            equal(text[: span["start"]].count("\n") + 1, span["line"])


CHECKS = [hits, answers]
