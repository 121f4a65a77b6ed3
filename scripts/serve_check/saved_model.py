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
from expect import close, equal
from google.protobuf.json_format import ParseDict
from numpy.typing import NDArray
from product import ALL_HEADS, INPUTS, REPOSITORY, Model, Workspace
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


def check_metadata(server: Server, model: str, exported: SavedModel) -> None:
    """TensorFlow's own parser must read each signature, and find the export's names, types and ranks in it."""

    def described(tensors: Any) -> dict[str, tuple[int, int]]:  # noqa: ANN401
        return {name: (info.dtype, len(info.tensor_shape.dim)) for name, info in tensors.items()}

    listed = server.json(f"/v1/models/{model}/metadata")["metadata"]["signature_def"]["signature_def"]
    for name, expected in exported.signatures.items():
        found = ParseDict(listed[name], type(expected)())
        equal((name, described(found.inputs)), (name, described(expected.inputs)))
        equal((name, described(found.outputs)), (name, described(expected.outputs)))


def check_model(server: Server, name: str, model: Model) -> None:
    texts = [*TEXTS, LONG]
    tensors = {"sentences": np.array(texts, object), "sentences_b": np.array([QUERY, *texts[:0:-1]], object)}
    tensors |= model.preprocess([(QUERY, text) for text in TEXTS], 40)
    tensors["masked_lm_positions"] = np.array([[1, 3 + row] for row in range(len(TEXTS))], np.int32)
    assert (tensors["input_mask"] == 0).any() and set(INPUTS) <= tensors.keys()

    pair = model.export("saved-model")
    parts = {"preprocessor": pair / "preprocessor", "encoder": pair / "encoder"}
    for part, folder in (parts | {"end to end": model.export("saved-model", "--end-to-end")}).items():
        with load(folder) as exported:
            if part == "end to end":
                check_metadata(server, name, exported)
            for signature in exported.signatures:
                served = "preprocess" if part == "preprocessor" else signature
                try:
                    largest = compare(server, name, served, *exported.run(signature, tensors))
                except AssertionError as error:
                    error.add_note(f"in the signature {signature} of {name}, {part}")
                    raise
                print(f"ok: {name}, {part}, {signature}: largest difference {largest:.1e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, required=True, help="the diptych binary")
    binary = parser.parse_args().binary.resolve()
    tf.get_logger().setLevel("ERROR")

    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(binary, Path(scratch))
        # With just one head, `serving_default` gives that head's outputs too.
        models = {"heads": ALL_HEADS, "reader": REPOSITORY / "artifacts/v1"}
        with serve(binary, *(f"--model={name}={folder}" for name, folder in models.items())) as server:
            for name, folder in models.items():
                check_model(server, name, Model(workspace, folder))


if __name__ == "__main__":
    main()
