"""Converts a checkpoint's encoder for each peer, in f32. Usage: export.py CHECKPOINT OUT"""

import sys
from pathlib import Path

import ctranslate2
import openvino
import torch
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AutoModel, AutoTokenizer, PreTrainedModel

from encoder_peer import INPUTS, padded


class HiddenStates(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        hidden_states: torch.Tensor = self.model(input_ids=input_ids, attention_mask=attention_mask)[0]
        return hidden_states


def export_sdpa(model: PreTrainedModel, out: Path) -> None:
    """Gives OpenVINO attention as one operation, with which it can be faster on long rows."""
    model.set_attn_implementation("sdpa")
    # These rows are longer than the window, so that its mask is part of the graph.
    example = tuple(map(torch.from_numpy, padded([[1] * 200, [1] * 100])))
    shape = dict.fromkeys([0, 1], torch.export.Dim.DYNAMIC)
    program = torch.export.export(HiddenStates(model).eval(), example, dynamic_shapes=[shape, shape])
    openvino.save_model(openvino.convert_model(program), out / "openvino-sdpa-f32.xml", compress_to_fp16=False)


def export(checkpoint: Path, out: Path) -> None:
    model = AutoModel.from_pretrained(checkpoint, attn_implementation="eager", dtype=torch.float32).eval()
    plain, optimized = out / "plain-f32.onnx", out / "optimized-f32.onnx"
    torch.onnx.export(
        HiddenStates(model).eval(),
        tuple(map(torch.from_numpy, padded([[1] * 16, [1] * 8]))),
        plain,
        input_names=INPUTS,
        output_names=["hidden_states"],
        dynamic_axes={name: {0: "batch", 1: "length"} for name in [*INPUTS, "hidden_states"]},
        opset_version=17,
        dynamo=False,
    )
    fused = optimize_model(str(plain), num_heads=model.config.num_attention_heads, hidden_size=model.config.hidden_size)
    print("fused:", {name: count for name, count in fused.get_fused_operator_statistics().items() if count})
    fused.save_model_to_file(str(optimized))

    graph = openvino.convert_model(plain)
    openvino.save_model(graph, out / "openvino-f32.xml", compress_to_fp16=False)

    model.save_pretrained(out / "pytorch")
    AutoTokenizer.from_pretrained(checkpoint).save_pretrained(out / "pytorch")
    if model.config.model_type in ("bert", "distilbert"):
        ctranslate2.converters.TransformersConverter(str(out / "pytorch")).convert(str(out / "ctranslate2"), force=True)
    if model.config.model_type == "modernbert":
        export_sdpa(model, out)


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]))
