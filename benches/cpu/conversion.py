"""Keeps each model in the forms that the peers load."""

import json
import subprocess
import sys
from pathlib import Path

from reading import sample_questions, windows
from sides import BASE_MODEL, HERE, ISOLATED, QA_MODEL, SENTENCE_MODEL, Bench, checkpoint, short_name
from workloads import Rows, passage_rows, spread_sentences, tokenizer_of

SQUAD_TRAIN = "squad/train-v1.1-part.json.gz"
# SmoothQuant's alpha. With NNCF's default of 0.95, BERT-base keeps a mean cosine of only 0.992. Its speed is the same.
ALPHAS = {QA_MODEL: 0.95, SENTENCE_MODEL: 0.95, BASE_MODEL: 0.7}


def calibration_rows(bench: Bench, model: str) -> Rows:
    """Texts like those of the model's workload. They are from the training sets, so that none of them is scored."""
    tokenizer = tokenizer_of(model)
    if model == QA_MODEL:
        return [windows(tokenizer, question)[0].ids for question in sample_questions(bench.data / SQUAD_TRAIN, 64)]
    if model == SENTENCE_MODEL:
        return [encoding.ids for encoding in tokenizer.encode_batch(spread_sentences(bench, 300, "train"))]
    return passage_rows(bench.data / SQUAD_TRAIN, model, 128, 32)


def run_script(name: str, *arguments: Path | str) -> None:
    subprocess.run([*ISOLATED, sys.executable, HERE / name, *arguments], check=True, stdout=sys.stderr)


def exported(bench: Bench, model: str) -> Path:
    """The folder with the model in f32."""
    done = bench.kept(short_name(model), "exported")
    if not done.exists():
        run_script("export.py", checkpoint(model), done.parent)
        done.touch()
    return done.parent


def quantized(bench: Bench, model: str) -> Path:
    """The folder with the model in f32 and in int8."""
    folder = exported(bench, model)
    if not (folder / "quantized").exists():
        (folder / "calibration.json").write_text(json.dumps(calibration_rows(bench, model)))
        run_script("quantize.py", folder, folder / "calibration.json", str(ALPHAS[model]))
        (folder / "quantized").touch()
    return folder
