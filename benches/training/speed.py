"""Times fine-tuning all-MiniLM-L6-v2 on SQuAD beside PyTorch, with dropout on, and compares peak memory."""

import statistics
import sys
from pathlib import Path

from jobs import Experiment, Outcome, argument_parser, choose_questions, verdict

OPTIONS = {
    "model": "sentence-transformers/all-MiniLM-L6-v2",
    "batch_size": 10,
    "weight_decay": 0.01,
    # The second epoch repeats the first one's batches, so it compiles nothing. Only it is timed.
    "epochs": 2,
    "shuffle": "false",
    "log_steps": 1,
}


def second_epochs_rate(outcome: Outcome) -> float:
    """Examples a second over the whole batches: the last may be short."""
    log = outcome.log()
    return float(statistics.harmonic_mean(line["examples_per_second"] for line in log[len(log) // 2 : -1]))


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("train", type=Path, help="a SQuAD 1.1 training file")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--turns", type=int, default=3, help="how often each side runs; the median counts")
    arguments = parser.parse_args()

    folder = arguments.work / "speed"
    train = choose_questions(arguments.train, arguments.questions, folder / "train.json")
    experiment = Experiment(arguments, folder, OPTIONS | {"train": train})
    rates: dict[str, list[float]] = {"Diptych": [], "PyTorch": []}
    peaks = dict.fromkeys(rates, 0.0)
    for _ in range(arguments.turns):
        for side, outcome in [("Diptych", experiment.diptych()), ("PyTorch", experiment.pytorch())]:
            rates[side].append(second_epochs_rate(outcome))
            peaks[side] = max(peaks[side], outcome.peak_megabytes)
            print(f"{side}: {rates[side][-1]:.2f} examples/s, peak {outcome.peak_megabytes:.0f} MB", flush=True)

    speed = statistics.median(rates["Diptych"]) / statistics.median(rates["PyTorch"])
    memory = peaks["Diptych"] / peaks["PyTorch"]
    passed = [
        verdict(speed >= 2, f"{speed:.2f} times PyTorch's speed (at least 2)"),
        verdict(memory <= 1, f"{memory:.2f} times its peak memory (at most 1)"),
    ]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
