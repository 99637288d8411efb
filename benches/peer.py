"""MCGrad 0.1.5 at its defaults. Its results are kept in the scratch folder, since a fit takes minutes."""

import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd
from mcgrad import methods, metrics
from tasks import Floats, Task

logging.getLogger("mcgrad").setLevel(logging.ERROR)


def mcgrad(task: Task, scratch: Path) -> tuple[float, Floats]:
    """The seconds to read and fit, without starting Python, and the output for the test rows."""
    kept = scratch / f"mcgrad-{task.fit.name}-{task.prediction}.npz"
    if not kept.exists():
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
        seconds = time.perf_counter() - start
        test = as_numbers(task, task.rows(task.test))
        np.savez(kept, seconds=seconds, output=model.predict(test, task.prediction, task.categorical, task.numeric))
    stored = np.load(kept)
    return float(stored["seconds"]), stored["output"]


def as_numbers(task: Task, rows: pd.DataFrame) -> pd.DataFrame:
    return rows.astype(dict.fromkeys([task.label, task.prediction, *task.numeric], float))


def multicalibration_sigma(task: Task, rows: pd.DataFrame, predictions: Floats) -> float:
    """The Multi-Calibration Error by MCGrad's own code, in standard deviations."""
    error = metrics.MulticalibrationError(
        as_numbers(task, rows).assign(output=predictions),
        task.label,
        "output",
        weight_column=task.weight,
        categorical_segment_columns=task.categorical,
        numerical_segment_columns=task.numeric,
        precision_dtype="float64",
        **({} if task.kind == "probability" else {"outcome_type": "regression"}),
    )
    return float(error.mce_sigma)
