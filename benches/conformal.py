"""`conformal` beside crepes' split method on real tables.

The folder has NAME.fit.parquet and NAME.test.parquet for flights and housing, and a manifest.json with their columns.
A group is a value of a column or, of a numeric column with over 24 values, an eighth of the test rows.
"""

import argparse
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import crepes
import duckdb
from common import levelset

COVERAGE = 0.9
LEAST_ROWS = 500
TASKS = {"flights": ("arr_delay", "delay_mean"), "housing": ("label", "mean")}


@dataclass
class Group:
    name: str
    rows: int
    coverage: float

    @property
    def miss(self) -> float:
        """The gap as a share of what is allowed: 0.01 and three standard errors."""
        return abs(self.coverage - COVERAGE) / (0.01 + 3 * math.sqrt(COVERAGE * (1 - COVERAGE) / self.rows))


def group_sql(column: str, table: dict[str, Any]) -> str:
    """Each row's group, by name."""
    if column in table["numeric"]:
        [(values, edges)] = duckdb.execute(
            f'SELECT count(DISTINCT "{column}"), quantile_disc("{column}", {[k / 8 for k in range(8)]}) FROM intervals'
        ).fetchall()
        if values > 24:
            cases = " ".join(f"WHEN \"{column}\" >= {edge!r}::DOUBLE THEN 'from {edge:g}'" for edge in reversed(edges))
            return f"CASE {cases} END"
    return f'"{column}"::VARCHAR'


def judge(rows: str, label: str, table: dict[str, Any]) -> tuple[list[Group], float, float]:
    """The large groups, the coverage and the mean width of rows that have `lower` and `upper`."""
    covered = f'("{label}" BETWEEN lower AND upper)::INT AS covered'
    duckdb.execute(
        f'CREATE OR REPLACE TABLE intervals AS SELECT *, {covered} FROM ({rows}) WHERE "{label}" IS NOT NULL'
    )
    groups = []
    for column in table["categorical"] + table["numeric"]:
        query = f"SELECT {group_sql(column, table)}, count(*), avg(covered) FROM intervals GROUP BY ALL"
        found = duckdb.execute(f"{query} HAVING count(*) >= {LEAST_ROWS}").fetchall()
        groups += [Group(f"{column} {value}", count, coverage) for value, count, coverage in found]
    [(coverage, width)] = duckdb.execute("SELECT avg(covered), avg(upper - lower) FROM intervals").fetchall()
    return groups, coverage, width


def report(name: str, method: str, runs: list[tuple[list[Group], float, float]]) -> None:
    """Figures of the first run, and how many runs had every group within the bound."""
    groups, coverage, width = runs[0]
    worst = max(groups, key=lambda group: group.miss)
    outside = sum(group.miss > 1 for group in groups)
    passing = sum(all(group.miss <= 1 for group in groups) for groups, _, _ in runs)
    print(
        f"| {name} | {method} | {coverage:.4f} | {width:.6g} | {worst.name}: {worst.coverage:.3f} of {worst.rows} "
        f"| {outside} of {len(groups)} | {passing} of {len(runs)} |",
        flush=True,
    )


def real_table(data: Path, name: str, scratch: Path, seeds: int) -> None:
    table, (label, prediction) = json.loads((data / "manifest.json").read_text())[name], TASKS[name]
    fit, test = data / f"{name}.fit.parquet", data / f"{name}.test.parquet"
    model, output = scratch / "conformal.json", scratch / "intervals.parquet"

    residuals = f'SELECT "{label}"::DOUBLE - "{prediction}" AS r FROM \'{fit}\' WHERE r IS NOT NULL'
    split = crepes.ConformalRegressor().fit(duckdb.execute(residuals).fetchnumpy()["r"])
    centres = duckdb.execute(f"SELECT \"{prediction}\"::DOUBLE AS p FROM '{test}'").fetchnumpy()["p"]
    lower, upper = split.predict_int(centres, confidence=COVERAGE).T
    duckdb.register("bounds", {"lower": lower.copy(), "upper": upper.copy()})
    report(name, "crepes, split", [judge(f"FROM '{test}' POSITIONAL JOIN bounds", label, table)])

    flags = ["--label", label, "--prediction", prediction, "--by", ",".join(table["categorical"] + table["numeric"])]
    runs = []
    for seed in range(seeds):
        levelset("conformal", "--input", fit, *flags, "--coverage", COVERAGE, "--seed", seed, "--model", model)
        levelset("apply", "--input", test, "--model", model, "--output", output, "--overwrite")
        runs.append(judge(f"FROM '{output}'", label, table))
    report(name, "levelset, multivalid", runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real tables")
    parser.add_argument("--seeds", type=int, default=10, help="the first is the default seed")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    print("| table | method | coverage | mean width | worst group | groups outside | seeds with none outside |")
    for name in TASKS:
        real_table(args.data, name, args.scratch, args.seeds)


if __name__ == "__main__":
    main()
