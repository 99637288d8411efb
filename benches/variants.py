"""Harder versions of a task: distorted scores, few rows, and quantiles of tied labels."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from tasks import Floats, Task

# Distorted tasks are many, and MCGrad is slow.
DISTORTED_ROWS = 20_000
FEW_ROWS = (500, 2_000)

DISTORTIONS: dict[str, dict[str, Callable[[Floats], Floats]]] = {
    "probability": {
        "sharp": lambda p: expit(8 * logit(p)),
        "flat": lambda p: expit(logit(p) / 5),
        "piled": lambda p: np.clip(1.5 * p - 0.1, 0, 1),
        "down-sampled": lambda p: expit(logit(p) + np.log(50)),
    },
    "mean": {
        "sharp": lambda m: np.sign(m) * m**2 / np.abs(m).mean(),
        "flat": lambda m: m.mean() + (m - m.mean()) / 5,
    },
}


def derived(task: Task, variant: str, rows: int, change: Callable[[Floats], Floats], scratch: Path) -> Task:
    """The first `rows` to fit on, and all test rows, with changed predictions."""
    name = f"{task.fit.stem}-{task.prediction}-{variant}".replace(" ", "")
    fit, test = scratch / f"{name}.fit.parquet", scratch / f"{name}.test.parquet"
    if not test.exists():
        first = task.rows(task.fit).sample(frac=1, random_state=0)[:rows]
        both = pd.concat([first, task.rows(task.test)])
        both[task.prediction] = change(both[task.prediction].to_numpy(float))
        both[: len(first)].to_parquet(fit, index=False)
        both[len(first) :].to_parquet(test, index=False)
    return replace(task, event=None, variant=variant, fit=fit, test=test)


def variants(task: Task, is_distorted: bool, scratch: Path) -> Iterator[Task]:
    """The task itself comes first."""
    yield task
    for rows in FEW_ROWS:
        yield derived(task, f"{rows} rows", rows, np.asarray, scratch)
    for name, distort in DISTORTIONS.get(task.kind, {}).items() if is_distorted else []:
        yield derived(task, name, DISTORTED_ROWS, distort, scratch)
        yield derived(task, f"{name}, {FEW_ROWS[0]} rows", FEW_ROWS[0], distort, scratch)


def tied_quantile(task: Task) -> Task | None:
    """A mean of labels that are mostly zero, such as costs, serves as a first guess at their 0.95 quantile."""
    is_tied = task.kind == "mean" and (task.rows(task.fit)[task.label] == 0).mean() > 0.5
    return replace(task, table=f"{task.table} q95 from", kind="quantile", level=0.95) if is_tied else None
