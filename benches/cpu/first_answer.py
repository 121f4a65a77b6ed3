"""The shortest way to an answer with ONNX Runtime. Usage: first_answer.py FOLDER QUESTION CONTEXT"""

import sys

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

folder, question, context = sys.argv[1:]
encoding = Tokenizer.from_file(f"{folder}/pytorch/tokenizer.json").encode(question, context)
session = onnxruntime.InferenceSession(f"{folder}/optimized-f32.onnx", providers=["CPUExecutionProvider"])
ids = np.array([encoding.ids])
hidden_states = session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids)})[0][0]
first, last = (hidden_states @ np.load(f"{folder}/span.npy").T).argmax(0)
print(context[encoding.offsets[first][0] : encoding.offsets[last][1]])
