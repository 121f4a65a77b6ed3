"""Imports a random checkpoint with MacBERT-large's configuration, and takes a training step on it."""

import json
import math
import shutil
import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import BertConfig, BertForQuestionAnswering

from jobs import Experiment, argument_parser, choose_questions, run, verdict

CONFIG = {
    "num_hidden_layers": 24,
    "hidden_size": 1024,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
    "vocab_size": 21128,
    "directionality": "bidi",
    "pooler_fc_size": 768,
    "pooler_num_attention_heads": 12,
    "pooler_num_fc_layers": 3,
    "pooler_size_per_head": 128,
    "pooler_type": "first_token_transform",
}
OPTIONS = {"max_steps": 1, "batch_size": 1, "warmup_ratio": 0, "log_steps": 1}


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("train", type=Path, help="the training file of CMRC 2018")
    arguments = parser.parse_args()

    folder = arguments.work / "large"
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(0)
    BertForQuestionAnswering(BertConfig.from_dict(CONFIG)).save_pretrained(folder / "random")
    shutil.copyfile(hf_hub_download("google-bert/bert-base-chinese", "vocab.txt"), folder / "random/vocab.txt")
    imported = run([str(arguments.binary), "import", str(folder / "random")], folder / "imported").folder

    train = choose_questions(arguments.train, 1, folder / "train.json", shortest=True)
    outcome = Experiment(arguments, folder, OPTIONS | {"model": imported, "train": train}).diptych()
    (line,) = outcome.log()
    print(f"{json.dumps(line)}\npeak memory {outcome.peak_megabytes:.0f} MB")
    before, after = (load_file(model / "encoder/weights.safetensors") for model in [imported, outcome.folder / "model"])
    matrices = [name for name, weight in before.items() if weight.ndim == 2]
    moved = sum(not torch.equal(before[name], after[name]) for name in matrices)
    passed = math.isfinite(line["loss"]) and moved == len(matrices)
    return int(not verdict(passed, f"a finite loss, and {moved} of {len(matrices)} matrices moved"))


if __name__ == "__main__":
    sys.exit(main())
