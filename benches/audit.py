"""How often `audit` raises a false alarm, and how often it names a true fault first."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from common import levelset

COLUMNS = "abcdef"


@dataclass
class World:
    """Rows with columns a to f, made from `units` independent ones. Each piece of SQL may use those before it."""

    name: str
    units: int
    prediction: str
    label: str
    flags: str = ""
    values: int = 6
    weight: str = "1"
    copies: str = "1"
    key: str = "unit"


COIN = "(random() < p)::INT"
CALIBRATED = [
    World("5,000 rows, 1,008 groups", 5000, "random()", COIN, values=8),
    World("0.2% events, 16,000 rows", 16_000, "0.004 * random()", COIN, values=8),
    World("400 rows", 400, "random()", COIN, values=3),
    World("sure predictions", 16_000, "1 / (1 + exp(-5 * gauss()))", COIN),
    World("0.99 quantile", 16_000, "x + 2.326348", "x + gauss()", "--property quantile:0.99"),
    World("mean, normal", 16_000, "x", "x + (1 + a) * gauss()", "--property mean"),
    World("mean, lognormal σ = 1.5", 16_000, "exp(x)", "p * exp(1.5 * gauss() - 1.125)", "--property mean"),
    World("mean, Pareto tail 2.5", 16_000, "exp(x / 4)", "0.6 * p * pow(random(), -0.4)", "--property mean"),
    World("mean, 1% claims", 16_000, "5", "(random() < 0.01)::INT * 500 * exp(gauss() - 0.5)", "--property mean"),
    World(
        "mean-variance, heavy tails",
        16_000,
        "x",
        "x + gauss() * exp(0.5 * gauss() - 0.25)",
        "--property mean-variance --risk-prediction 1",
    ),
    World("lognormal weights", 16_000, "0.1 * random()", COIN, "--weight w", weight="exp(1.5 * gauss())"),
    World(
        "1 negative in 20 kept",
        200_000,
        "0.02 * random()",
        COIN,
        "--weight w",
        weight="20 - 19 * y",
        copies="(y = 1 OR random() < 0.05)::INT",
    ),
    World("200 users × 50 equal rows", 200, "0.5", COIN, "--split-by key", copies="50"),
    World(
        "2,000 users, 2% events, Zipf sizes",
        2000,
        "0.02",
        COIN,
        "--split-by key",
        copies="least(2000, 3 / random())::INT",
    ),
    World(
        "7 days, each with an error",
        16_000,
        "x",
        "x * (1 + shock(unit % 7)) + shock(unit % 7 + 7) + gauss()",
        "--property mean --split-by key",
        key="unit % 7",
    ),
    World(
        "90 days, an error per day and value",
        16_000,
        "x",
        "x + shock(unit % 90 * 6 + a) + gauss()",
        "--property mean --split-by key",
        key="unit % 90",
    ),
]


def audit_world(world: World, seed: int, scratch: Path, *more: str) -> dict[str, Any]:
    db = duckdb.connect(config={"threads": 1})
    db.execute("SELECT setseed(?)", [1 / (seed + 2)])
    db.execute("CREATE MACRO gauss() AS sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())")
    db.execute("CREATE TABLE shocks AS SELECT list(0.5 * gauss()) AS shocks FROM range(1000)")
    db.execute("CREATE MACRO shock(i) AS (FROM shocks)[i + 1]")
    columns = ", ".join(f"floor({world.values} * random())::INT AS {column}" for column in COLUMNS)
    db.execute(f"CREATE TABLE rows AS SELECT range AS unit, gauss() AS x, {columns} FROM range({world.units})")
    for name, sql in [("p", world.prediction), ("y", world.label), ("w", world.weight), ("copies", world.copies)]:
        db.execute(f"CREATE OR REPLACE TABLE rows AS SELECT *, ({sql})::DOUBLE AS {name} FROM rows")
    table = scratch / "world.parquet"
    db.sql(f"SELECT *, {world.key} AS key, unnest(range(copies::INT)) AS copy FROM rows").write_parquet(str(table))
    by = ",".join(COLUMNS)
    roles = ["--label", "y", "--prediction", "p", "--by", by, "--categorical", by, *world.flags.split()]
    return levelset("audit", "--input", table, *roles, "--max-groups", 1, *more).summary


def alarms(args: argparse.Namespace) -> None:
    print(f"| calibrated rows, tolerance 0 | `fail`, of {args.runs} runs |")
    for world in CALIBRATED:
        verdicts = [audit_world(world, seed, args.scratch, "--tolerance", "0")["verdict"] for seed in range(args.runs)]
        print(f"| {world.name} | {verdicts.count('fail')} |", flush=True)


def power(args: argparse.Namespace) -> None:
    """One of 576 groups is off: a different one in each run, and a single column's in one run of 16."""
    print(f"| gap | `fail`, of {args.runs} runs | named first | the only cause |")
    for gap in (0.12, 0.08, 0.06):
        failed = first = alone = 0
        for seed in range(args.runs):
            left, right = sorted([seed % 6, (seed % 6 + 1 + seed // 6 % 5) % 6])
            group = " and ".join(
                [f"{COLUMNS[left]} = {seed % 5}", f"{COLUMNS[right]} = {seed % 4}"][: 2 if seed % 16 else 1]
            )
            world = World(
                "", 40_000, "0.2 + 0.2 * random()", f"(random() < p + {gap * (-1) ** seed} * ({group})::INT)::INT"
            )
            summary = audit_world(world, seed, args.scratch)
            is_first = summary["groups"][0]["name"] == group
            failed += summary["verdict"] == "fail"
            first += is_first
            alone += is_first and summary["causes"] == 1
        print(f"| {gap} | {failed} | {first} | {alone} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--runs", type=int, default=100)
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    alarms(args)
    power(args)


if __name__ == "__main__":
    main()
