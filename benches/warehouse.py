"""What a Delta or Iceberg table costs beside its plain files, and what a join costs beside the joined table."""

import argparse
from functools import partial
from pathlib import Path

import deltalake
import duckdb
import pyarrow.parquet as pq
from common import CLICKS, FEW_COLUMNS, LOG_COLUMNS, Run, fit_clicks, levelset, make_logs, synthetic_logs
from pyiceberg.catalog.sql import SqlCatalog
from release import compare


def tables(scratch: Path, rows: int) -> dict[str, Path]:
    """Tables of each format, whose data files are the very files of the logs."""
    logs, folder = synthetic_logs(scratch, rows), scratch / f"tables-{rows}"
    files = sorted(logs.glob("*.parquet"))
    if not folder.exists():
        (folder / "delta").mkdir(parents=True)
        for file in files:
            (folder / "delta" / file.name).hardlink_to(file)
        deltalake.convert_to_deltalake(folder / "delta")
        catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=folder.resolve().as_uri())
        catalog.create_namespace("iceberg")
        table = catalog.create_table("iceberg.logs", pq.read_schema(files[0]))
        table.add_files([file.resolve().as_uri() for file in files])
    return {"Delta": folder / "delta", "Iceberg": folder / "iceberg" / "logs"}


def join(scratch: Path, rows: int, memory_limit: str) -> None:
    joined, outcomes = scratch / f"joined-{rows}", scratch / f"outcomes-{rows}.parquet"
    predictions = ", ".join(["id", "p_click", *FEW_COLUMNS])
    if not outcomes.exists():
        make_logs(joined, "--rows", rows, "--columns", f"{predictions}, click")
        # Outcomes come in an order of their own.
        duckdb.sql(f"COPY (SELECT id, click FROM '{joined}/*.parquet' ORDER BY hash(id)) TO '{outcomes}'")

    def fit(model: str, *source: object) -> Run:
        limits = ["--memory-limit", memory_limit, "--spill-dir", scratch / "spill"]
        flags = [*CLICKS, "--by", ",".join(FEW_COLUMNS), "--row-id", "id", "--model", scratch / model]
        return levelset("fit", *source, *limits, *flags)

    query = f"SELECT {predictions}, o.click FROM p JOIN o USING (id)"
    runs = {
        "the joined table": fit("table.json", "--input", joined),
        "the join": fit("join.json", "--source", f"p={joined}", "--source", f"o={outcomes}", "--query", query),
    }
    assert (scratch / "table.json").read_bytes() == (scratch / "join.json").read_bytes()
    print("| the same model, from | seconds | peak MB |")
    for name, run in runs.items():
        print(f"| {name} | {run.seconds:.1f} | {run.peak_megabytes:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000, help="of the tables; 0 leaves them out")
    parser.add_argument("--join-rows", type=int, default=100_000_000, help="0 leaves the join out")
    parser.add_argument("--memory-limit", default="2G", help="of the join")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    if args.rows:
        fit = partial(fit_clicks, model=args.scratch / "model.json", columns=LOG_COLUMNS)
        plain = partial(fit, synthetic_logs(args.scratch, args.rows))
        print("| table | seconds | over plain files | peak MB | over plain files |")
        for name, table in tables(args.scratch, args.rows).items():
            compare(name, partial(fit, table), plain, args.repeats)
    if args.join_rows:
        join(args.scratch, args.join_rows, args.memory_limit)


if __name__ == "__main__":
    main()
