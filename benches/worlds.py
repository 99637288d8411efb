"""Simulated tables, each with one kind of fault that real tables seldom show alone. All but `reversed` have a truth that
never falls as the prediction rises."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import gamma, poisson
from tasks import Task

ROWS = (2_000, 20_000, 200_000)
TEST_ROWS = 50_000
LEVEL = 0.9


def draw(rows: int, seed: int) -> tuple[pd.DataFrame, dict[str, tuple[str, np.ndarray, np.ndarray]]]:
    """The columns and, for each world, its kind, predictions and labels."""
    random = np.random.default_rng(seed)
    shop, device, age = random.integers(0, 12, rows), random.integers(0, 3, rows), random.uniform(0, 100, rows)
    city = random.integers(0, 100, rows)
    score, effect = random.normal(-1, 1.5, rows), np.linspace(-1, 1, 12)[shop]
    truths = {
        "calibrated": score,
        "faint shifts": score + 0.2 * effect,
        "group slopes": score * np.array([0.4, 1, 1.6])[device] + 0.3 * effect,
        "group curves": np.where(
            device == 0, np.minimum(score, -0.5), np.where(device == 1, np.maximum(score, -1.5), score)
        ),
        "three columns": score + np.where((shop % 2 == 0) ^ (device == 0) ^ (age > 50), 0.6, -0.6),
        "reversed": np.where(device == 0, -score, score),
    }
    worlds = {name: ("probability", expit(score), random.binomial(1, expit(truth))) for name, truth in truths.items()}
    rate = np.exp(0.3 * score + 0.5)
    chance, cost = expit(0.5 * score - 1), gamma(2, scale=50)
    right = cost.ppf(np.maximum(1 - (1 - LEVEL) / chance, 0))
    worlds |= {
        "counts, right": ("quantile", poisson.ppf(LEVEL, rate), random.poisson(rate)),
        "counts, unrounded": ("quantile", rate + 1.28 * np.sqrt(rate), random.poisson(rate)),
        "counts, by shop": ("quantile", poisson.ppf(LEVEL, rate), random.poisson(rate * np.exp(0.5 * effect))),
        "zero costs, right": ("quantile", right, random.binomial(1, chance) * cost.rvs(rows, random)),
        "zero costs, by shop": (
            "quantile",
            right,
            random.binomial(1, chance * (1 + 0.5 * effect) / 1.5) * cost.rvs(rows, random),
        ),
        "heavy tails": ("mean", rate, rate * np.exp(0.3 * effect) * random.lognormal(-1.125, 1.5, rows)),
    }
    return pd.DataFrame(
        {"shop": shop.astype(str), "device": device.astype(str), "city": city.astype(str), "age": age}
    ), worlds


def worlds(splits: int, scratch: Path) -> Iterator[tuple[Task, ...]]:
    """For each world and size, a task for each draw."""

    def write(rows: int, seed: int) -> Path:
        path = scratch / f"worlds-{rows}-{seed}.parquet"
        columns, drawn = draw(rows, rows + seed)
        for number, (_, predictions, labels) in enumerate(drawn.values()):
            columns[f"p{number}"], columns[f"y{number}"] = predictions, labels
        columns.to_parquet(path, index=False)
        return path

    for rows in ROWS:
        files = [(write(rows, seed), write(TEST_ROWS, seed)) for seed in range(splits)]
        for number, (name, (kind, *_)) in enumerate(draw(1, 0)[1].items()):
            roles, level = (kind, f"y{number}", f"p{number}"), LEVEL if kind == "quantile" else None
            variant = f"{name}, {rows} simulated"
            yield tuple(
                Task("world", *roles, ["shop", "device", "city"], ["age"], *pair, level, variant=variant)
                for pair in files
            )
