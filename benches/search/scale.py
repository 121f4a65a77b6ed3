"""Times indexing, updating and searching at 100,000 and 1,000,000 generated passages, beside plain tantivy."""

import argparse
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "training"))

from jobs import Json, read_questions, verdict

PASSAGES_IN_A_FILE = 50
SENTENCES_IN_A_PASSAGE = 5
ADDED_FILES = 32
TIMED_QUESTIONS = 100
RECALL_QUESTIONS = 300
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
# An index trusts a file's times only once they are two seconds old.
SETTLING_SECONDS = 2.1


@dataclass(frozen=True)
class Finished:
    reply: Json
    seconds: float
    peak_megabytes: float


def run(*command: object) -> Finished:
    """Runs a command that prints a line of JSON."""
    start = time.perf_counter()
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        raise SystemExit(f"{command} failed")
    return Finished(json.loads(printed), seconds, usage.ru_maxrss / 1024)


def write_file(path: Path, sentences: list[str]) -> None:
    """Passages of real sentences, each with a made-up word, so that the vocabulary grows with the collection."""
    generator = random.Random(path.name)
    passages = (
        " ".join([*generator.choices(sentences, k=SENTENCES_IN_A_PASSAGE), f"See w{generator.getrandbits(24):x}."])
        for _ in range(PASSAGES_IN_A_FILE)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(passages) + "\n", encoding="utf-8")


@dataclass(frozen=True)
class Bench:
    arguments: argparse.Namespace
    sentences: list[str]

    def documents(self, size: int) -> Path:
        folder = self.arguments.work / f"documents-{size}"
        shutil.rmtree(folder, ignore_errors=True)
        for number in range(size // PASSAGES_IN_A_FILE):
            write_file(folder / str(number // 100) / f"{number}.txt", self.sentences)
        os.sync()
        time.sleep(SETTLING_SECONDS)
        return Path(folder)

    def measure(self, documents: Path, has_vectors: bool) -> Json:
        """Builds an index, searches it, and then adds files to it one at a time."""
        work, binaries = self.arguments.work, self.arguments.binaries
        index, side = work / "index", binaries / "search-side"
        build = [side, "build", documents, index]
        if not has_vectors:
            build = [binaries / "diptych", "index", "--quiet", documents, "--out", index]
        builds = []
        for _ in range(1 if has_vectors else self.arguments.turns):
            shutil.rmtree(index, ignore_errors=True)
            builds.append(run(*build))
        seconds = statistics.median(built.seconds for built in builds)
        figures: Json = {
            "passages": builds[0].reply["passages"],
            "build seconds": seconds,
            "peak MB": max(built.peak_megabytes for built in builds),
            "disk MB": sum(file.stat().st_size for file in index.rglob("*")) / 2**20,
        }
        asked = run(side, "ask", index, work / "timed.txt").reply
        shares = [search / read for search, read in zip(asked["searching"], asked["reading"], strict=True)]
        figures |= {
            "open ms": 1000 * asked["opening"],
            "search ms": 1000 * statistics.median(asked["searching"]),
            "reader ms": 1000 * statistics.median(asked["reading"]),
            "search / reader, median": statistics.median(shares),
            "search / reader, worst": max(shares),
        }
        if has_vectors:
            figures |= self.recall(index)
        additions = []
        for number in range(ADDED_FILES):
            write_file(documents / "added" / f"added-{number}.txt", self.sentences)
            additions.append(run(*build))
            assert (additions[-1].reply["added"], additions[-1].reply["changed"]) == (1, 0)
        for folder in [documents / "added", index]:
            shutil.rmtree(folder)
        adding = [added.seconds for added in additions]
        return figures | {
            "add ms": 1000 * statistics.mean(adding),
            "add / build, mean": statistics.mean(adding) / seconds,
            "add / build, worst": max(adding) / seconds,
        }

    def recall(self, index: Path, *flags: str) -> Json:
        found = run(
            self.arguments.binaries / "search-side", "recall", index, self.arguments.work / "recall.txt", *flags
        )
        return {
            "recall at 10": found.reply["recall"],
            "approximate ms": 1000 * found.reply["approximate"],
            "exact ms": 1000 * found.reply["exact"],
        }

    def real_vectors(self, texts: list[str]) -> Json:
        """The recall on real embeddings, of enough short texts to get a graph."""
        records, index = self.arguments.work / "texts.jsonl", self.arguments.work / "index"
        records.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        shutil.rmtree(index, ignore_errors=True)
        command = [self.arguments.binaries / "diptych", "index", "--quiet", records, "--out", index]
        built = run(*command, "--embedder", EMBEDDER, "--precision", "int8")
        assert any(index.rglob("*.usearch"))
        return {"passages": built.reply["passages"], **self.recall(index, "--real")}

    def peer(self, documents: Path) -> Json:
        script, index = Path(__file__).with_name("tantivy_peer.py"), self.arguments.work / "peer"
        shutil.rmtree(index, ignore_errors=True)
        reply = run(sys.executable, script, documents, index, self.arguments.work / "timed.txt").reply
        shutil.rmtree(index)
        return reply


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--binaries", type=Path, default=Path("target/release"), help="has diptych and search-side")
    parser.add_argument("--work", type=Path, required=True, help="a folder with 5 GB of room")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--turns", type=int, default=3, help="of each lexical build")
    parts = ["lexical", "vectors", "peer", "real"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()

    names = ["train-v1.1-part.json.gz", "dev-v1.1.json.gz"]
    train, dev = (read_questions(arguments.data / "squad" / name)[1] for name in names)
    contexts = sorted({" ".join(single["context"].split()) for single in train + dev})
    sentences = [sentence for context in contexts for sentence in re.split(r"(?<=[.!?]) (?=[A-Z])", context)]
    questions = [single["qas"][0]["question"].strip() for single in random.Random(0).sample(dev, RECALL_QUESTIONS)]
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name, count in [("timed.txt", TIMED_QUESTIONS), ("recall.txt", RECALL_QUESTIONS)]:
        (arguments.work / name).write_text("\n".join(questions[:count]), encoding="utf-8")
    # Five of these fit one passage.
    bench = Bench(arguments, [sentence for sentence in sentences if 5 <= len(sentence.split()) <= 35])

    results: dict[str, list[Json]] = {part: [] for part in parts}

    def note(part: str, figures: Json) -> None:
        results[part].append(figures)
        print(f"{part}: " + "; ".join(f"{name} {value:,.7g}" for name, value in figures.items()), flush=True)

    for size in arguments.sizes:
        documents = bench.documents(size)
        for part in [part for part in ["lexical", "peer", "vectors"] if part in arguments.only]:
            note(part, bench.peer(documents) if part == "peer" else bench.measure(documents, part == "vectors"))
        shutil.rmtree(documents)
    if "real" in arguments.only:
        note("real", bench.real_vectors(sentences + [single["qas"][0]["question"] for single in train]))

    lexical, both = results["lexical"], results["lexical"] + results["vectors"]
    rates = [figures["build seconds"] / figures["passages"] for figures in lexical]
    checks = [
        ("the time to index a passage, against the smallest size", [rate / rates[0] for rate in rates], 1.25),
        ("MB of lexical indexing", [figures["peak MB"] for figures in lexical], 1000),
        ("search / reader", [figures["search / reader, worst"] for figures in both], 0.1),
        ("missed of the top ten", [1 - it["recall at 10"] for it in results["vectors"] + results["real"]], 0.05),
        ("add / build", [figures["add / build, mean"] for figures in both], 0.01),
    ]
    passed = [
        verdict(max(got) <= most, f"{name}: {max(got):.4g} (at most {most})") for name, got, most in checks if got
    ]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
