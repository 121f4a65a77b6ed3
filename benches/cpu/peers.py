"""The settings in which the peers run, and the search for each one's fastest way to take a workload."""

import json
import sys
from dataclasses import asdict, dataclass

import numpy as np

from conversion import exported, quantized
from sides import HERE, ISOLATED, ROOT, Bench, Side
from workloads import Floats, Rows, Work

CANDLE = "candle"


@dataclass(frozen=True)
class Setting:
    """A peer at one precision."""

    peer: str
    quantization: str = "none"
    floats: str = "f32"
    """The type of whatever is not quantized."""

    @property
    def precision(self) -> str:
        return self.floats if self.quantization == "none" else "int8"

    @property
    def name(self) -> str:
        if self.quantization == "none":
            return self.peer if self.floats == "f32" else f"{self.peer}, {self.floats}"
        return f"{self.peer}, {self.quantization} int8" + ("" if self.floats == "f32" else f" with {self.floats}")


# On x86-64, ONNX Runtime and CTranslate2 have no bf16, and PyTorch's quantized layers take only f32.
REDUCED_SETTINGS = [
    Setting("OpenVINO", floats="bf16"),
    Setting("PyTorch", floats="bf16"),
    Setting("OpenVINO", "static"),
    Setting("OpenVINO", "static", "bf16"),
    Setting("OpenVINO", "dynamic"),
    Setting("OpenVINO", "dynamic", "bf16"),
    Setting("ONNX Runtime, optimized", "dynamic"),
    Setting("ONNX Runtime, plain", "dynamic"),
    Setting("ONNX Runtime, plain", "static"),
    Setting("CTranslate2", "dynamic"),
    Setting("PyTorch", "dynamic"),
]


def settings_for(work: Work, precisions: list[str]) -> list[Setting]:
    everything = [*map(Setting, work.peers), *REDUCED_SETTINGS]
    return [setting for setting in everything if setting.peer in work.peers and setting.precision in precisions]


@dataclass(frozen=True)
class Batching:
    """The fields of a request to a peer that decide its speed."""

    streams: int
    batch_size: int
    fixed_shape: bool = False

    def __str__(self) -> str:
        return f"{self.streams} × {self.batch_size}" + (", fixed shape" if self.fixed_shape else "")


class Peer(Side):
    """A peer's process, with the rows that it runs."""

    def __init__(self, bench: Bench, model: str, setting: Setting, rows: Rows) -> None:
        folder = (quantized if setting.precision == "int8" else exported)(bench, model)
        command: list[object] = [sys.executable, HERE / "encoder_peer.py", setting.peer, folder]
        command += [setting.quantization, setting.floats, bench.threads]
        if setting.peer == CANDLE:
            command = [ROOT / "target/peers/candle/release/candle-side", folder / "pytorch"]
        super().__init__([*ISOLATED, *command], bench.threads)
        self.order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        self.ends = np.cumsum([len(rows[index]) for index in self.order])
        self.rows = bench.save(f"rows for {setting.name}.json", [rows[index] for index in self.order])
        self.saved = bench.work / "output"

    def time(self, batching: Batching) -> float:
        return self.seconds(rows=self.rows, every=1, **asdict(batching))

    def encode(self, batching: Batching) -> tuple[list[Floats], float]:
        """Each row's last layer, and the seconds taken."""
        seconds = self.seconds(rows=self.rows, every=1, save=self.saved, **asdict(batching))
        tokens = np.fromfile(self.saved, np.float32).reshape(self.ends[-1], -1)
        self.saved.unlink()
        states = dict(zip(self.order, np.split(tokens, self.ends[:-1]), strict=True))
        return [states[index] for index in range(len(states))], seconds

    def rate(self, batching: Batching) -> float:
        """Tokens a second on a third of the rows, in the better of two runs, since a new shape is slow at first."""
        replies = [self.run(rows=self.rows, every=3, **asdict(batching)) for _ in range(2)]
        return float(max(reply["tokens"] / reply["seconds"] for reply in replies))


@dataclass
class Trial:
    """What the search found for one setting."""

    batching: Batching
    rate: float = 0
    """Tokens a second."""
    fallback: str | None = None
    """What the peer does instead, if it does not compute in the setting's precision."""


def rates_for_single_rows(peer: Peer, setting: Setting, batch_size: int) -> dict[Batching, float]:
    can_fix_shape = setting.peer.startswith(("OpenVINO", "ONNX Runtime"))
    batchings = [Batching(1, batch_size, fixed) for fixed in {False, can_fix_shape}]
    return {batching: peer.rate(batching) for batching in batchings}


def rates_for_batches(peer: Peer, batch_sizes: list[int], streams: int) -> dict[Batching, float]:
    """Grows the batches of a stream for each thread until they get slower, and then tries one stream for all."""
    rates: dict[Batching, float] = {}
    for size in batch_sizes:
        rate = rates[Batching(streams, size)] = peer.rate(Batching(streams, size))
        if rate < 0.97 * max(rates.values()):
            break
    if streams > 1:
        best = max(rates, key=rates.__getitem__).batch_size
        rates |= {Batching(1, size): peer.rate(Batching(1, size)) for size in (best, best * streams)}
    return rates


def search(bench: Bench, work: Work, setting: Setting) -> Trial:
    with Peer(bench, work.model, setting, work.rows) as peer:
        if setting.precision != "f32" and (fallback := peer.run(verify=True)["fallback"]):
            return Trial(Batching(1, 1), fallback=fallback)
        if len(work.batch_sizes) == 1:
            rates = rates_for_single_rows(peer, setting, work.batch_sizes[0])
        else:
            rates = rates_for_batches(peer, work.batch_sizes, 1 if setting.peer == CANDLE else bench.threads)
    return Trial(*max(rates.items(), key=lambda item: item[1]))


def trial_of(bench: Bench, work: Work, setting: Setting) -> Trial:
    """The setting's fastest batching, which is searched for once and then kept."""
    file = bench.kept("searches", f"{work.name}, {setting.name}, {bench.threads} threads.json")
    if not file.exists():
        print(f"searching: {file.stem}", file=sys.stderr)
        file.write_text(json.dumps(asdict(search(bench, work, setting))))
    kept = json.loads(file.read_text())
    return Trial(Batching(**kept.pop("batching")), **kept)
