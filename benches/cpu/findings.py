"""What the parts of a run leave for the page."""

import statistics
from dataclasses import dataclass, field

DIPTYCH = "Diptych"
MOST_F1_LOST = 0.5
LEAST_MEAN_COSINE = 0.995


@dataclass(frozen=True)
class AnswerLoss:
    """The points lost against f32. They are negative where the score rose."""

    f1: float
    exact_match: float

    def is_small(self) -> bool:
        return round(self.f1, 6) <= MOST_F1_LOST

    def __str__(self) -> str:
        return f"F1 {0 - self.f1:+.2f}, EM {0 - self.exact_match:+.2f}"


@dataclass(frozen=True)
class CosineLoss:
    """The cosines between embeddings and those of f32."""

    mean: float
    least: float

    def is_small(self) -> bool:
        return self.mean >= LEAST_MEAN_COSINE

    def __str__(self) -> str:
        return f"cosine {self.mean:.4f}, least {self.least:.4f}"


Loss = AnswerLoss | CosineLoss


@dataclass
class Result:
    """One row of the table of speeds."""

    title: str
    unit: str
    """Units of time are the ones where less is better."""
    turns: dict[str, list[float]]
    target: float
    rival: str | None = None
    """The side that the target is against, if it is not the fastest peer."""
    notes: dict[str, str] = field(default_factory=dict)
    ours: str = DIPTYCH
    losses: dict[str, Loss] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    """Sentences on how the losses were measured, and on the settings that took no turns."""
    is_repeat: bool = False
    """Whether an earlier row has the same turns, with another rival."""

    def medians(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.turns.items()}

    def speed_up(self, ours: float, theirs: float) -> float:
        return theirs / ours if self.unit in ("ms", "s") else ours / theirs

    def ratio(self, side: str) -> float:
        """Diptych's median speed over the other side's."""
        return self.speed_up(self.medians()[self.ours], self.medians()[side])

    def ratios(self, side: str) -> list[float]:
        """Diptych's speed over the other side's, in each turn."""
        return [self.speed_up(*pair) for pair in zip(self.turns[self.ours], self.turns[side], strict=True)]

    def fastest(self, sides: list[str]) -> str:
        medians = self.medians()
        return max(sides, key=lambda side: self.speed_up(medians[side], 1))

    def peers(self) -> list[str]:
        return [name for name in self.turns if not name.startswith(DIPTYCH)]

    def is_accurate(self, side: str) -> bool:
        return side not in self.losses or self.losses[side].is_small()

    def best(self, sides: list[str]) -> str:
        """The fastest of those that keep the bound on accuracy, or of all if none does."""
        return self.fastest([side for side in sides if self.is_accurate(side)] or sides)

    def best_peer(self) -> str:
        return self.rival or self.best(self.peers())

    @property
    def passed(self) -> bool:
        return self.ratio(self.best_peer()) >= self.target and (self.is_repeat or self.is_accurate(self.ours))


@dataclass
class Check:
    """Something that must hold, apart from speed beside a peer."""

    title: str
    found: str
    passed: bool


@dataclass
class Accuracy:
    """What one precision costs one model."""

    model: str
    data: str
    precision: str
    loss: Loss
    passed: bool

    @property
    def title(self) -> str:
        return f"The accuracy of {self.model} in {self.precision}"


@dataclass
class Omission:
    """Something that the page would have had, and why it was not measured."""

    title: str
    reason: str
    passed = True


Findings = list[Result | Check | Accuracy | Omission]
