"""The checks of `/metrics`, with Prometheus's own parser."""

from expect import equal
from product import Workspace, singles
from prometheus_client.parser import text_string_to_metric_families
from server import Server
from texts import TEXTS

# TEI's names, on which people have built dashboards.
KINDS = {
    "counter": ["te_request_count", "te_request_success", "te_request_failure"],
    "gauge": ["te_queue_size"],
    "histogram": [
        *(f"te_request_{stage}duration" for stage in ["", "tokenization_", "queue_", "inference_"]),
        *["te_request_input_length", "te_batch_next_size", "te_batch_next_tokens"],
    ],
}


def totals(server: Server) -> dict[str, float]:
    """Each sample's sum over its labels."""
    reply = server.request("/metrics", headers={"Authorization": ""})
    equal((reply.status, reply.headers.get_content_type()), (200, "text/plain"))
    families = list(text_string_to_metric_families(reply.body.decode()))
    kinds = {family.name: family.type for family in families}
    for kind, names in KINDS.items():
        equal({name: kinds.get(name) for name in names}, dict.fromkeys(names, kind))

    sums: dict[str, float] = {}
    for sample in (sample for family in families for sample in family.samples):
        if sample.labels.get("le", "+Inf") == "+Inf":
            sums[sample.name] = sums.get(sample.name, 0) + sample.value
    for name in KINDS["histogram"]:
        equal(sums[f"{name}_bucket"], sums[f"{name}_count"])
    return sums


def counts(server: Server, workspace: Workspace) -> None:
    def send() -> None:
        server.json("/embed", {"inputs": TEXTS})
        equal(server.request("/embed", {"inputs": TEXTS, "dimensions": 0}).status, 422)

    # A series may be absent until it has a first value.
    send()
    before = totals(server)
    send()
    after = totals(server)
    rows = workspace.model("embedder").lines("preprocess", singles(TEXTS))
    tokens = sum(sum(row["input_mask"]) for row in rows)
    # The parser gives a counter's samples the suffix `_total`.
    expected = {
        "te_request_count_total": 2,
        "te_request_success_total": 1,
        "te_request_failure_total": 1,
        "te_request_input_length_sum": tokens,
        "te_batch_next_size_sum": len(TEXTS),
        "te_batch_next_tokens_sum": tokens,
    }
    equal({name: after[name] - before[name] for name in expected}, expected)
    equal(after["te_queue_size"], 0)


CHECKS = [counts]
