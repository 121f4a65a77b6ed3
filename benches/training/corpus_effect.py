"""Trains BERT-Tiny on a SQuAD 1.1 corpus with and without negatives, and scores how each abstains."""

import json
import random
from pathlib import Path

from jobs import Experiment, Json, argument_parser, choose_questions, read_questions, run
from scores import TINY

QUESTIONS = 2000


def pair_wrongly(source: Path, out: Path) -> Path:
    """Answerable questions, each with the passage of another question that lacks its answers."""
    _, singles = read_questions(source)
    generator = random.Random(0)
    lines = []
    for single in singles:
        (question,) = single["qas"]
        if answers := [answer["text"].lower() for answer in question["answers"]]:
            others = (generator.choice(singles)["context"] for _ in range(100))
            if context := next((text for text in others if not any(a in text.lower() for a in answers)), None):
                lines.append(json.dumps({"question": question["question"], "context": context, "answers": []}))
    out.write_text("\n".join(lines))
    return out


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("train", type=Path, help="a SQuAD 1.1 training file")
    parser.add_argument("dev", type=Path, help="the dev file of SQuAD 2.0")
    arguments = parser.parse_args()

    folder = arguments.work / "corpus-effect"
    dev = choose_questions(arguments.dev, QUESTIONS, folder / "dev.json")
    wrong = pair_wrongly(dev, folder / "wrong.jsonl")
    for negatives in [0, 1]:
        build = ["corpus", "build", "--preset=english", f"--input={arguments.train}", f"--dev={arguments.dev}"]
        corpus = run([str(arguments.binary), *build, f"--negatives={negatives}"], folder / f"{negatives}.json").folder
        # Both may abstain: a window that lacks the answer teaches that even without negatives.
        experiment = Experiment(arguments, folder, TINY | {"train": corpus, "allow_no_answer": True})
        outcome = experiment.diptych(f"negatives-{negatives}")
        scores: Json = {"negatives": negatives, "steps": len(outcome.log())}
        scores |= {"dev": experiment.score(outcome, dev), "wrong_passage": experiment.score(outcome, wrong)}
        print(json.dumps(scores), flush=True)


if __name__ == "__main__":
    main()
