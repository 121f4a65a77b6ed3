"""Prints, as JSON, command lines and job files that between them use every option that a release accepts.

The options come from the binary's help, and from the tables below for those that the help leaves out. Each entry is
tried on the binary, and an option that it never accepts is an error.
"""

import argparse
import json
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from sandbox import Sandbox

# A command line that fails on this last argument has had all of its others parsed.
UNKNOWN_FLAG = "--no-such-flag"
# A job that fails for want of this model has had all of its settings checked.
MISSING_MODEL = "./no-such-model"

HIDDEN_ARGUMENTS = {
    "encode": ["--max-seq-length 2", "--truncator round_robin"],
    "preprocess": ["--max-seq-length 2", "--truncator round_robin", "--task match", "--negative-column name"],
    "rank": ["--pairs"],
    "corpus build": ["--preset zh", "--preset en", "--negatives -1"],
    "answer": ["--question -name --context -name", "--model a --model b", "--null-score-diff-threshold -1.5"],
}
HIDDEN_TRAINING_OPTIONS = {
    "data-dir": ["."],
    "per-device-train-batch-size": ["2"],
    **{name: ["", "true"] for name in ["do-fgm", "do-pgd", "do-train", "do-eval", "do-test", "no-cuda"]},
}
SECTION_OPTIONS = {"ratio": ["0.5"], "auxiliary": ["true", "false"], "reference": ["true", "false"]}
TRAINING_ALIASES = {
    "model": ["model-name-or-path"],
    "train": ["train-file"],
    "dev": ["predict-file", "validation-file"],
    "test": ["test-file"],
    "out": ["output-dir"],
    "overwrite": ["overwrite-output-dir"],
    "epochs": ["num-train-epochs"],
    "per-device-train-batch-size": ["per-gpu-train-batch-size"],
    "recompute": ["gradient-checkpointing"],
    "accumulation-steps": ["gradient-accumulation-steps"],
    "example-cache": ["feature-dir"],
    "centralize-gradients": ["gc"],
    "log-steps": ["logging-steps"],
    "log-ratio": ["logging-ratio"],
    "keep-checkpoints": ["save-total-limit"],
    "allow-no-answer": ["version-2-with-negative"],
    "do-eval": ["evaluate-during-training"],
    "do-test": ["do-predict"],
}
# An option that is refused without these others.
COMPANIONS = {
    "lookahead-share": {"lookahead-steps": "2"},
    "adversarial-radius": {"adversarial": "pgd"},
    "pgd-step": {"adversarial": "pgd"},
    "pgd-rounds": {"adversarial": "pgd"},
    "crf-rate-factor": {"crf": "true"},
    "plugin": {"engine": "pjrt"},
}
VALUES_BY_PLACEHOLDER = {"N": ["2"], "TOKENS": ["2"], "SECONDS": ["30"], "X": ["0.5"], "BOOL": ["", "true", "false"]}
VALUES_BY_OPTION = {
    "encoding": ["utf-8"],
    "compile-only": ["h100"],
    "labels": ["a,b"],
    "label-map": ["artifacts/multitask-job-v1/data/label_map.json"],
    "max-steps": ["2", "-1"],
    "max-seq-length": ["128"],
    "null-score-diff-threshold": ["-0.5"],
    "model": [MISSING_MODEL],
}
OPTION = re.compile(r"^ +(?:(-\w), )?--([\w-]+)(?:(?:\[=| )<([^>]+)>\]?(\.\.\.)?)?(.*)$", re.MULTILINE)
POSITIONAL = re.compile(r"^  [<\[][A-Z]+[>\]](\.\.\.)?(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Setting:
    """One spelling of an option, with one value. The value of a switch that stands alone is empty."""

    option: str
    spelling: str
    value: str

    def flag(self) -> str:
        separator = "=" if self.value in ("true", "false") else " "
        return f"--{self.spelling}{separator}{self.value}".strip()

    def key(self) -> str:
        is_bare = re.fullmatch(r"true|false|-?\d+(\.\d+)?|[\[\"].*", self.value)
        return f"{self.spelling} = {self.value if is_bare else json.dumps(self.value)}"


Writer = Callable[[list[Setting]], str]


def possible_values(description: str) -> list[str]:
    listed = re.search(r"\[possible values: ([^\]]*)\]", description)
    return listed[1].split(", ") if listed else []


def options(help_text: str) -> dict[str, list[str]]:
    """Each long option in a command's help, with values to try."""
    found = {}
    for short, name, placeholder, repeats, description in OPTION.findall(help_text):
        if name in ("help", "version"):
            continue
        if short:
            raise SystemExit(f"the short option {short} is not supported")
        values = VALUES_BY_PLACEHOLDER.get(placeholder) or possible_values(description) or ["name" * bool(placeholder)]
        found[name] = ["a b"] if repeats else VALUES_BY_OPTION.get(name, values)
    return found


def commands(sandbox: Sandbox, command: str = "") -> Iterator[tuple[str, str]]:
    """Each command that has no subcommands, with its help."""
    help_text = sandbox.run(f"{command} -h").stdout
    listing = re.search(r"^Commands:\n((?:  .*\n)+)", help_text, re.MULTILINE)
    for name in re.findall(r"^  (\S+)", listing[1], re.MULTILINE) if listing else []:
        if name != "help":
            yield from commands(sandbox, f"{command} {name}".strip())
    if not listing:
        yield command, help_text


def parsed_lines(sandbox: Sandbox, command: str, help_text: str) -> Iterator[str]:
    """Command lines that have each positional argument and each value of each option, one value at a time."""
    columns = [possible_values(text) or ["a b" if repeats else "a"] for repeats, text in POSITIONAL.findall(help_text)]
    for name, values in options(help_text).items():
        if name != "quiet":
            columns.append([Setting(name, name, value).flag() for value in values])
    rows = [" ".join(filter(None, row)) for row in zip_longest(*columns)]
    for row in rows + HIDDEN_ARGUMENTS.get(command, []):
        # `--quiet` makes the parser check the value before it.
        line = f"{command} {row} --quiet"
        if f"unexpected argument '{UNKNOWN_FLAG}'" not in (refusal := sandbox.run(f"{line} {UNKNOWN_FLAG}").stderr):
            raise SystemExit(f"diptych {line}\n{refusal}")
        yield line


def training_settings(values_by_option: dict[str, list[str]]) -> Iterator[Setting]:
    """Every spelling of each option, and every value, in as few settings as there can be."""
    for option, values in values_by_option.items():
        names = [option, *TRAINING_ALIASES.get(option, [])]
        spellings = list(dict.fromkeys(spelling for name in names for spelling in (name, name.replace("-", "_"))))
        for index in range(max(len(spellings), len(values))):
            yield Setting(option, spellings[index % len(spellings)], values[index % len(values)])


def plain(**values: str) -> dict[str, Setting]:
    return {name: Setting(name, name, value) for name, value in values.items()}


class Packer:
    """Packs settings into as few jobs as the binary accepts, and remembers which it has accepted."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.accepted: set[Setting] = set()

    def is_accepted(self, job: str) -> bool:
        (self.sandbox.folder / "job.toml").write_text(job)
        run = self.sandbox.run(job if job.startswith("train ") else "train --config job.toml")
        return run.returncode == 1 and MISSING_MODEL.removeprefix("./") in run.stderr

    def pack(self, settings: list[Setting], base: dict[str, Setting], write: Writer) -> list[str]:
        def extend(job: dict[str, Setting], more: list[Setting]) -> dict[str, Setting]:
            """The job with as many of `more` as it accepts, which are found by bisection."""
            # A companion keeps its value, so a setting that would change it waits for another job.
            extended = {setting.option: setting for setting in more} | job
            for setting in more:
                extended = plain(**COMPANIONS.get(setting.option, {})) | extended
            if self.is_accepted(write(list((base | extended).values()))):
                return extended
            half = len(more) // 2
            return extend(extend(job, more[:half]), more[half:]) if half else job

        applicable = {setting.option for setting in first_of_each(settings) if extend({}, [setting])}
        pending, jobs = [setting for setting in settings if setting.option in applicable], []
        while pending and (job := extend({}, first_of_each(pending))):
            jobs.append(write(list((base | job).values())))
            self.accepted.update(job.values())
            pending = [setting for setting in pending if setting not in job.values()]
        return jobs


def first_of_each(settings: list[Setting]) -> list[Setting]:
    """The first setting of each option."""
    first: dict[str, Setting] = {}
    for setting in settings:
        first.setdefault(setting.option, setting)
    return list(first.values())


def as_flags(task: str) -> Writer:
    return lambda settings: " ".join(["train", task, *(setting.flag() for setting in settings)])


def as_keys(before: str, after: str = "") -> Writer:
    return lambda settings: "\n".join([before, *(setting.key() for setting in settings), after]).strip() + "\n"


def training_jobs(sandbox: Sandbox, help_text: str) -> dict[str, list[str]]:
    values = options(help_text) | HIDDEN_TRAINING_OPTIONS
    for name in ("config", "offline", "quiet"):
        del values[name]
    # These are for inference only.
    values["engine"].remove("native")
    values["precision"] = [name for name in values["precision"] if name not in ("int8", "auto")]
    flags = list(training_settings(values))
    in_files = {name: [value for value in choices if value] for name, choices in values.items()}
    in_files["labels"] = ['["a", "b"]', "a,b"]
    keys, section_keys = list(training_settings(in_files)), list(training_settings(in_files | SECTION_OPTIONS))
    # A job file may put any number or switch in quotes, and leave a name that is a number bare.
    quoted = [Setting(key.option, key.spelling, f'"{key.value}"') for key in keys if key.key().endswith(key.value)]
    quoted = [key for key in quoted if "[" not in key.value and "-" not in key.spelling]
    quoted += [Setting(name, name.replace("-", "_"), "1") for name in ("text-column", "positive-label")]

    packer, paths = Packer(sandbox), plain(model=MISSING_MODEL, out="run")
    files = plain(train="train.json", dev="dev.json", test="test.json")
    first = '[tasks.first]\ntask = "qa"\ntrain = "train.json"\ndev = "dev.json"\ntest = "test.json"'
    lines, job_files = [], packer.pack(keys, paths, as_keys("", first))
    for task in possible_values(POSITIONAL.findall(help_text)[0][1]):
        lines += packer.pack(flags, paths | files, as_flags(task))
        job_files += packer.pack(keys, paths | files, as_keys(f'task = "{task}"'))
        untried = [key for key in quoted if key not in packer.accepted]
        job_files += packer.pack(untried, paths | files, as_keys(f'task = "{task}"'))
        section = f'model = "{MISSING_MODEL}"\nout = "run"\n{first}\n[tasks.second]\ntask = "{task}"'
        job_files += packer.pack(section_keys, files, as_keys(section))
    if refused := [setting.flag() for setting in {*flags, *section_keys, *quoted} - packer.accepted]:
        raise SystemExit(f"no job accepts {shlex.join(sorted(refused))}")
    return {"training": lines, "job_files": job_files}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the release's `diptych`")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sandbox = Sandbox(arguments.binary, Path(folder))
        helps = dict(commands(sandbox))
        parsed = [line for command, text in helps.items() for line in parsed_lines(sandbox, command, text)]
        print(json.dumps({"parsed": parsed, **training_jobs(sandbox, helps["train"])}, indent=2))


if __name__ == "__main__":
    main()
