"""Decisions from anomaly scores, where labels are few. Each function returns a `Model`, whose `apply` scores rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._commands import model_of, with_keywords
from ._model import Model

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _decision_keywords as _keywords

__all__ = ["context", "label", "rank", "threshold"]


@with_keywords
def threshold(rows: Any = None, **keywords: Unpack[_keywords.AnomalyThreshold]) -> Model:
    """Says how many rows are anomalous. The model adds `anomaly`, `confidence` and `abstain`."""
    return model_of("anomaly threshold", rows, keywords)


@with_keywords
def context(rows: Any = None, **keywords: Unpack[_keywords.AnomalyContext]) -> Model:
    """Learns what is usual in each context. The model adds `normalcy`, `normalcy_lower` and `normalcy_upper`."""
    return model_of("anomaly context", rows, keywords)


@with_keywords
def label(rows: Any = None, **keywords: Unpack[_keywords.AnomalyLabel]) -> Model:
    """Plays one round. Without an `output`, the model's `rows` has the rows to label next.

    `labels` may be a frame. The model adds `anomaly_probability`, `anomaly` and `abstain`.
    """
    return model_of("anomaly label", rows, keywords)


@with_keywords
def rank(rows: Any = None, **keywords: Unpack[_keywords.AnomalyRank]) -> Model:
    """Learns where real rows lie. Applied to candidate anomalies, the model adds `quality`."""
    return model_of("anomaly rank", rows, keywords)
