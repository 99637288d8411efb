"""`fit --time`: what it claims and delivers on real flights, and what it costs on many rows."""

import argparse
import shutil
import statistics
from datetime import date, timedelta
from pathlib import Path

import duckdb
from common import FEW_COLUMNS, LOG_COLUMNS, Run, fit_clicks, levelset, synthetic_logs

FITTED_DAYS, SERVED_DAYS = 28, 7
FLIGHTS = ["--label", "late", "--prediction", "p", "--by", "origin,dest,weekday,hour,distance"]
WITH_TIME = ["--time", "day", "--horizon", str(SERVED_DAYS)]


def between(first: date, days: int) -> str:
    return f"day >= DATE '{first}' AND day < DATE '{first + timedelta(days)}'"


def one_week(flights: Path, scratch: Path, first: date, flags: list[str]) -> tuple[float, float]:
    """The change in log loss that a fit claims, and the one that the next week shows, in percent."""
    model, output = scratch / "model.json", scratch / "served"
    fitted = ["--input", flights, "--where", between(first, FITTED_DAYS)]
    holdout = levelset("fit", *fitted, *FLIGHTS, *flags, "--model", model).summary["holdout"]
    shutil.rmtree(output, ignore_errors=True)
    served = between(first + timedelta(FITTED_DAYS), SERVED_DAYS)
    levelset("apply", "--input", flights, "--where", served, "--model", model, "--output", output)
    losses = ", ".join(f"avg(-ln(CASE WHEN late = 1 THEN {p} ELSE 1 - {p} END))" for p in ["p", "calibrated"])
    before, after = duckdb.execute(f"SELECT {losses} FROM read_parquet(?)", [f"{output}/*.parquet"]).fetchall()[0]
    return 100 * (holdout["loss_after"] / holdout["loss_before"] - 1), 100 * (after / before - 1)


def weeks(flights: Path, scratch: Path, methods: list[str]) -> None:
    first, last = duckdb.execute("SELECT min(day), max(day) FROM read_parquet(?)", [str(flights)]).fetchall()[0]
    starts = [first + timedelta(day) for day in range(0, (last - first).days + 2 - FITTED_DAYS - SERVED_DAYS, 7)]
    print(f"| {len(starts)} weeks | claimed | next week | weeks made worse | worst week |\n|---|---|---|---|---|")
    for method in methods:
        for name, flags in [("", []), (" --time", WITH_TIME)]:
            runs = [one_week(flights, scratch, start, ["--method", method, *flags]) for start in starts]
            claims, results = zip(*runs, strict=True)
            means = f"{statistics.mean(claims):+.2f}% | {statistics.mean(results):+.2f}%"
            worse = sum(result > 0 for result in results)
            print(f"| `{method}{name}` | {means} | {worse} | {max(results):+.2f}% |", flush=True)
    nights(flights, scratch, starts)


def nights(flights: Path, scratch: Path, starts: list[date]) -> None:
    """The nightly recipe: a model serves one day, and its labels came two days late. Its forward check is the result."""
    flags = [*FLIGHTS, "--time", "day", "--label-delay", "2", "--model", scratch / "model.json"]
    fits = [levelset("fit", "--input", flights, "--where", between(start, 30), *flags).summary for start in starts]
    changes = [100 * (step["loss_after"] / step["loss_before"] - 1) for fit in fits for step in fit["backtest"][-7:]]
    worse, passed = sum(change > 0 for change in changes), sum(fit["improved"] for fit in fits)
    print(
        f"{len(changes)} single days: {statistics.mean(changes):+.2f}%, {worse} worse, at worst {max(changes):+.1f}%."
    )
    print(f"{passed} of {len(fits)} fits pass the gate.", flush=True)


def cost(scratch: Path, rows: int, repeats: int) -> None:
    logs, model = synthetic_logs(scratch, rows), scratch / "model.json"

    def median(columns: list[str], *flags: str) -> Run:
        runs = [fit_clicks(logs, model, columns, *flags) for _ in range(repeats)]
        return sorted(runs, key=lambda run: run.seconds)[repeats // 2]

    print("| columns | periods | time | ratio | memory |\n|---|---|---|---|---|")
    for columns in [FEW_COLUMNS, LOG_COLUMNS]:
        plain = median(columns)
        for periods in [None, 28, 280, 2800]:
            run = median(columns, "--time", f"floor(id * {periods} / {rows})") if periods else plain
            figures = f"{run.seconds:.2f} s | {run.seconds / plain.seconds:.2f} | {run.peak_megabytes:.0f} MB"
            print(f"| {len(columns)} | {periods or 'no `--time`'} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--flights", type=Path, help="months of flights, laid out as examples/flights_2001.parquet")
    parser.add_argument("--methods", default="span,boost")
    parser.add_argument("--rows", type=int, default=20_000_000, help="for the cost; 0 leaves it out")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    if args.flights:
        weeks(args.flights, args.scratch, args.methods.split(","))
    if args.rows:
        cost(args.scratch, args.rows, args.repeats)


if __name__ == "__main__":
    main()
