"""Trains embedders, a student, an adapter and a weighted classifier on public data, and holds each to its target."""

import argparse
import csv
import gzip
import json
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

from jobs import Json, Outcome, argument_parser, choose_questions, flags, run, verdict
from turns import HEADER, Row, take_turns

BERT = "google-bert/bert-base-uncased"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEACHER = "distilbert/distilbert-base-cased-distilled-squad"
SQUAD_TRAIN, SQUAD_DEV = "squad/train-v1.1-part.json.gz", "squad/dev-v1.1.json.gz"
SST2_TRAIN, SST2_DEV = "sst2/train.tsv.gz", "sst2/dev.tsv"
STSB: Json = {"model": BERT, "epochs": 4, "batch_size": 16, "learning_rate": 2e-5}
WARMUP: Json = {"warmup_ratio": 0.1}
TIMED_PAIRS, TIMED_QUESTIONS, TURNS = 640, 500, 3


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.data, self.work = arguments, arguments.data, arguments.work
        self.work.mkdir(parents=True, exist_ok=True)

    def train(self, task: str, name: str, options: Json, is_timed: bool = False) -> Outcome:
        """A job that was cut short goes on, and one that has ended is not repeated, unless it is timed."""
        shared = WARMUP | {"engine": self.arguments.engine, "overwrite" if is_timed else "resume": True}
        return run([str(self.arguments.binary), "train", task, *flags(shared | options)], self.work / name)

    def reference(self, name: str, options: Json) -> Outcome:
        script = Path(__file__).with_name("sentence_transformers_job.py")
        return run([sys.executable, str(script), *flags(options)], self.work / name)

    def scores(self, model: str | Path, file: Path, **options: object) -> Json:
        command = [str(self.arguments.binary), "evaluate", *flags({"model": model, "input": file} | options)]
        return dict(json.loads(subprocess.check_output(command)))

    def last_scores(self, task: str, name: str, options: Json, file: str) -> Json:
        """The job has no dev file, so the scored file plays no part in choosing its model."""
        return self.scores(self.train(task, name, options).folder / "model", self.data / file)

    def stsb(self) -> bool:
        options = STSB | {"train": self.data / "stsb/stsb-en-train.csv"}
        found = self.last_scores("embed", "stsb", options, "stsb/stsb-en-test.csv")["spearman"]
        return verdict(found >= 83, f"stsb: Spearman {found:.2f} on test")

    def stsb_speed(self) -> bool:
        with (self.data / "stsb/stsb-en-train.csv").open(newline="", encoding="utf-8") as file:
            pairs = random.Random(0).sample(list(csv.reader(file)), TIMED_PAIRS)
        with (part := self.work / "stsb-part.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(pairs)
        options = STSB | {"train": part, "epochs": 1}
        times = take_turns(
            {
                "ours": (TURNS, lambda: TIMED_PAIRS / self.train("embed", "timed", options, is_timed=True).seconds),
                "theirs": (TURNS, lambda: TIMED_PAIRS / self.reference("timed-reference", options).seconds),
            }
        )
        row = Row("STS-B, the whole job", "pairs/s", times["ours"], "sentence-transformers", times["theirs"], 2.5)
        print(HEADER, row.markdown(), sep="\n")
        return row.check()

    def retrieval(self) -> bool:
        options = {
            "model": MINILM,
            "train": self.data / SQUAD_TRAIN,
            "epochs": 1,
            "batch_size": 32,
            "learning_rate": 2e-5,
        }
        untrained = self.scores(MINILM, self.data / SQUAD_DEV)["ndcg@10"]
        found = self.last_scores("embed", "retrieval", options, SQUAD_DEV)["ndcg@10"]
        if not (saved := self.work / "retrieval-reference/metrics.json").exists():
            self.reference(saved.parent.name, options | {"dev": self.data / SQUAD_DEV})
        theirs = json.loads(saved.read_text())
        finding = f"retrieval: nDCG@10 goes from {untrained:.2f} to {found:.2f}; in sentence-transformers from "
        finding += f"{theirs['before_training']['ndcg@10']:.2f} to {theirs['ndcg@10']:.2f}"
        return verdict(abs(found - theirs["ndcg@10"]) <= 1, finding)

    def student(self) -> bool:
        options = {"model": TEACHER, "train": self.data / SQUAD_TRAIN, "num_layers": 3, "spread_layers": True}
        options |= {"epochs": 1, "batch_size": 16, "learning_rate": 1e-4}
        alone = self.last_scores("qa", "student-alone", options, SQUAD_DEV)["f1"]
        taught = self.last_scores("qa", "student", options | {"teacher": TEACHER}, SQUAD_DEV)["f1"]
        return verdict(taught - alone >= 2, f"student: F1 {taught:.2f} with the teacher, and {alone:.2f} without")

    def student_speed(self) -> bool:
        """Needs the model that `student` trains."""
        questions = choose_questions(self.data / SQUAD_DEV, TIMED_QUESTIONS, self.work / "questions.json")

        def speed(model: str | Path) -> float:
            command = [str(self.arguments.binary), "predict", *flags({"model": model, "input": questions})]
            return TIMED_QUESTIONS / run(command, self.work / "answers").seconds

        models: dict[str, str | Path] = {"student": self.work / "student/model", "teacher": TEACHER}
        speeds = take_turns({name: (TURNS, partial(speed, model)) for name, model in models.items()})
        row = Row("Answering with the student", "questions/s", speeds["student"], "its teacher", speeds["teacher"], 1)
        print(HEADER, row.markdown(), sep="\n")
        return row.check()

    def lora(self) -> bool:
        options = {"model": MINILM, "train": self.data / SST2_TRAIN, "epochs": 1, "batch_size": 32}
        sides: dict[str, Json] = {
            "full": {"learning_rate": 5e-5},
            "lora": {"learning_rate": 1e-3, "lora_rank": 8, "lora_targets": "all"},
        }
        accuracy, size = {}, {}
        for name, own in sides.items():
            accuracy[name] = self.last_scores("classify", name, options | own | {"save_steps": 1000}, SST2_DEV)[
                "accuracy"
            ]
            latest = max((self.work / name / "checkpoints").iterdir())
            size[name] = sum(file.stat().st_size for file in latest.rglob("*") if file.is_file()) / 1e6
        gap = self.gap_to_peft(self.work / "lora/model")
        finding = f"lora: accuracy {accuracy['lora']:.2f}, in full {accuracy['full']:.2f}; checkpoints of "
        finding += f"{size['lora']:.1f} and {size['full']:.1f} MB; PEFT's logits are within {gap:.1e}"
        return verdict(
            accuracy["lora"] >= accuracy["full"] - 1.5 and size["lora"] < size["full"] / 10 and gap <= 1e-4, finding
        )

    def gap_to_peft(self, model: Path) -> float:
        import torch
        from peft import AutoPeftModelForSequenceClassification
        from transformers import AutoTokenizer

        adapter, binary, dev = self.work / "adapter", str(self.arguments.binary), self.data / SST2_DEV
        if not adapter.exists():
            run([binary, "export", str(model), "--format=peft"], adapter)
        lines = subprocess.check_output([binary, "predict", *flags({"model": model, "input": dev})]).splitlines()
        texts = [line.split("\t")[0] for line in dev.read_text().splitlines()[1:]]
        inputs = AutoTokenizer.from_pretrained(adapter)(texts, padding=True, return_tensors="pt")
        with torch.no_grad():
            logits = AutoPeftModelForSequenceClassification.from_pretrained(adapter).eval()(**inputs).logits
        return float((logits - torch.tensor([json.loads(line)["logits"] for line in lines])).abs().max())

    def weights(self) -> bool:
        with gzip.open(self.data / SST2_TRAIN, "rt", encoding="utf-8") as file:
            header, *rows = file.read().splitlines()
        common, rare = ([row for row in rows if row.endswith(label)] for label in "10")
        kept = [header, *common, *random.Random(0).sample(rare, len(common) // 19)]
        (thinned := self.work / "sst2-thinned.tsv").write_text("\n".join(kept) + "\n", encoding="utf-8")
        options = {"model": MINILM, "train": thinned, "epochs": 1, "batch_size": 32, "learning_rate": 5e-5}
        plain = self.last_scores("classify", "unweighted", options, SST2_DEV)["macro_f1"]
        balanced = self.last_scores("classify", "weighted", options | {"class_weights": "balanced"}, SST2_DEV)[
            "macro_f1"
        ]
        return verdict(
            balanced - plain >= 5, f"weights: macro F1 {balanced:.2f} with balanced ones, and {plain:.2f} without"
        )


def main() -> int:
    checks = ["stsb", "stsb_speed", "retrieval", "student", "student_speed", "lora", "weights"]
    parser = argument_parser(__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets that docs/development.md describes")
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    arguments = parser.parse_args()
    bench = Bench(arguments)
    passed = [getattr(bench, name)() for name in arguments.only]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
