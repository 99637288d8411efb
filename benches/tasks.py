"""Tables of logged predictions to measure on, and the losses that they are judged by.

A folder of real tables has NAME.fit.parquet and NAME.test.parquet, and a manifest.json with each one's columns and tasks.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import LOG_COLUMNS, Run, levelset, synthetic_logs
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Task:
    table: str
    kind: str
    label: str
    prediction: str
    categorical: list[str]
    numeric: list[str]
    fit: Path
    test: Path
    level: float | None = None
    weight: str | None = None

    @property
    def title(self) -> str:
        return f"{self.table} {self.prediction}"

    def rows(self, path: Path) -> pd.DataFrame:
        return pd.read_parquet(path).dropna(subset=[self.label]).reset_index(drop=True)

    def loss(self, rows: pd.DataFrame, predictions: Floats) -> float:
        labels = rows[self.label].to_numpy(float)
        if self.kind == "probability":
            losses = -np.log(np.maximum(np.where(labels == 1, predictions, 1 - predictions), 1e-15))
        elif self.level:
            losses = ((labels <= predictions) - self.level) * (predictions - labels)
        else:
            losses = (predictions - labels) ** 2
        return float(np.average(losses, weights=rows[self.weight] if self.weight else None))

    def calibrate(self, method: str, scratch: Path) -> tuple[Run, Floats]:
        """A fit on all of the fit file, and its output for the labelled rows of the test file."""
        model, output = scratch / "model.json", scratch / "calibrated.parquet"
        flags = ["--label", self.label, "--prediction", self.prediction, "--method", method, "--holdout", "0"]
        flags += ["--property", f"quantile:{self.level}" if self.level else self.kind]
        flags += ["--by", ",".join(self.categorical + self.numeric), "--categorical", ",".join(self.categorical)]
        flags += ["--weight", self.weight] if self.weight else []
        fit = levelset("fit", "--input", self.fit, "--model", model, *flags)
        levelset("apply", "--input", self.test, "--model", model, "--output", output, "--overwrite")
        return fit, self.rows(output)["calibrated"].to_numpy(float)

    def resplit(self, seed: int, scratch: Path) -> "Task":
        """The same rows dealt anew into files of the same sizes. Seed 0 is the split as given."""
        if seed == 0:
            return self
        fit, test = (scratch / f"{self.table}-{seed}.{name}.parquet" for name in ("fit", "test"))
        if not test.exists():
            first, second = pd.read_parquet(self.fit), pd.read_parquet(self.test)
            rows = pd.concat([first, second]).sample(frac=1, random_state=seed)
            rows[: len(first)].to_parquet(fit, index=False)
            rows[len(first) :].to_parquet(test, index=False)
        return replace(self, fit=fit, test=test)


def real_tasks(data: Path) -> list[Task]:
    return [
        Task(
            name,
            task["kind"],
            task["label"],
            task["prediction"],
            table["categorical"],
            table["numeric"],
            data / f"{name}.fit.parquet",
            data / f"{name}.test.parquet",
            task.get("level"),
            task.get("weight"),
        )
        for name, table in json.loads((data / "manifest.json").read_text()).items()
        for task in table["tasks"]
        if task["kind"] in ("probability", "mean", "quantile")
    ]


def synthetic_tasks(scratch: Path, rows: int) -> list[Task]:
    fit, test = synthetic_logs(scratch, rows), synthetic_logs(scratch, 300_000, first_id=10**10)
    clicks = Task(f"logs-{rows}", "probability", "click", "p_click", LOG_COLUMNS[:4], LOG_COLUMNS[4:], fit, test)
    latency = replace(clicks, kind="mean", label="latency", prediction="latency_mean")
    return [clicks, latency, replace(latency, kind="quantile", prediction="latency_q90", level=0.9)]
