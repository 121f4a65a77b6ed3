"""Exports a question-answering checkpoint to ONNX, as it is and after ONNX Runtime's transformer optimizer."""

import sys
from pathlib import Path

import torch
from onnxruntime.transformers.optimizer import optimize_model  # type: ignore[import-untyped]
from transformers import AutoModelForQuestionAnswering


def export(checkpoint: Path, out: Path) -> None:
    model = AutoModelForQuestionAnswering.from_pretrained(checkpoint, attn_implementation="eager").eval()
    ids = torch.ones(2, 16, dtype=torch.int64)
    mask = torch.ones_like(ids)
    mask[1, 8:] = 0
    inputs, outputs = ["input_ids", "attention_mask"], ["start_logits", "end_logits"]
    torch.onnx.export(
        model,
        (ids, mask),
        out / "plain.onnx",
        input_names=inputs,
        output_names=outputs,
        dynamic_axes={name: {0: "batch", 1: "length"} for name in inputs + outputs},
        opset_version=17,
        dynamo=False,
    )
    optimized = optimize_model(
        str(out / "plain.onnx"), num_heads=model.config.num_attention_heads, hidden_size=model.config.hidden_size
    )
    fused = {name: count for name, count in optimized.get_fused_operator_statistics().items() if count}
    print(f"fused by the optimizer: {fused}", file=sys.stderr)
    optimized.save_model_to_file(str(out / "optimized.onnx"))


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]))
