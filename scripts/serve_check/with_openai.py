"""The checks with the `openai` client, and with LangChain's wrapper of it."""

import base64
from unittest import mock

import numpy as np
import openai
import tiktoken
from expect import close, equal, raises, same_bits
from langchain_openai import OpenAIEmbeddings
from product import Workspace, embeddings, singles, unit
from pydantic import SecretStr
from server import Server, serve
from texts import KEY, LONG, MANY, QUERY, TEXTS, WRONG_KEY


def connect(server: Server, key: str = KEY) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


def vectors(reply: openai.types.CreateEmbeddingResponse) -> list[list[float]]:
    equal([(item.object, item.index) for item in reply.data], [("embedding", i) for i in range(len(reply.data))])
    return [item.embedding for item in reply.data]


def embed(server: Server, workspace: Workspace) -> None:
    create, model = connect(server).embeddings.create, workspace.model("embedder")
    expected = embeddings(model, TEXTS)
    # Unless told otherwise, the client asks for base64 and decodes it.
    reply = create(model="embedder", input=TEXTS, user="someone")
    close(vectors(reply), unit(expected))
    tokens = sum(sum(line["input_mask"]) for line in model.lines("preprocess", singles(TEXTS)))
    equal((reply.object, reply.model), ("list", "embedder"))
    equal((reply.usage.prompt_tokens, reply.usage.total_tokens), (tokens, tokens))

    same_bits(vectors(create(model="embedder", input=TEXTS, encoding_format="float")), vectors(reply))
    encoded = vectors(create(model="embedder", input=TEXTS, encoding_format="base64"))
    same_bits([np.frombuffer(base64.b64decode(str(text), validate=True), "<f4") for text in encoded], vectors(reply))
    same_bits(vectors(create(model="embedder", input=TEXTS[0])), vectors(reply)[:1])
    close(vectors(create(model="embedder", input=TEXTS, dimensions=7)), unit(expected[:, :7]))
    close(vectors(create(model="heads", input=TEXTS)), unit(embeddings(workspace.model("heads"), TEXTS)))

    cut = connect(server).embeddings.with_raw_response.create(model="embedder", input=[LONG, QUERY])
    equal(cut.headers["x-truncated-inputs"], "1")
    close(vectors(cut.parse()), unit(embeddings(model, [LONG, QUERY])))


def models(server: Server, _workspace: Workspace) -> None:
    client = connect(server)
    listed = list(client.models.list())
    equal([model.id for model in listed], server.models)
    for model in listed:
        # The client does not validate what it reads.
        openai.types.Model.model_validate(model.to_dict())
        found = client.models.retrieve(model.id)
        equal(
            (found.id, found.object, found.created, found.owned_by), (model.id, "model", model.created, model.owned_by)
        )


def errors(server: Server, _workspace: Workspace) -> None:
    client = connect(server)
    with raises(openai.AuthenticationError, "key", code="invalid_api_key"):
        connect(server, WRONG_KEY).embeddings.create(model="embedder", input=TEXTS)
    with raises(openai.AuthenticationError):
        connect(server, WRONG_KEY).models.list()
    with raises(openai.NotFoundError, "embedder", type="invalid_request_error"):
        client.embeddings.create(model="absent", input=TEXTS)
    # This path is also TF Serving's, and has its form of error, which the client keeps in `body` and does not print.
    with raises(openai.NotFoundError, body=server.request("/v1/models/absent").json()["error"]):
        client.models.retrieve("absent")
    with raises(openai.BadRequestError, "dimensions", "32", type="invalid_request_error"):
        client.embeddings.create(model="embedder", input=TEXTS, dimensions=33)
    with raises(openai.BadRequestError, "2048"):
        client.embeddings.create(model="embedder", input=MANY * 3)
    for empty in [[], [QUERY, ""]]:
        with raises(openai.BadRequestError, "empty"):
            client.embeddings.create(model="embedder", input=empty)


def any_name_for_a_lone_model(_server: Server, workspace: Workspace) -> None:
    model = workspace.model("embedder")
    with serve(workspace.binary, "--model", model.dir) as alone:
        reply = connect(alone).embeddings.create(model="text-embedding-3-small", input=TEXTS)
    close(vectors(reply), unit(embeddings(model, TEXTS)))


def langchain(server: Server, workspace: Workspace) -> None:
    client = OpenAIEmbeddings(model="embedder", base_url=f"{server.url}/v1", api_key=SecretStr(KEY))
    # By default it sends the ids of OpenAI's tokenizer. One of bytes stands in for that, which it would download.
    ranks = {bytes([byte]): byte for byte in range(256)}
    tokenizer = tiktoken.Encoding("bytes", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens={})
    with (
        mock.patch("tiktoken.encoding_for_model", return_value=tokenizer),
        raises(openai.BadRequestError, "check_embedding_ctx_length=False"),
    ):
        client.embed_documents(TEXTS)

    client.check_embedding_ctx_length = False
    expected = unit(embeddings(workspace.model("embedder"), [QUERY, *MANY]))
    close(client.embed_query(QUERY), expected[0])
    close(client.embed_documents(MANY), expected[1:])


CHECKS = [embed, models, errors, any_name_for_a_lone_model, langchain]
