"""Compares Diptych's answers with PyTorch's, on questions spread evenly over a SQuAD file.

The reference shares nothing with Diptych: transformers tokenizes and runs the model, and spans are chosen as in
Hugging Face's example, from the 20 best starts and ends of each window. Needs torch and transformers.

    python scripts/compare_qa.py --model deepset/roberta-base-squad2 --data dev-v2.0.json --allow-no-answer
"""

import argparse
import gzip
import json
import math
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer, PreTrainedTokenizerBase

MAX_SEQ_LENGTH = 384
STEP = 128
MAX_ANSWER_LENGTH = 30
TOP_K = 20
REQUIRED_AGREEMENT = 0.98


@dataclass
class Answer:
    text: str
    null_odds: float


def sample_questions(path: Path, count: int) -> list[dict[str, Any]]:
    content = path.read_bytes()
    document = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
    questions = [
        {"id": qa["id"], "question": qa["question"], "context": paragraph["context"], "answers": qa["answers"]}
        for article in document["data"]
        for paragraph in article["paragraphs"]
        for qa in paragraph["qas"]
    ]
    count = min(count, len(questions))
    return [questions[index * len(questions) // count] for index in range(count)]


@torch.inference_mode()
def reference_answer(
    tokenizer: PreTrainedTokenizerBase, model: torch.nn.Module, question: str, context: str, allow_no_answer: bool
) -> Answer:
    pair = tokenizer(question, context, return_offsets_mapping=True, verbose=False)
    passage = [position for position, segment in enumerate(pair.sequence_ids()) if segment == 1]
    before, after = list(range(passage[0])), list(range(passage[-1] + 1, len(pair["input_ids"])))
    room = MAX_SEQ_LENGTH - len(before) - len(after)
    best_score, best_text, null_score = -math.inf, "", math.inf
    for first in range(0, max(len(passage) - room, 0) + STEP, STEP):
        window = passage[first : first + room]
        row = before + window + after
        names = [name for name in ("input_ids", "token_type_ids") if name in pair]
        output = model(**{name: torch.tensor([[pair[name][position] for position in row]]) for name in names})
        starts, ends = output.start_logits[0], output.end_logits[0]
        null_score = min(null_score, float(starts[0] + ends[0]))
        inside = range(len(before), len(before) + len(window))
        for start in starts.argsort(descending=True)[:TOP_K].tolist():
            for end in ends.argsort(descending=True)[:TOP_K].tolist():
                if start in inside and end in inside and 0 <= end - start < MAX_ANSWER_LENGTH:
                    score = float(starts[start] + ends[end])
                    if score > best_score:
                        offsets = pair["offset_mapping"]
                        best_score, best_text = score, context[offsets[row[start]][0] : offsets[row[end]][1]]
    null_odds = null_score - best_score
    return Answer("" if allow_no_answer and null_odds > 0 else best_text, null_odds)


def diptych_answers(arguments: argparse.Namespace, questions: list[dict[str, Any]]) -> dict[str, Answer]:
    with tempfile.TemporaryDirectory() as folder:
        sample, out = Path(folder, "sample.json"), Path(folder, "out")
        sample.write_text(json.dumps(questions), encoding="utf-8")
        command = [arguments.diptych, "predict", "--model", arguments.model, "--input", sample, "--out", out]
        subprocess.run(command + ["--allow-no-answer"] * arguments.allow_no_answer, check=True)
        texts, odds = (json.loads((out / name).read_bytes()) for name in ("predictions.json", "null_odds.json"))
    return {question_id: Answer(text, odds[question_id]) for question_id, text in texts.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True, help="a SQuAD file, plain or gzipped")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--allow-no-answer", action="store_true")
    parser.add_argument("--diptych", default="target/release/diptych", help="the binary to check")
    arguments = parser.parse_args()

    questions = sample_questions(arguments.data, arguments.count)
    ours = diptych_answers(arguments, questions)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForQuestionAnswering.from_pretrained(arguments.model).eval()
    odds_gaps = []
    for record in questions:
        theirs = reference_answer(tokenizer, model, record["question"], record["context"], arguments.allow_no_answer)
        answer = ours[record["id"]]
        if answer.text == theirs.text:
            odds_gaps.append(abs(answer.null_odds - theirs.null_odds))
        else:
            print(f"{record['id']}: Diptych {answer}, PyTorch {theirs}")
    print(f"{len(odds_gaps)} of {len(questions)} answers are the same")
    print(f"{sum(gap < 1e-3 for gap in odds_gaps)} of those have null odds within 0.001")
    return 0 if len(odds_gaps) >= REQUIRED_AGREEMENT * len(questions) else 1


if __name__ == "__main__":
    sys.exit(main())
