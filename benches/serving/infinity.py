"""The peer, infinity-emb: its environment, its settings and its process."""

import json
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download

from servers import LOOPBACK, START_SECONDS, Server
from sides import SENTENCE_MODEL, checkpoint

# This repository has the same model's weights as ONNX, in f32.
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
# Infinity takes OpenVINO if ONNX Runtime has it. That build replaces the usual one, so it gets a folder of its own.
OPENVINO = "onnxruntime-openvino==1.24.1"
ENGINES = {
    "onnx": ["--engine=optimum", "--no-bettertransformer"],
    "onnx-openvino": ["--engine=optimum", "--no-bettertransformer"],
    "torch": ["--engine=torch", "--no-bettertransformer"],
    "bettertransformer": ["--engine=torch", "--bettertransformer"],
    # Its Python threads need a core too, so PyTorch may do better with only one.
    "bettertransformer-1-thread": ["--engine=torch", "--bettertransformer"],
}
PACKAGES = ["infinity_emb", "torch", "onnxruntime", "optimum", "transformers", "sentence-transformers", "uvicorn"]


@dataclass(frozen=True)
class Setting:
    engine: str
    batch_size: int

    def __str__(self) -> str:
        return f"{self.engine}, batch size {self.batch_size}"

    def flags(self) -> list[str]:
        # Its ONNX engine cannot load a local model unless that is the current folder.
        return ["--model-id=.", f"--served-model-name={self}", f"--batch-size={self.batch_size}", *ENGINES[self.engine]]


@dataclass(frozen=True)
class Infinity:
    environment: Path
    work: Path

    def model(self) -> Path:
        return self.work / "infinity/model"

    def prepare(self) -> None:
        """Does all that needs the network. It installs only what the environment lacks."""
        install = [str(self.environment / "bin/pip"), "install", "--quiet"]
        if not self.environment.exists():
            subprocess.run([sys.executable, "-m", "venv", self.environment], check=True)
        if not (self.environment / "bin/infinity_emb").exists():
            subprocess.run([*install, "-r", Path(__file__).with_name("requirements.txt")], check=True)
        if not (self.environment / "openvino").exists():
            subprocess.run([*install, "--no-deps", "--target", self.environment / "openvino", OPENVINO], check=True)
        # The graph that another environment optimized must not be used again.
        shutil.rmtree(self.work / "infinity", ignore_errors=True)
        shutil.copytree(checkpoint(SENTENCE_MODEL), self.model())
        shutil.copy(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), self.model())

    def versions(self) -> dict[str, str]:
        program = f"from importlib.metadata import version; import json; print(json.dumps([*map(version, {PACKAGES})]))"
        printed = subprocess.run([self.environment / "bin/python", "-c", program], check=True, capture_output=True)
        name, version = OPENVINO.split("==")
        return dict(zip(PACKAGES, json.loads(printed.stdout), strict=True)) | {name: version}

    def variable(self, setting: Setting) -> str:
        """What the setting needs in the environment. Settings that agree on it can share a process."""
        needs = {
            "onnx-openvino": f"PYTHONPATH={self.environment / 'openvino'}",
            "bettertransformer-1-thread": "OMP_NUM_THREADS=1",
        }
        return needs.get(setting.engine, "PYTHONPATH=")

    def start(self, settings: Sequence[Setting]) -> Server:
        """One process that serves the model with each setting, under the setting's name."""
        (variable,) = set(map(self.variable, settings))
        with socket.create_server((LOOPBACK, 0)) as free:
            port = free.getsockname()[1]
        command = ["env", f"--chdir={self.model()}", variable, self.environment / "bin/infinity_emb", "v2"]
        command += [f"--host={LOOPBACK}", f"--port={port}"]
        command += ["--url-prefix=/v1", "--log-level=warning", "--device=cpu", "--dtype=float32"]
        # The benchmark warms it up. Its own warm-up has long texts, which would add to its memory.
        command += ["--pooling-method=mean", "--no-model-warmup", "--no-trust-remote-code"]
        command += [flag for setting in settings for flag in setting.flags()]
        variables = {"DO_NOT_TRACK": "1", "INFINITY_ANONYMOUS_USAGE_STATS": "0"}
        variables |= dict.fromkeys(["INFINITY_HOME", "HF_HOME"], str(self.work / "infinity"))
        server = Server(command, self.work / f"infinity/{port}.log", variables, port)
        deadline = time.monotonic() + START_SECONDS
        while server.process.poll() is None and time.monotonic() < deadline:
            try:
                server.fetch("/health")
                return server
            except OSError:
                time.sleep(0.2)
        raise server.failure("did not start")
