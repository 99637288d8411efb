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


def levelset(*arguments: object) -> str:
    command = [os.environ["LEVELSET_BINARY"], *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_model(name: str, scratch: Path) -> Path:
    path = scratch / f"{name}.json"
    if name in models.FITTED:
        levelset("fit", "--input", scratch / "old.parquet", "--holdout", 0, "--model", path, *models.FITTED[name])
    else:
        path.write_text(json.dumps(models.WRITTEN[name]()))
    return path


def largest_error(result: engines.Result, expected: pa.Table) -> float:
    """Relative for values above 1, and infinite where only one side is null."""
    names, got = result
    assert names == expected.column_names, names
    assert [row[0] for row in got] == expected["id"].to_pylist(), "the rows differ"
    errors = [0.0]
    for position in (at for at, name in enumerate(names) if name.startswith("calibrated")):
        for row, wanted in zip(got, expected[position].to_pylist(), strict=True):
            if wanted is None or row[position] is None or math.isnan(row[position]):
                errors.append(0.0 if row[position] is wanted else math.inf)
            else:
                errors.append(abs(row[position] - wanted) / max(1, abs(wanted)))
    return max(errors)


def check(name: str, scratch: Path, runners: dict[str, engines.DuckDb | engines.Postgres | engines.Spark]) -> bool:
    model, output = write_model(name, scratch), scratch / f"{name}.parquet"
    levelset("apply", "--input", scratch / "new.parquet", "--model", model, "--output", output, "--skip-invalid")
    expected = pq.read_table(output)
    rounds = json.loads(model.read_text())["rounds"]
    assert bool(rounds) == (name != "unchanged"), f"{name} has {len(rounds)} rounds"
    print(f"{name}: {sum(len(one['patches']) for one in rounds)} patches in {len(rounds)} rounds")
    is_right = True
    for dialect in DIALECTS:
        sql = levelset("export", "--model", model, "--sql", dialect, "--table", "order", "--column", "a + b")
        assert isinstance(sqlglot.parse_one(sql, read=dialect), sqlglot.exp.Select)
        outcome = "parsed"
        if dialect in runners:
            start = time.perf_counter()
            try:
                # The filter is one that an engine may try to push through every step.
                result = runners[dialect].run(f"SELECT * FROM ({sql}) AS q WHERE coalesce(calibrated, 0) > -1e99 ORDER BY id")
                error = largest_error(result, expected)
                outcome = f"off by {error:.1e} in {time.perf_counter() - start:.1f} s"
            except Exception as failure:
                error, outcome = math.inf, f"{failure!s:.400}"
            outcome += " (as DuckDB)" * isinstance(runners[dialect], engines.Transpiled) + " FAILED" * (error > TOLERANCE)
            is_right &= error <= TOLERANCE
        print(f"  {dialect:9} {len(sql.encode()):7} bytes, {outcome}", flush=True)
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*models.FITTED, *models.WRITTEN])
    parser.add_argument("--scratch", type=Path, required=True)
    parser.add_argument("--postgres-port", type=int, required=True)
    parser.add_argument("--spark", action="store_true")
    flags = parser.parse_args()

    flags.scratch.mkdir()
    new = flags.scratch / "new.parquet"
    pq.write_table(rows.make(8000, seed=1), flags.scratch / "old.parquet")
    pq.write_table(rows.make(1000, seed=2, is_new=True), new)
    runners = {"duckdb": engines.DuckDb(new), "postgres": engines.Postgres(new, flags.postgres_port)}
    runners |= {dialect: engines.Transpiled(new, dialect) for dialect in ["bigquery", "snowflake"]}
    if flags.spark:
        runners["spark"] = engines.Spark(new)
    failed = [name for name in flags.cases if not check(name, flags.scratch, runners)]
    if failed:
        sys.exit(f"The SQL differs from apply for: {', '.join(failed)}")


if __name__ == "__main__":
    main()
