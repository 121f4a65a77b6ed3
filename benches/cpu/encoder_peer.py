"""A peer's encoder in a process of its own. Usage: encoder_peer.py PEER FOLDER PRECISION THREADS

Each line of standard input is a JSON request: `rows` (a file of token ids, longest first), `batch_size`, `streams`
(the batches in flight, which share the threads), `every` (run only every nth batch) and perhaps `save` (a file for the
last layer, as raw f32). The reply has `seconds` and `tokens`. Only the network is timed.
"""

import functools
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]
Network = Callable[[Ids, Ids], Any]


def padded(rows: list[list[int]]) -> tuple[Ids, Ids]:
    ids = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
    mask = np.zeros_like(ids)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
        mask[index, : len(row)] = 1
    return ids, mask


def onnx_runtime(graph: str, folder: Path, precision: str, threads: int, streams: int) -> Network:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // streams
    session = onnxruntime.InferenceSession(folder / f"{graph}-{precision}.onnx", options, ["CPUExecutionProvider"])
    return lambda ids, mask: session.run(None, {"input_ids": ids, "attention_mask": mask})[0]


def open_vino(graph: str, folder: Path, precision: str, threads: int, streams: int) -> Network:
    import queue

    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": streams, "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.Core().compile_model(folder / f"{graph}-{precision}.xml", "CPU", settings)
    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(streams):
        idle.put(model.create_infer_request())

    def run(ids: Ids, mask: Ids) -> object:
        request = idle.get()
        output = request.infer([ids, mask], share_inputs=True)[0]
        idle.put(request)
        return output

    return run


def c_translate(folder: Path, precision: str, threads: int, streams: int) -> Network:
    import ctranslate2

    encoder = ctranslate2.Encoder(
        str(folder / "ctranslate2"),
        compute_type={"f32": "float32", "int8": "int8"}[precision],
        inter_threads=streams,
        intra_threads=threads // streams,
    )
    view = ctranslate2.StorageView.from_array
    return lambda ids, mask: (
        encoder.forward_batch(view(ids.astype(np.int32)), view(mask.sum(1, dtype=np.int32))).last_hidden_state
    )


def py_torch(folder: Path, precision: str, threads: int, streams: int) -> Network:
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained(folder / "pytorch").eval()
    if precision == "int8":
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})  # type: ignore[no-untyped-call]

    def run(ids: Ids, mask: Ids) -> object:
        torch.set_num_threads(threads // streams)
        with torch.inference_mode():
            return model(input_ids=torch.from_numpy(ids), attention_mask=torch.from_numpy(mask))[0]

    return run


PEERS: dict[str, Callable[[Path, str, int, int], Network]] = {
    "ONNX Runtime, optimized": functools.partial(onnx_runtime, "optimized"),
    "ONNX Runtime, plain": functools.partial(onnx_runtime, "plain"),
    "OpenVINO": functools.partial(open_vino, "openvino"),
    "OpenVINO, SDPA": functools.partial(open_vino, "openvino-sdpa"),
    "CTranslate2": c_translate,
    "PyTorch": py_torch,
}


def serve(peer: str, folder: Path, precision: str, threads: int) -> None:
    @functools.lru_cache(maxsize=1)
    def load(streams: int) -> tuple[Network, ThreadPoolExecutor]:
        network, pool = PEERS[peer](folder, precision, threads, streams), ThreadPoolExecutor(streams)
        list(pool.map(lambda _: network(*padded([[1] * 32])), range(2 * streams)))
        return network, pool

    for request in map(json.loads, sys.stdin):
        network, pool = load(request["streams"])
        rows, size = json.loads(Path(request["rows"]).read_text()), request["batch_size"]
        batches = [rows[first : first + size] for first in range(0, len(rows), size)][:: request["every"]]
        ids, masks = zip(*map(padded, batches), strict=True)
        start = time.perf_counter()
        outputs = list((pool.map if request["streams"] > 1 else map)(network, ids, masks))
        seconds = time.perf_counter() - start
        if request.get("save"):
            real = [np.asarray(output)[mask == 1] for output, mask in zip(outputs, masks, strict=True)]
            np.concatenate(real).tofile(request["save"])
        print(json.dumps({"seconds": seconds, "tokens": int(sum(mask.sum() for mask in masks))}), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
