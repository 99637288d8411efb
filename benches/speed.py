"""A whole `fit` beside one DuckDB GROUPING SETS pass over the same files and columns, and `apply` beside a copy."""

import argparse
import statistics
import sys
from pathlib import Path

from common import LOG_COLUMNS, Run, fit_clicks, levelset, measure, synthetic_logs

# Timed inside the process, so that starting Python does not count against DuckDB.
TIMED_QUERY = """
import sys, time, duckdb
duckdb.sql("SET enable_progress_bar = false")
start = time.perf_counter()
duckdb.execute(sys.argv[1]).fetchall()
print(time.perf_counter() - start)
"""


def duckdb_seconds(query: str) -> float:
    return float(measure([sys.executable, "-c", TIMED_QUERY, query]).output)


def grouping_sets(logs: Path, columns: list[str]) -> str:
    """A count and two sums for each (column, level); continuous columns are bucketed."""
    bucketed = {"age": "age // 8 AS age", "spend": "least(floor(spend / 10), 7)::INT AS spend"}
    selected = ", ".join(bucketed.get(column, column) for column in columns)
    rows = f"SELECT {selected}, floor(p_click * 10)::INT AS level, p_click, click FROM '{logs}/*.parquet'"
    sets = ", ".join(f"({column}, level)" for column in columns)
    return f"SELECT {', '.join(columns)}, level, count(*), sum(p_click), sum(click) FROM ({rows}) GROUP BY GROUPING SETS ({sets})"


def report(work: str, pairs: list[tuple[Run, float]]) -> None:
    ours = statistics.median(run.seconds for run, _ in pairs)
    theirs = statistics.median(seconds for _, seconds in pairs)
    peak = max(run.peak_megabytes for run, _ in pairs)
    print(f"| {work} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.1f} | {peak:.0f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    logs, model = synthetic_logs(args.scratch, args.rows), args.scratch / "model.json"

    print("| work | levelset | DuckDB | ratio | levelset's peak memory |")
    for columns in (["country", "device", "tier"], LOG_COLUMNS):
        query = grouping_sets(logs, columns)
        pairs = [(fit_clicks(logs, model, columns), duckdb_seconds(query)) for _ in range(args.repeats)]
        report(f"fit, {len(columns)} columns", pairs)
    apply = ["apply", "--input", logs, "--model", model, "--output", args.scratch / "calibrated", "--overwrite"]
    copy = f"COPY (FROM '{logs}/*.parquet') TO '{args.scratch}/copy' (FORMAT parquet, PER_THREAD_OUTPUT, OVERWRITE)"
    report("apply", [(levelset(*apply), duckdb_seconds(copy)) for _ in range(args.repeats)])


if __name__ == "__main__":
    main()
