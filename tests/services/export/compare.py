"""Exports each model in each dialect, parses the SQL, and compares what it gives with `apply`. Run by check-export."""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import engines
import models
import pyarrow as pa
import pyarrow.parquet as pq
import rows
import sqlglot

DIALECTS = ["duckdb", "postgres", "bigquery", "snowflake", "spark"]
TOLERANCE = 1e-6
# For BigQuery and Snowflake these are only parsed.
SLOW_TO_TRANSPILE = ["large-forest", "wide-cells", "deep-cells", "deep-pair"]


def levelset(*arguments: object) -> str:
    command = [os.environ["LEVELSET_BINARY"], *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_model(name: str, scratch: Path) -> Path:
    path = scratch / f"{name}.json"
    if name in models.FITTED:
        levelset("fit", "--input", scratch / "old.parquet", "--holdout", 0, "--model", path, *models.FITTED[name])
    elif name in models.CONFORMAL:
        levelset("conformal", "--input", scratch / "old.parquet", "--model", path, *models.CONFORMAL[name])
    else:
        path.write_text(json.dumps(models.WRITTEN[name]()))
    return path


def difference(got: object, wanted: object) -> float:
    """Relative for numbers above 1. Nulls and sets are the same or infinitely far apart."""
    if isinstance(got, float) and isinstance(wanted, float) and not math.isnan(got):
        return abs(got - wanted) / max(1, abs(wanted))
    if isinstance(got, list) and isinstance(wanted, list) and len(got) == len(wanted):
        return max(map(difference, got, wanted), default=0.0)
    return 0.0 if got == wanted else math.inf


def largest_error(result: engines.Result, expected: pa.Table, added: list[str]) -> float:
    names, got = result
    assert names == expected.column_names, names
    assert [row[0] for row in got] == expected["id"].to_pylist(), "the rows differ"
    positions = [names.index(name) for name in added]
    pairs = (zip((row[at] for row in got), expected[at].to_pylist(), strict=True) for at in positions)
    return max(difference(*pair) for column in pairs for pair in column)


def check(name: str, scratch: Path, runners: dict[str, engines.Engine]) -> bool:
    model, output = write_model(name, scratch), scratch / f"{name}.parquet"
    flags = ["--input", scratch / "new.parquet", "--model", model, "--output", output, "--skip-invalid"]
    added = json.loads(levelset("apply", *flags, "--summary", "-"))["columns"]
    expected = pq.read_table(output)
    stored = json.loads(model.read_text())
    rounds = stored.get("method", {}).get("multivalid", stored).get("rounds", stored.get("steps", []))
    assert bool(rounds) != (name in models.WITHOUT_ROUNDS), f"{name} has {len(rounds)} rounds"
    print(f"{name}: {sum(len(one.get('patches', [])) for one in rounds)} patches in {len(rounds)} rounds")
    # A filter that keeps every row, and that an engine may try to push through every step.
    is_kept = "id >= 0" if added == ["prediction_set"] or "classes" in stored else f"coalesce(q.{added[0]}, 0) > -1e99"
    is_right = True
    for dialect in DIALECTS:
        sql = levelset("export", "--model", model, "--sql", dialect, "--table", "order", "--column", "a + b")
        assert isinstance(sqlglot.parse_one(sql, read=dialect), sqlglot.exp.Select)
        outcome = "parsed"
        is_too_slow = dialect in ["bigquery", "snowflake"] and name in SLOW_TO_TRANSPILE
        if dialect in runners and not is_too_slow:
            start = time.perf_counter()
            try:
                result = runners[dialect].run(f"SELECT * FROM ({sql}) AS q WHERE {is_kept} ORDER BY id")
                error = largest_error(result, expected, added)
                outcome = f"off by {error:.1e} in {time.perf_counter() - start:.1f} s"
            except Exception as failure:
                error, outcome = math.inf, f"{failure!s:.400}"
            outcome += " (as DuckDB)" * isinstance(runners[dialect], engines.Transpiled) + " FAILED" * (
                error > TOLERANCE
            )
            is_right &= error <= TOLERANCE
        print(f"  {dialect:9} {len(sql.encode()):7} bytes, {outcome}", flush=True)
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*models.FITTED, *models.CONFORMAL, *models.WRITTEN])
    parser.add_argument("--scratch", type=Path, required=True)
    parser.add_argument("--postgres-port", type=int, required=True)
    parser.add_argument("--spark", action="store_true")
    parser.add_argument("--zetasql", action="store_true")
    flags = parser.parse_args()

    flags.scratch.mkdir()
    new = flags.scratch / "new.parquet"
    pq.write_table(rows.make(8000, seed=1), flags.scratch / "old.parquet")
    pq.write_table(rows.make(1000, seed=2, is_new=True), new)
    runners = {"duckdb": engines.DuckDb(new), "postgres": engines.Postgres(new, flags.postgres_port)}
    runners |= {dialect: engines.Transpiled(new, dialect) for dialect in ["bigquery", "snowflake"]}
    if flags.spark:
        runners["spark"] = engines.Spark(new)
    if flags.zetasql:
        runners["bigquery"] = engines.ZetaSql(new)
    failed = [name for name in flags.cases if not check(name, flags.scratch, runners)]
    if failed:
        sys.exit(f"The SQL differs from apply for: {', '.join(failed)}")


if __name__ == "__main__":
    main()
