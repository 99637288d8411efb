"""The installed Python package: a fit from a frame beside one from Parquet, and what one row costs."""

import argparse
import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import levelset
import numpy as np
import onnxruntime
import polars as pl
import pyarrow.parquet as pq
from common import LOG_COLUMNS, ROOT, synthetic_logs


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def fits(logs: Path, repeats: int) -> None:
    def fit(rows: object) -> levelset.Model:
        return levelset.fit(rows, label="click", prediction="p_click", by=LOG_COLUMNS)

    table = pq.read_table(logs, columns=["click", "p_click", *LOG_COLUMNS])
    frames: dict[str, Callable[[], object]] = {
        "pyarrow": lambda: table,
        "polars": lambda: pl.from_arrow(table),
        "pandas": table.to_pandas,
        "pandas, with categories": partial(table.to_pandas, strings_to_categorical=True),
    }
    print("| a fit from | seconds | over Parquet |")
    for name, make in frames.items():
        frame = make()
        runs = [[seconds(partial(fit, rows)) for rows in (frame, logs)] for _ in range(repeats)]
        own, parquet = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {own:.2f} | {own / parquet:.2f} |", flush=True)


def one_row(scratch: Path) -> None:
    flights, columns = ROOT / "examples" / "flights.parquet", "carrier,origin,dest,weekday,month,hour,distance"
    model = levelset.fit(flights, label="late", prediction="p_late", by=columns)
    with_sql = levelset.fit(flights, label="late", prediction="p_late", by=columns, group={"evening": "hour >= 18"})
    rows = pq.read_table(flights, columns=model.inputs)[:1000].to_pylist()
    levelset.export(model, onnx=scratch / "model.onnx")
    session = onnxruntime.InferenceSession(scratch / "model.onnx")
    types = {one.name: float if one.type == "tensor(double)" else object for one in session.get_inputs()}
    feed = {name: np.array([row[name] for row in rows], kind) for name, kind in types.items()}
    feeds = [{name: values[at : at + 1] for name, values in feed.items()} for at in range(len(rows))]
    ways: dict[str, Callable[[], object]] = {
        "`predict_one`": lambda: [model.predict_one(row) for row in rows],
        "`predict_one`, with a group in SQL": lambda: [with_sql.predict_one(row) for row in rows],
        "onnxruntime, one row": lambda: [session.run(None, one) for one in feeds],
        "onnxruntime, 1,000 rows at a time": lambda: session.run(None, feed),
    }
    print("| way | µs a row |")
    for name, work in ways.items():
        print(f"| {name} | {1e6 * statistics.median(timeit.repeat(work, number=1, repeat=9)) / len(rows):.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000, help="of the fits; 0 leaves them out")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    one_row(args.scratch)
    if args.rows:
        fits(synthetic_logs(args.scratch, args.rows), args.repeats)


if __name__ == "__main__":
    main()
