"""The shortest way to an answer with ONNX Runtime. Usage: first_answer.py FOLDER QUESTION CONTEXT MODE

MODE is `default`, `tuned`, or `prepare`, which saves the graph that `tuned` loads.
"""

import sys

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

folder, question, context, mode = sys.argv[1:]
encoding = Tokenizer.from_file(f"{folder}/pytorch/tokenizer.json").encode(question, context)
options = onnxruntime.SessionOptions()
if mode == "prepare":
    options.optimized_model_filepath = f"{folder}/start.onnx"
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "start.data")
elif mode == "tuned":
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
graph = "start.onnx" if mode == "tuned" else "optimized-f32.onnx"
session = onnxruntime.InferenceSession(f"{folder}/{graph}", options, providers=["CPUExecutionProvider"])
ids = np.array([encoding.ids])
hidden_states = session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})[0][0]
first, last = (hidden_states @ np.load(f"{folder}/span.npy").T).argmax(0)
print(context[encoding.offsets[first][0] : encoding.offsets[last][1]])
