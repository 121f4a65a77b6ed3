"""Makes each peer's int8 graphs from those of export.py. Usage: quantize.py FOLDER CALIBRATION_ROWS ALPHA

ALPHA is SmoothQuant's. A graph that is already in the folder is kept.
"""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nncf
import onnx
import onnxruntime
import openvino
from onnxruntime import quantization

from encoder_peer import INPUTS, Ids, padded
from processor import HAS_VNNI

Feeds = list[dict[str, Ids]]
# Without VNNI, the peers' 16-bit sums saturate unless the weights have only 7 bits.
SEVEN_BITS = not HAS_VNNI


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Feeds) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> dict[str, Ids] | None:
        return next(self.feeds, None)


def require_integer_products(graph: Path) -> None:
    """ONNX Runtime computes in f32 wherever it cannot fuse a quantized pattern, so this reads the graph that it runs."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath, options.log_severity_level = f"{folder}/fused.onnx", 3
        onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        operators = Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)
    products = {name: count for name, count in operators.items() if any(s in name for s in ["MatMul", "Attention"])}
    print(f"{graph.name}: {products}")
    integer = sum(
        count for name, count in products.items() if name.startswith("Q") or "Integer" in name or "Quant" in name
    )
    # Each layer has at least four dense products, and attention's two stay in f32.
    if integer < 0.6 * sum(products.values()):
        sys.exit(f"ONNX Runtime would run too much of {graph} in f32: {products}")


def onnx_dynamic(source: Path, target: Path) -> None:
    quantization.quantize_dynamic(
        source,
        target,
        op_types_to_quantize=["MatMul", "Attention"],
        per_channel=True,
        reduce_range=SEVEN_BITS,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    require_integer_products(target)


def onnx_static(source: Path, feeds: Feeds, target: Path) -> None:
    """Quantizes only the dense layers' operands. Their outputs have outliers, and stay in f32."""
    graph = onnx.load(source).graph
    weights = {initializer.name for initializer in graph.initializer}
    quantization.quantize_static(
        source,
        target,
        Calibration(feeds),
        op_types_to_quantize=["MatMul"],
        nodes_to_quantize=[node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights],
        per_channel=True,
        reduce_range=SEVEN_BITS,
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"], "CalibMovingAverage": True},
    )
    require_integer_products(target)


def openvino_static(source: Path, feeds: Feeds, alpha: float, target: Path) -> None:
    """For a transformer, NNCF applies SmoothQuant, and also quantizes attention's product of queries and keys."""
    graph = nncf.quantize(
        openvino.Core().read_model(source),
        nncf.Dataset(feeds),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(feeds),
        advanced_parameters=nncf.AdvancedQuantizationParameters(
            overflow_fix=nncf.OverflowFix.ENABLE if SEVEN_BITS else nncf.OverflowFix.DISABLE,
            smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=alpha),
        ),
    )
    openvino.save_model(graph, target, compress_to_fp16=False)


def openvino_weights(source: Path, target: Path) -> None:
    """OpenVINO quantizes the activations of such a graph as it runs."""
    graph = nncf.compress_weights(openvino.Core().read_model(source), mode=nncf.CompressWeightsMode.INT8_ASYM)
    openvino.save_model(graph, target, compress_to_fp16=False)


def quantize(folder: Path, rows: list[list[int]], alpha: float) -> None:
    feeds = [dict(zip(INPUTS, padded([row]), strict=True)) for row in rows]
    recipes: dict[str, Callable[[Path], None]] = {
        "openvino-static.xml": partial(openvino_static, folder / "openvino-f32.xml", feeds, alpha),
        "openvino-dynamic.xml": partial(openvino_weights, folder / "openvino-f32.xml"),
        "plain-dynamic.onnx": partial(onnx_dynamic, folder / "plain-f32.onnx"),
        "optimized-dynamic.onnx": partial(onnx_dynamic, folder / "optimized-f32.onnx"),
        "plain-static.onnx": partial(onnx_static, folder / "plain-f32.onnx", feeds),
    }
    for name, make in recipes.items():
        if not (folder / name).exists():
            make(folder / name)


if __name__ == "__main__":
    quantize(Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text()), float(sys.argv[3]))
