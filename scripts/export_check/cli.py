"""Diptych's results, from its binary."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
# A text, or a pair.
Record = tuple[str, ...]

INPUTS = ["input_word_ids", "input_mask", "input_type_ids"]


@dataclass(frozen=True)
class Workspace:
    binary: Path
    dir: Path

    def run(self, *arguments: object) -> list[Any]:
        """The JSON lines that a command prints."""
        command = [str(word) for word in [self.binary, *arguments]]
        done = subprocess.run(command, capture_output=True, check=False, encoding="utf-8")
        if done.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
        return [json.loads(line) for line in done.stdout.split("\n") if line]

    def scratch(self) -> Path:
        """A new, empty folder."""
        self.dir.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.dir))

    def model(self, name: str) -> "Model":
        return Model(self, self.dir / name)

    def models(self, group: str) -> list["Model"]:
        return [Model(self, folder) for folder in sorted((self.dir / group).iterdir())]

    def imported(self, handle: object, *flags: object, name: str | None = None) -> "Model":
        model = self.model(name) if name else Model(self, self.scratch())
        self.run("import", handle, *flags, "--out", model.dir)
        return model


@dataclass(frozen=True)
class Model:
    workspace: Workspace
    dir: Path

    def __str__(self) -> str:
        return self.dir.name

    def tokenizer_kind(self) -> str:
        kind: str = json.loads((self.dir / "preprocessor/tokenizer.json").read_bytes())["model"]["type"]
        return kind

    def manifest(self, part: str) -> dict[str, Any]:
        manifest: dict[str, Any] = json.loads((self.dir / part / "manifest.json").read_bytes())
        return manifest

    def heads(self) -> dict[str, str]:
        """Each head's kind, by its name."""
        return {head.name: self.manifest(f"heads/{head.name}")["kind"] for head in sorted(self.dir.glob("heads/*"))}

    def export(self, target: str, *flags: object) -> Path:
        out = self.workspace.scratch()
        self.workspace.run("export", self.dir, "--format", target, "--out", out, *flags)
        return out

    def lines(self, command: str, records: Sequence[Record], *flags: object) -> list[Any]:
        file = self.workspace.scratch() / "input.jsonl"
        file.write_text("".join(json.dumps(dict(zip(["text", "text_b"], r, strict=False))) + "\n" for r in records))
        return self.workspace.run(command, "--model", self.dir, "--input", file, *flags)

    def preprocess(self, records: Sequence[Record], length: int) -> Arrays:
        lines = self.lines("preprocess", records, "--seq-length", length)
        return {name: np.array([line[name] for line in lines], np.int32) for name in INPUTS}

    def encode(self, records: Sequence[Record], length: int) -> Arrays:
        """Every output that the encoder has, padded with zeros. `encoder_outputs` is [records, layers, ...]."""
        names = ["default", "sequence_output", "encoder_outputs"]
        names += ["pooled_output"] if self.manifest("encoder")["config"]["has_pooler"] else []
        out = self.workspace.scratch() / "outputs.npz"
        self.lines("encode", records, "--seq-length", length, "--out", out, *(f"--output={name}" for name in names))
        with np.load(out) as arrays:
            return {name: arrays[name] for name in names}

    def predict(self, head: str, records: Sequence[Record]) -> list[Any]:
        out = self.workspace.scratch()
        self.lines("predict", records, "--head", head, "--out", out)
        return [json.loads(line) for line in (out / "predictions.jsonl").read_bytes().splitlines()]
