"""What a tenfold growth in rows, columns, values, named groups, periods, patches or files costs."""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import LOG_COLUMNS, Run, fit_clicks, levelset, synthetic_logs

ROWS = 1_000_000
ROLES = ["--label", "y", "--prediction", "p"]


def table(columns: int = 2, values: int = 10) -> pa.Table:
    """Columns c0, c1, … of text. The first two have effects that the prediction misses."""
    rng = np.random.default_rng(0)
    codes = [rng.integers(0, values if column == 0 else 10, ROWS) for column in range(columns)]
    logit = rng.normal(size=ROWS) - 1
    truth = logit + 0.3 * np.sin(codes[0]) + 0.3 * np.cos(codes[1])
    named = {f"c{column}": pa.array(own).cast(pa.string()) for column, own in enumerate(codes)}
    return pa.table({"p": 1 / (1 + np.exp(-logit)), "y": rng.random(ROWS) < 1 / (1 + np.exp(-truth)), **named})


def fit(folder: Path, rows: pa.Table, *flags: object) -> Run:
    pq.write_table(rows, folder / "rows.parquet", row_group_size=1 << 17)
    return levelset("fit", "--input", folder / "rows.parquet", *ROLES, "--model", folder / "model.json", *flags)


def rows(folder: Path, count: int) -> Run:
    return fit_clicks(synthetic_logs(folder.parent, count), folder / "model.json", LOG_COLUMNS)


def periods(folder: Path, count: int) -> Run:
    days = pa.array(np.arange(ROWS) * count // ROWS)
    return fit(folder, table(5).append_column("day", days), "--by", "c0,c1,c2,c3,c4", "--time", "day")


def columns(*flags: object) -> Callable[[Path, int], Run]:
    return lambda folder, count: fit(folder, table(count), "--by", ",".join(f"c{k}" for k in range(count)), *flags)


def values(folder: Path, count: int) -> Run:
    return fit(folder, table(values=count), "--by", "c0,c1")


def named_groups(folder: Path, count: int) -> Run:
    return fit(folder, table(values=1000), *(f"--group=g{k}=c0 = '{k}' OR c1 = '{k % 10}'" for k in range(count)))


def patches(folder: Path, count: int) -> Run:
    """`apply`, with four rounds of made-up patches."""
    fit(folder, table(values=1000), "--by", "c0,c1")
    model = json.loads((folder / "model.json").read_text())
    whens = [[{"column": "c0", "in": [str(k // 10)]}, {"column": "c1", "in": [str(k % 10)]}] for k in range(count // 4)]
    model["rounds"] = [{"patches": [{"when": when, "levels": [-2000, 0], "shift": 5} for when in whens]}] * 4
    (folder / "model.json").write_text(json.dumps(model))
    files = ["--input", folder / "rows.parquet", "--model", folder / "model.json", "--output", folder / "output"]
    return levelset("apply", *files)


def files(folder: Path, count: int) -> Run:
    """Each has ten rows."""
    rows, logs = table(), folder / "logs"
    logs.mkdir()
    for file in range(count):
        pq.write_table(rows.slice(10 * file, 10), logs / f"{file}.parquet")
    return levelset("fit", "--input", logs, *ROLES, "--by", "c0,c1", "--model", folder / "model.json")


def main() -> None:
    dimensions: dict[str, tuple[Callable[[Path, int], Run], list[int]]] = {
        "rows": (rows, [10_000_000, 100_000_000]),
        "periods": (periods, [100, 1000]),
        "columns, depth 1": (columns("--depth", 1), [10, 100]),
        "columns, depth 2": (columns(), [10, 100]),
        "columns, boost": (columns("--method", "boost"), [10, 100]),
        "values of a column": (values, [1000, 10_000, 100_000, 1_000_000]),
        "named groups": (named_groups, [100, 1000]),
        "patches in apply": (patches, [4000, 40_000]),
        "files": (files, [10_000, 100_000]),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--only", default="", help="dimensions whose name has this")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    for name, (run, counts) in dimensions.items():
        for count in counts if args.only in name else []:
            with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
                result = run(Path(folder), count)
            print(f"| {name} | {count:,} | {result.seconds:.2f} s | {result.peak_megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
