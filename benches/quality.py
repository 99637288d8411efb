"""Test loss after `span`: on synthetic logs with a known truth, and on real tables if a folder of them is given.

The folder has NAME.fit.parquet and NAME.test.parquet, and a manifest.json with each table's columns and tasks.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import duckdb
from common import LOG_COLUMNS, fit_clicks, levelset, synthetic_logs

# Test losses of the method's prototype, fitted on the whole fit file.
PROTOTYPE = {
    "flights p_late": 0.49524,
    "flights p_cancelled": 0.09580,
    "flights delay_mean": 1748.5,
    "flights delay_q90": 8.7997,
    "adult p": 0.31047,
    "adult p_gbm": 0.28049,
    "bank p": 0.29712,
    "bank p_gbm": 0.29290,
    "housing mean": 3.701e9,
    "housing q90": 11620,
}


def loss_sql(task: dict[str, Any], prediction: str) -> str:
    label = f'"{task["label"]}"::DOUBLE'
    if task["kind"] == "probability":
        return (
            f"-ln(greatest(1e-15, CASE WHEN {label} = 1 THEN {prediction} WHEN {label} = 0 THEN 1 - {prediction} END))"
        )
    if task["kind"] == "quantile":
        return f"(({label} <= {prediction})::INT - {task['level']}) * ({prediction} - {label})"
    return f"pow({prediction} - {label}, 2)"


def real_task(data: Path, name: str, table: dict[str, Any], task: dict[str, Any], scratch: Path) -> None:
    model, output = scratch / "model.json", scratch / "calibrated.parquet"
    kind = f"quantile:{task['level']}" if task["kind"] == "quantile" else task["kind"]
    flags = ["--label", task["label"], "--prediction", task["prediction"], "--property", kind, "--holdout", "0"]
    flags += ["--by", ",".join(table["categorical"] + table["numeric"])]
    flags += ["--weight", task["weight"]] if "weight" in task else []
    fit = levelset("fit", "--input", data / f"{name}.fit.parquet", "--model", model, *flags)
    levelset("apply", "--input", data / f"{name}.test.parquet", "--model", model, "--output", output, "--overwrite")

    weight = task.get("weight", "1")
    means = [f"sum({weight} * {loss_sql(task, p)}) / sum({weight})" for p in (f'"{task["prediction"]}"', "calibrated")]
    before, after = duckdb.execute(
        f"SELECT {', '.join(means)} FROM '{output}' WHERE \"{task['label']}\" IS NOT NULL"
    ).fetchall()[0]
    title = f"{name} {task['prediction']}"
    share = f"{(before - after) / (before - PROTOTYPE[title]):.0%}" if title in PROTOTYPE else ""
    summary = fit.summary
    print(
        f"| {title} | {summary['loss']} | {before:.5g} | {after:.5g} | {share} | {summary['patches']} | {fit.seconds:.2f} |"
    )


def synthetic(scratch: Path, rows: int) -> None:
    model, output = scratch / "model.json", scratch / "calibrated.parquet"
    fit = fit_clicks(synthetic_logs(scratch, rows), model, LOG_COLUMNS)
    fresh = synthetic_logs(scratch, 1_000_000, first_id=10**10)
    levelset("apply", "--input", fresh, "--model", model, "--output", output, "--overwrite")
    divergence = "avg(p_true * ln(p_true / {0}) + (1 - p_true) * ln((1 - p_true) / (1 - {0})))"
    removed = duckdb.execute(
        f"SELECT 1 - {divergence.format('calibrated')} / {divergence.format('p_click')} FROM '{output}'"
    ).fetchall()[0][0]
    summary = fit.summary
    print(
        f"{rows:,} synthetic rows: {removed:.1%} of the KL divergence removed by {summary['patches']} patches", end=" "
    )
    print(f"in {summary['rounds_kept']} of {len(summary['rounds']) - 1} rounds, {fit.seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000_000])
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    for rows in args.rows:
        synthetic(args.scratch, rows)
    if args.data:
        print("| table, prediction | loss | input | span | share of the prototype's gain | patches | seconds |")
        for name, table in json.loads((args.data / "manifest.json").read_text()).items():
            for task in table.get("tasks", []):
                if task["kind"] in ("probability", "mean", "quantile"):
                    real_task(args.data, name, table, task, args.scratch)


if __name__ == "__main__":
    main()
