"""A peer's encoder in a process of its own. Usage: encoder_peer.py PEER FOLDER QUANTIZATION FLOATS THREADS

QUANTIZATION is `none`, `dynamic` or `static`. FLOATS is `f32` or `bf16`: the type of whatever is not quantized.

Each line of standard input is a JSON request: `rows` (a file of token ids, longest first), `batch_size`, `streams`
(the batches in flight, which share the threads), `fixed_shape` (compile for the first batch's shape alone), `every`
(run only every nth batch) and perhaps `save` (a file for the last layer, as raw f32). The reply has `seconds` and
`tokens`. Only the network is timed.

The request `{"verify": true}` asks whether the peer computes in the precision asked for. The reply's `fallback` is
null if it does, and otherwise says what it does instead.
"""

import functools
import json
import queue
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]
Network = Callable[[Ids, Ids], Any]
INPUTS = ["input_ids", "attention_mask"]
# The activations that share a scale in OpenVINO's dynamic quantization.
GROUP_SIZE = 128


@dataclass(frozen=True)
class Options:
    folder: Path
    quantization: str
    floats: str
    threads: int
    streams: int = 1
    shape: tuple[int, int] | None = None
    verify: bool = False

    def graph(self, name: str, suffix: str) -> Path:
        return self.folder / f"{name}-{'f32' if self.quantization == 'none' else self.quantization}.{suffix}"


class Fallback(Exception):
    """The peer would compute in another precision than the one asked for."""


def padded(rows: list[list[int]]) -> tuple[Ids, Ids]:
    ids = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    mask = np.zeros_like(ids)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
        mask[index, : len(row)] = 1
    return ids, mask


def onnx_runtime(graph: str, options: Options) -> Network:
    """quantize.py has verified that the int8 graphs run in int8."""
    import onnxruntime

    if options.floats != "f32":
        raise Fallback("it has no bf16 kernels for x86-64")
    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads // options.streams
    for axis, size in zip(["batch", "length"], options.shape or [], strict=False):
        settings.add_free_dimension_override_by_name(axis, size)
    session = onnxruntime.InferenceSession(options.graph(graph, "onnx"), settings, ["CPUExecutionProvider"])
    return lambda ids, mask: session.run(None, {"input_ids": ids, "attention_mask": mask})[0]


def open_vino(graph: str, options: Options) -> Network:
    import openvino

    core = openvino.Core()
    source = core.read_model(options.graph(graph, "xml"))
    if options.shape:
        source.reshape({port: list(options.shape) for port in source.inputs})
    settings = {
        "PERFORMANCE_HINT": "LATENCY" if options.streams == 1 else "THROUGHPUT",
        "INFERENCE_NUM_THREADS": options.threads,
        "NUM_STREAMS": options.streams,
        "INFERENCE_PRECISION_HINT": options.floats,
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": GROUP_SIZE if options.quantization == "dynamic" else 0,
    }
    model = core.compile_model(source, "CPU", settings)

    if options.verify:
        example = padded([list(range(1000, 1064))])
        output = model(example)[0]
        if (floats := model.get_property("INFERENCE_PRECISION_HINT").get_type_name()) != options.floats:
            raise Fallback(f"it computes in {floats}")
        nodes = [operation.get_rt_info() for operation in model.get_runtime_model().get_ops()]
        dense = [node for node in nodes if node["layerType"].astype(str) == "FullyConnected"]
        types = Counter(node["runtimePrecision"].astype(str) for node in dense)
        expected = types[options.floats] if options.quantization == "none" else types["u8"] + types["i8"]
        if expected <= len(dense) / 2:
            raise Fallback(f"its dense layers compute in {dict(types)}")
        if options.quantization == "dynamic":
            # Here the types above are only the weights'. If the activations are quantized too, turning that off shows.
            without = core.compile_model(source, "CPU", settings | {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 0})
            if np.array_equal(output, without(example)[0]):
                raise Fallback(f"it widens the weights to {options.floats}, and quantizes no activations")

    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(options.streams):
        idle.put(model.create_infer_request())

    def run(ids: Ids, mask: Ids) -> object:
        request = idle.get()
        output = request.infer([ids, mask], share_inputs=True)[0]
        idle.put(request)
        return output

    return run


def c_translate(options: Options) -> Network:
    import ctranslate2

    floats = {"f32": "float32", "bf16": "bfloat16"}[options.floats]
    compute_type = floats if options.quantization == "none" else f"int8_{floats}"
    if compute_type not in ctranslate2.get_supported_compute_types("cpu"):
        raise Fallback(f"it has no {compute_type} on this processor")
    encoder = ctranslate2.Encoder(
        str(options.folder / "ctranslate2"),
        compute_type=compute_type,
        inter_threads=options.streams,
        intra_threads=options.threads // options.streams,
    )
    if encoder.compute_type != compute_type:
        raise Fallback(f"it computes in {encoder.compute_type}")
    view = ctranslate2.StorageView.from_array
    return lambda ids, mask: (
        encoder.forward_batch(view(ids.astype(np.int32)), view(mask.sum(1, dtype=np.int32))).last_hidden_state
    )


def py_torch(options: Options) -> Network:
    import torch
    from transformers import AutoModel

    if options.floats == "bf16" and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        raise Fallback("oneDNN has no bf16 on this processor")
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[options.floats]
    model = AutoModel.from_pretrained(options.folder / "pytorch", dtype=dtype).eval()
    if options.quantization == "dynamic":
        layers = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
        model = torch.ao.quantization.quantize_dynamic(model, layers)  # type: ignore[no-untyped-call]
    unquantized = {layer.weight.dtype for layer in model.modules() if type(layer) is torch.nn.Linear}
    if unquantized != ({dtype} if options.quantization == "none" else set()):
        raise Fallback(f"it has dense layers in {unquantized}")

    def run(ids: Ids, mask: Ids) -> object:
        torch.set_num_threads(options.threads // options.streams)
        with torch.inference_mode():
            return model(input_ids=torch.from_numpy(ids), attention_mask=torch.from_numpy(mask))[0].float()

    return run


PEERS: dict[str, Callable[[Options], Network]] = {
    "ONNX Runtime, optimized": functools.partial(onnx_runtime, "optimized"),
    "ONNX Runtime, plain": functools.partial(onnx_runtime, "plain"),
    "OpenVINO": functools.partial(open_vino, "openvino"),
    "OpenVINO, SDPA": functools.partial(open_vino, "openvino-sdpa"),
    "CTranslate2": c_translate,
    "PyTorch": py_torch,
}


def fallback(peer: str, options: Options) -> str | None:
    try:
        PEERS[peer](replace(options, verify=True))
    except Fallback as error:
        return str(error)
    return None


def serve(peer: str, options: Options) -> None:
    @functools.lru_cache(maxsize=1)
    def load(streams: int, shape: tuple[int, int] | None) -> tuple[Network, ThreadPoolExecutor]:
        network, pool = PEERS[peer](replace(options, streams=streams, shape=shape)), ThreadPoolExecutor(streams)
        ones = np.ones(shape or (1, 32), np.int64)
        network(ones, ones)  # Whatever the peer sets up on first use, it sets up on one thread.
        list(pool.map(lambda _: network(ones, ones), range(2 * streams)))
        return network, pool

    for request in map(json.loads, sys.stdin):
        if request.get("verify"):
            print(json.dumps({"fallback": fallback(peer, options)}), flush=True)
            continue
        rows, size = json.loads(Path(request["rows"]).read_text()), request["batch_size"]
        batches = [rows[first : first + size] for first in range(0, len(rows), size)][:: request["every"]]
        ids, masks = zip(*map(padded, batches), strict=True)
        network, pool = load(request["streams"], ids[0].shape if request["fixed_shape"] else None)
        start = time.perf_counter()
        outputs = list((pool.map if request["streams"] > 1 else map)(network, ids, masks))
        seconds = time.perf_counter() - start
        if request.get("save"):
            with Path(request["save"]).open("wb") as file:
                for output, mask in zip(outputs, masks, strict=True):
                    np.asarray(output, np.float32)[mask == 1].tofile(file)
        print(json.dumps({"seconds": seconds, "tokens": int(sum(mask.sum() for mask in masks))}), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], Options(Path(sys.argv[2]), sys.argv[3], sys.argv[4], int(sys.argv[5])))
