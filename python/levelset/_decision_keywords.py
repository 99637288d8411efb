"""The keywords of the `anomaly` commands, `match` and `decide`, for type checkers and editors."""

from collections.abc import Sequence
from typing import Any, Literal

from ._keywords import Classes, Groups, Job, Named, Names, Path


class Decision(Job, total=False):
    model: Path | None


class AnomalyThreshold(Decision, total=False):
    score: Names
    contamination: float | None
    prior_zero: float
    prior_high: float
    min_confidence: float | None
    costs: Sequence[float] | str | None


class AnomalyContext(Decision, total=False):
    value: str
    by: Names
    categorical: Names | None


class AnomalyLabel(Decision, total=False):
    labels: Any
    features: Names
    score: str
    batch: int
    contamination: float
    costs: Sequence[float] | str | None
    strategy: Literal["ballad", "active", "reject"]
    reward: Literal["entropy", "cosine"]
    state: Path
    output: Path | None
    overwrite: bool


class AnomalyRank(Decision, total=False):
    features: Names
    label: str
    prediction: str


class Match(Decision, total=False):
    instance: str
    left: str
    right: str
    prediction: str
    label: str
    by: Names | None
    categorical: Names | None
    rule: Named | None
    holdout: float


class Decide(Decision, Classes, Groups, total=False):
    prediction: str | None
    label: str | None
    confidence: Names | None
    novelty: Names | None
    accept: float | None
    max_error: float | None
    min_precision: float | None
    min_recall: float | None
    costs: Sequence[float] | str | None
    gate: bool
    seed: int
