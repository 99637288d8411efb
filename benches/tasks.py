"""Tables of logged predictions to measure on, and the losses that they are judged by.

A folder of real tables has NAME.fit.parquet and NAME.test.parquet, and a manifest.json with each one's columns and tasks.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import LEVELSET, LOG_COLUMNS, Run, levelset, measure, synthetic_logs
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
    # The label's value that counts as 1, where labels are classes.
    event: str | None = None
    variant: str = ""

    @property
    def title(self) -> str:
        return f"{self.table} {self.prediction} {self.variant}".strip()

    def rows(self, path: Path) -> pd.DataFrame:
        rows = pd.read_parquet(path).dropna(subset=[self.label]).reset_index(drop=True)
        return rows.assign(**{self.label: (rows[self.label] == self.event).astype(int)}) if self.event else rows

    def losses(self, rows: pd.DataFrame, predictions: Floats) -> Floats:
        """Each row's, weighted so that their mean is the loss."""
        labels = rows[self.label].to_numpy(float)
        if self.kind == "probability":
            losses = -np.log(np.maximum(np.where(labels == 1, predictions, 1 - predictions), 1e-15))
        elif self.level:
            losses = ((labels <= predictions) - self.level) * (predictions - labels)
        else:
            losses = (predictions - labels) ** 2
        weights = rows[self.weight].to_numpy(float) if self.weight else np.ones(len(rows))
        return np.asarray(losses * weights / weights.mean())

    def loss(self, rows: pd.DataFrame, predictions: Floats) -> float:
        return float(self.losses(rows, predictions).mean())

    def calibrate(self, more: str, scratch: Path, program: str = LEVELSET) -> tuple[Run, Floats]:
        """A fit on the fit file with some `more` flags, and its output for the labelled rows of the test file."""
        model, output = scratch / "model.json", scratch / "calibrated.parquet"
        label = f"{self.label} = '{self.event}'" if self.event else self.label
        flags = ["--label", label, "--prediction", self.prediction, *more.split()]
        flags += ["--property", f"quantile:{self.level}" if self.level else self.kind]
        flags += ["--by", ",".join(self.categorical + self.numeric), "--categorical", ",".join(self.categorical)]
        flags += ["--weight", self.weight] if self.weight else []
        fit = measure([program, "fit", "--input", str(self.fit), "--model", str(model), *flags, "--summary", "-"])
        levelset("apply", "--input", self.test, "--model", model, "--output", output, "--overwrite")
        return fit, self.rows(output)["calibrated"].to_numpy(float)

    def resplit(self, seed: int, scratch: Path) -> "Task":
        """The same rows dealt anew into files of the same sizes. Seed 0 is the split as given."""
        if seed == 0:
            return self
        fit, test = (scratch / f"{self.fit.name.split('.')[0]}-{seed}.{name}.parquet" for name in ("fit", "test"))
        if not test.exists():
            first, second = pd.read_parquet(self.fit), pd.read_parquet(self.test)
            rows = pd.concat([first, second]).sample(frac=1, random_state=seed)
            rows[: len(first)].to_parquet(fit, index=False)
            rows[len(first) :].to_parquet(test, index=False)
        return replace(self, fit=fit, test=test)


def real_tasks(data: Path) -> list[Task]:
    """Of several classes, the second is taken against the rest. A table that is one file is for tests over time."""
    tasks = []
    for name, table in json.loads((data / "manifest.json").read_text()).items():
        files = data / f"{name}.fit.parquet", data / f"{name}.test.parquet"
        for task in table["tasks"] if files[0].exists() else []:
            kind, label, prediction = task["kind"], task["label"], task["prediction"]
            event = task["classes"][1] if kind == "multiclass" else None
            if event:
                kind, prediction = "probability", prediction[1]
            if kind in ("probability", "mean", "quantile"):
                columns = table["categorical"], table["numeric"]
                more = task.get("level"), task.get("weight"), event
                tasks.append(Task(name, kind, label, prediction, *columns, *files, *more))
    return tasks


def synthetic_tasks(scratch: Path, rows: int) -> list[Task]:
    fit, test = synthetic_logs(scratch, rows), synthetic_logs(scratch, 300_000, first_id=10**10)
    clicks = Task(f"logs-{rows}", "probability", "click", "p_click", LOG_COLUMNS[:4], LOG_COLUMNS[4:], fit, test)
    latency = replace(clicks, kind="mean", label="latency", prediction="latency_mean")
    return [clicks, latency, replace(latency, kind="quantile", prediction="latency_q90", level=0.9)]
