"""The tools that levelset is measured against. Their times leave out starting Python and importing them."""

import logging
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import ParamSpec, TypeVar

import duckdb
import numpy as np
import pandas as pd
from common import Timing
from mcgrad import methods, metrics
from multicalibration.HKRR.hkrr import HKRRAlgorithm
from scipy.special import logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LinearRegression, LogisticRegression
from tasks import Floats, Task

logging.getLogger("mcgrad").setLevel(logging.ERROR)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def apart(work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
    """In a process of its own, so that the peak memory is this work's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(work, *args, **kwargs).result()


def since(start: float) -> Timing:
    return Timing(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def duckdb_query(query: str) -> Timing:
    duckdb.sql("SET enable_progress_bar = false")
    start = time.perf_counter()
    duckdb.execute(query).fetchall()
    return since(start)


def mcgrad_fit(task: Task, scratch: Path) -> tuple[Timing, Floats]:
    """Reading and fitting at its defaults, and its output for the test rows."""
    model = methods.MCGrad() if task.kind == "probability" else methods.RegressionMCGrad()
    start = time.perf_counter()
    model.fit(
        as_numbers(task, task.rows(task.fit)),
        task.prediction,
        task.label,
        weight_column_name=task.weight,
        categorical_feature_column_names=task.categorical,
        numerical_feature_column_names=task.numeric,
    )
    timing, test = since(start), as_numbers(task, task.rows(task.test))
    output = model.predict(test, task.prediction, task.categorical, task.numeric)
    np.save(kept_output(task, scratch), output)
    return timing, output


def kept_output(task: Task, scratch: Path) -> Path:
    return scratch / f"mcgrad-{task.fit.name}-{task.prediction}.npy"


def mcgrad_output(task: Task, scratch: Path) -> Floats:
    """Kept in the scratch folder, since a fit is slow and always the same."""
    kept = kept_output(task, scratch)
    if not kept.exists():
        mcgrad_fit(task, scratch)
    return np.asarray(np.load(kept), dtype=float)


def isotonic_output(task: Task) -> Floats:
    """Probabilities stay half a row away from 0 and 1, without which one surprise would decide the loss."""
    fit = task.rows(task.fit)
    ends = {"y_min": 0.5 / len(fit), "y_max": 1 - 0.5 / len(fit)} if task.kind == "probability" else {}
    model = IsotonicRegression(out_of_bounds="clip", **ends)
    model.fit(fit[task.prediction].astype(float), fit[task.label], fit[task.weight] if task.weight else None)
    return np.asarray(model.predict(task.rows(task.test)[task.prediction].astype(float)))


def platt_output(task: Task) -> Floats:
    """Logistic regression on the logit or, for a mean, a straight line."""
    fit, test = task.rows(task.fit), task.rows(task.test)
    scores, later = (rows[[task.prediction]].to_numpy(float) for rows in (fit, test))
    weights = fit[task.weight] if task.weight else None
    if task.kind != "probability":
        return np.asarray(LinearRegression().fit(scores, fit[task.label], weights).predict(later))
    scores, later = (logit(np.clip(values, 1e-100, 1 - 1e-15)) for values in (scores, later))
    model = LogisticRegression(C=1e6, max_iter=1000).fit(scores, fit[task.label], weights)
    return np.asarray(model.predict_proba(later)[:, 1])


def mcgrad_audit(task: Task) -> Timing:
    rows = task.rows(task.fit)
    start = time.perf_counter()
    mcgrad_error(task, rows, rows[task.prediction].to_numpy(float))
    return since(start)


def mcgrad_error(task: Task, rows: pd.DataFrame, predictions: Floats) -> float:
    """The Multi-Calibration Error, in standard deviations."""
    error = metrics.MulticalibrationError(
        as_numbers(task, rows).assign(output=predictions),
        task.label,
        "output",
        weight_column=task.weight,
        categorical_segment_columns=task.categorical,
        numerical_segment_columns=task.numeric,
        **({} if task.kind == "probability" else {"outcome_type": "regression", "precision_dtype": "float64"}),
    )
    return float(error.mce_sigma)


def as_numbers(task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    return rows.astype(dict.fromkeys([task.label, task.prediction, *task.numeric], float))


def hkrr_fit(task: Task) -> tuple[Timing, float]:
    """Ten levels in each value of each column, until nothing moves; and the loss on the fitting rows."""
    np.random.seed(0)
    start, rows = time.perf_counter(), task.rows(task.fit)
    groups = [list(members) for column in task.categorical for members in rows.groupby(column).indices.values()]
    settings = {"lambda": 0.1, "alpha": 0.1, "max_iter": 100, "randomized": True, "use_oracle": False}
    output = HKRRAlgorithm().fit(rows[task.prediction].to_numpy(float), rows[task.label].to_numpy(), groups, settings)
    return since(start), task.loss(rows, output)
