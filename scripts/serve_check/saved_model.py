"""Holds the server's TF Serving routes to what TensorFlow computes from `diptych export --format saved-model`.

It needs scripts/requirements-tensorflow.txt.

Usage: python scripts/serve_check/saved_model.py --binary target/debug/diptych
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401 (it registers the operations of an exported preprocessor)
from expect import Report, close, equal
from google.protobuf.json_format import ParseDict
from numpy.typing import NDArray
from product import ALL_HEADS, REPOSITORY, Model, Workspace
from server import Server, serve
from texts import LONG, QUERY, TEXTS

Tensors = dict[str, NDArray[Any]]

TOLERANCE = 1e-4


@dataclass(frozen=True)
class SavedModel:
    session: Any
    signatures: dict[str, Any]

    def run(self, name: str, tensors: Tensors) -> tuple[Tensors, Tensors]:
        """The tensors that a signature takes, and those that it gives."""
        signature = self.signatures[name]
        inputs = {key: tensors[key] for key in signature.inputs}
        feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
        return inputs, self.session.run({key: info.name for key, info in signature.outputs.items()}, feeds)


@contextmanager
def load(folder: Path) -> Iterator[SavedModel]:
    """Loads it as TF Serving does: into a session, with none of the Python objects."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        yield SavedModel(session, {name: signatures[name] for name in sorted(signatures) if not name.startswith("__")})


def compare(server: Server, model: str, signature: str, inputs: Tensors, expected: Tensors) -> float:
    """Sends the inputs as columns and as rows, and returns the largest difference."""
    path, named = f"/v1/models/{model}:predict", {"signature_name": signature}
    columns = {name: tensor.tolist() for name, tensor in inputs.items()}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    outputs = server.json(path, named | {"inputs": columns})["outputs"]
    predictions = server.json(path, named | {"instances": rows})["predictions"]
    # TF Serving leaves out the name of a lone output.
    if len(expected) == 1:
        assert not isinstance(outputs, dict), f"TensorFlow gives only {list(expected)}, and the server {list(outputs)}"
        (name,) = expected
        outputs, predictions = {name: outputs}, [{name: row} for row in predictions]
    equal(sorted(outputs), sorted(expected))

    largest = 0.0
    for name, tensor in expected.items():
        found = np.array(outputs[name])
        close(found, tensor, TOLERANCE)
        equal(found.dtype.kind, tensor.dtype.kind)
        # TF Serving can split the outputs into rows only if each has one for every input.
        equal([row[name] for row in predictions], outputs[name])
        largest = max(largest, float(np.abs(found - tensor).max()))
    return largest


def check_metadata(server: Server, model: str, signature: str, expected: Any) -> None:  # noqa: ANN401
    """TensorFlow's own parser must read the signature, and find the export's names, types and shapes in it."""

    def described(tensors: dict[str, Any]) -> dict[str, tuple[int, list[int]]]:
        return {name: (info.dtype, [axis.size for axis in info.tensor_shape.dim]) for name, info in tensors.items()}

    listed = server.json(f"/v1/models/{model}/metadata")["metadata"]["signature_def"]["signature_def"]
    found = ParseDict(listed[signature], type(expected)())
    equal(described(found.inputs), described(expected.inputs))
    equal(described(found.outputs), described(expected.outputs))


def check_model(report: Report, server: Server, name: str, model: Model) -> None:
    texts = [*TEXTS, LONG]
    tensors = {"sentences": np.array(texts, object), "sentences_b": np.array([QUERY, *texts[:0:-1]], object)}
    tensors |= model.preprocess([(QUERY, text) for text in texts], 40)
    tensors["masked_lm_positions"] = np.array([[2, row % 4] for row in range(len(texts))], np.int32)
    differences = []

    # The server preprocesses at the model's own length, where an export's default is that of its classifiers.
    pair = model.export("saved-model", "--seq-length", model.manifest("preprocessor")["config"]["default_seq_length"])
    whole = model.export("saved-model", "--end-to-end")
    for part, folder in {
        "preprocessor": pair / "preprocessor",
        "encoder": pair / "encoder",
        "end to end": whole,
    }.items():
        with load(folder) as exported:
            for signature, definition in exported.signatures.items():
                served = "preprocess" if part == "preprocessor" else signature
                with report.check(f"{name}, {part}, {signature}"):
                    differences.append(compare(server, name, served, *exported.run(signature, tensors)))
                    # A served signature takes several sets of inputs, and its metadata can list only one.
                    if part == "encoder" or (part, signature) == ("preprocessor", "serving_default"):
                        check_metadata(server, name, served, definition)
    print(f"{name}: the largest difference is {max(differences):.1e}")


def check_preprocessor_alone(server: Server, name: str, model: Model) -> None:
    """Served without an encoder, it has the exported preprocessor's own signatures."""
    tensors = {"sentences": np.array(TEXTS, object), "sentences_b": np.array([LONG, *TEXTS[1:]], object)}
    with load(model.export("saved-model") / "preprocessor") as exported:
        for signature in exported.signatures:
            compare(server, name, signature, *exported.run(signature, tensors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True, help="the diptych binary")
    binary = parser.parse_args().binary.resolve()
    tf.get_logger().setLevel("ERROR")

    report = Report()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(binary, Path(scratch))
        # With just one head, `serving_default` gives that head's outputs too.
        models = {"heads": ALL_HEADS, "reader": REPOSITORY / "artifacts/v1"}
        handles = models | {"alone": models["reader"] / "preprocessor"}
        with serve(binary, *(f"--model={name}={folder}" for name, folder in handles.items())) as server:
            for name, folder in models.items():
                check_model(report, server, name, Model(workspace, folder))
            with report.check("a preprocessor alone"):
                check_preprocessor_alone(server, "alone", Model(workspace, models["reader"]))
    report.finish()


if __name__ == "__main__":
    main()
