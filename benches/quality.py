"""Test loss of `span` and `boost` beside MCGrad's, on synthetic logs and, if a folder of them is given, on real tables."""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

import duckdb
import peers
from common import LOG_COLUMNS, fit_clicks, levelset, synthetic_logs
from sklearn.metrics import average_precision_score
from tasks import Task, real_tasks, synthetic_tasks

SOURCES = ["input", "span", "boost", "MCGrad"]

# For each metric and source, one figure per split.
Figures = dict[tuple[str, str], list[float]]


def judge(splits: list[Task], scratch: Path, with_error: bool) -> Figures:
    figures: Figures = defaultdict(list)
    for task in splits:
        rows = task.rows(task.test)
        outputs = {"input": rows[task.prediction].to_numpy(float)}
        outputs |= {method: task.calibrate(method, scratch)[1] for method in ("span", "boost")}
        if task.kind != "quantile":
            outputs["MCGrad"] = peers.mcgrad_output(task, scratch)
        for source, output in outputs.items():
            figures["loss", source].append(task.loss(rows, output))
            if task.kind == "probability":
                figures["PR-AUC", source].append(average_precision_score(rows[task.label], output))
            if with_error and task.kind != "quantile" and task is splits[0]:
                figures["MCE", source].append(peers.mcgrad_error(task, rows, output))
    return figures


def means(figures: Figures, metric: str, digits: int) -> list[str]:
    found = [figures.get((metric, source)) for source in SOURCES]
    return [f"{statistics.mean(values):.{digits}g}" if values else "" for values in found]


def divergence_removed(scratch: Path, rows: int, method: str) -> float:
    """The share of the KL divergence from the true probabilities, on fresh rows, after a fit at the defaults."""
    model, output = scratch / "model.json", scratch / "calibrated.parquet"
    fit_clicks(synthetic_logs(scratch, rows), model, LOG_COLUMNS, "--method", method)
    fresh = synthetic_logs(scratch, 300_000, first_id=10**10)
    levelset("apply", "--input", fresh, "--model", model, "--output", output, "--overwrite")
    divergence = "avg(p_true * ln(p_true / {0}) + (1 - p_true) * ln((1 - p_true) / (1 - {0})))"
    share = f"1 - {divergence.format('calibrated')} / {divergence.format('p_click')}"
    return float(duckdb.execute(f"SELECT {share} FROM '{output}'").fetchall()[0][0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--data", type=Path, help="the folder of real tables")
    parser.add_argument("--splits", type=int, default=3, help="of each real table; the first is the one given")
    parser.add_argument("--large-splits", type=int, default=1, help="the same past 100,000 rows, where MCGrad is slow")
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 1_000_000], help="of synthetic logs")
    parser.add_argument("--no-error", action="store_true", help="leave out the Multi-Calibration Error, which is slow")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    tasks = []
    for task in real_tasks(args.data) if args.data else []:
        count = args.large_splits if len(task.rows(task.fit)) > 100_000 else args.splits
        tasks.append([task.resplit(seed, args.scratch) for seed in range(count)])
    tasks += [[task] for rows in args.rows for task in synthetic_tasks(args.scratch, rows)]

    print("| task |", " | ".join(SOURCES), "| boost over the better other | at worst | PR-AUC | MCE, in σ |")
    over_mcgrad = []
    for splits in tasks:
        figures = judge(splits, args.scratch, not args.no_error)
        boost, span, mcgrad = (figures.get(("loss", source), []) for source in ("boost", "span", "MCGrad"))
        behind = [own / min(others) - 1 for own, *others in zip(boost, span, mcgrad or span, strict=True)]
        over_mcgrad += [statistics.mean(boost) / statistics.mean(mcgrad) - 1] if mcgrad else []
        cells = [splits[0].title, *means(figures, "loss", 5), f"{statistics.mean(behind):+.2%}", f"{max(behind):+.2%}"]
        cells += [" ".join(means(figures, "PR-AUC", 3)), " ".join(means(figures, "MCE", 3))]
        print("|", " | ".join(cells), "|", flush=True)
    print(f"The loss of boost over MCGrad's, as a mean of the tasks: {statistics.mean(over_mcgrad):+.2%}")
    for rows in args.rows:
        span_share, boost_share = (divergence_removed(args.scratch, rows, method) for method in ("span", "boost"))
        print(f"KL divergence removed from {rows:,} rows: {span_share:.1%} by span, {boost_share:.1%} by boost")


if __name__ == "__main__":
    main()
