"""Each kind of frame gives the program's model, and comes back as it came."""

import datetime
import subprocess
import sys

import duckdb
import levelset
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


# How each kind is made from pandas, and how it is turned back.
KINDS = {
    "pandas": (lambda frame: frame, lambda frame: frame),
    "objects": (lambda frame: frame.astype({"shop": object, "age": object}), lambda frame: frame),
    "categories": (lambda frame: frame.astype({"shop": "category", "age": "Int32"}), lambda frame: frame),
    "polars": (pl.from_pandas, pl.DataFrame.to_pandas),
    "lazy": (lambda frame: pl.from_pandas(frame).lazy().cast({"shop": pl.Categorical}), lambda own: own.collect()),
    "table": (lambda frame: pa.Table.from_batches(arrow(frame).to_batches(700)), pa.Table.to_pandas),
    "batch": (lambda frame: arrow(frame).combine_chunks().to_batches()[0], pa.RecordBatch.to_pandas),
    "reader": (lambda frame: arrow(frame).to_reader(), lambda reader: reader.read_pandas()),
    "duckdb": (lambda frame: duckdb.from_arrow(arrow(frame)), lambda relation: relation.df()),
    "lists": (lambda frame: frame.to_dict("list"), pd.DataFrame),
    "arrays": (lambda frame: {name: values.to_numpy() for name, values in frame.items()}, pd.DataFrame),
}


@pytest.fixture(scope="module")
def expected(program, shared_logs, tmp_path_factory):
    """The program's model, summary and output, from the same rows in another order."""
    folder = tmp_path_factory.mktemp("program")
    shared_logs.sample(frac=1, random_state=1).to_parquet(folder / "logs.parquet", index=False)
    shared = ["--input", folder / "logs.parquet", "--model", folder / "model.json"]
    summary = program("fit", *shared, *"--label y --prediction p --by shop,age --row-id id".split())
    program("apply", *shared, "--output", folder / "rows.parquet")
    output = pq.read_table(folder / "rows.parquet").sort_by("id")["calibrated"].to_pylist()
    return (folder / "model.json").read_text(), summary, output


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_gives_the_programs_model_and_comes_back_as_it_came(kind, logs, clicks, expected):
    (make, back), (text, summary, output) = KINDS[kind], expected
    model = levelset.fit(make(logs), **clicks)
    assert model.to_json() == text
    assert model.summary["holdout"] == summary["holdout"]
    applied = model.apply(make(logs))
    assert type(applied) is type(make(logs))
    applied = back(applied)
    assert list(applied.columns) == [*logs.columns, "calibrated"]
    assert list(applied["calibrated"]) == output
    some = back(model.apply(make(logs), where="age > 70", output_prefix="my_"))
    assert list(some["id"]) == list(logs.id[logs.age > 70])
    assert list(some["my_calibrated"]) == [output[row] for row in some["id"]]


def test_paths_and_a_cursor(logs, clicks, model, expected, tmp_path):
    logs[:100].to_parquet(tmp_path / "a.parquet")
    logs[100:].to_parquet(tmp_path / "b.parquet")
    for rows in (tmp_path, [tmp_path / "a.parquet", str(tmp_path / "b.parquet")], duckdb.execute("FROM logs")):
        assert levelset.fit(rows, **clicks) == model
    assert model.apply(tmp_path)["calibrated"].to_pylist() == expected[2]
    written = model.apply(logs, output=tmp_path / "out", partition_by="shop")
    assert written.summary["rows"]["read"] == len(logs)
    assert pq.read_table(tmp_path / "out").sort_by("id")["calibrated"].to_pylist() == expected[2]


def test_pandas_keeps_its_index_and_its_odd_columns(logs, clicks, model):
    odd = logs.set_index("id").sample(frac=1, random_state=2)
    odd["junk"], odd[7] = [object(), 1, "a"] * 2000, 1j
    assert levelset.fit(odd, **clicks) == model
    repeated = odd.set_axis([1, 0] * 3000)
    for frame in (odd, repeated, odd[:0]):
        applied = model.apply(frame)
        pd.testing.assert_frame_equal(applied.drop(columns="calibrated"), frame)
        assert list(applied.calibrated) == list(model.apply(logs).calibrated[odd.index[: len(frame)]])
    applied = model.apply(logs)
    applied.loc[0, "calibrated"] = 0
    assert "calibrated" not in logs


def test_many_rows_keep_their_order_on_any_threads(logs, model):
    many = pd.concat([logs] * 8, ignore_index=True)
    assert list(model.apply(many, threads=3).calibrated) == list(model.apply(logs).calibrated) * 8
    many.loc[40_000, "p"] = 7
    with pytest.raises(levelset.InputError, match="row 40001,.*skip_invalid=True"):
        model.apply(many)
    assert list(np.flatnonzero(model.apply(many, skip_invalid=True).calibrated.isna())) == [40_000]


def test_a_category_of_mixed_objects_matches_by_value(logs, clicks):
    logs["shop"] = logs.shop.map({"north": 1, "south": 2, "São Paulo": 3})
    model = levelset.fit(logs, **clicks, categorical="shop")
    mixed = logs.assign(shop=[str(shop) if row % 2 else shop for row, shop in enumerate(logs.shop)])
    assert list(model.apply(mixed).calibrated) == list(model.apply(logs).calibrated)


def test_frames_can_be_joined(logs, clicks, model):
    sources = {"p": logs.drop(columns="y"), "o": pl.from_pandas(logs[["id", "y"]][::-1])}
    assert levelset.fit(source=sources, query="SELECT * FROM p JOIN o USING (id)", **clicks) == model


def test_nested_values_and_times_in_one_row(logs):
    logs["scores"] = [[1 - p, p] for p in logs.p]
    logs["at"] = (logs.day + pd.to_timedelta(5 * (logs.shop == "north"), "h")).dt.tz_localize("Asia/Tokyo")
    model = levelset.fit(logs, label="y", prediction="scores[2]", group={"at=5": 'extract(hour FROM "at") = 5'})
    assert model.summary["worst_groups"][0]["name"] == "at=5"
    for row, wanted in zip(logs[:20].to_dict("records"), model.apply(logs).calibrated, strict=False):
        assert isinstance(row["at"], datetime.datetime)
        assert model.predict_one(row | {"junk": object()}) == {"calibrated": wanted}


def test_no_frame_library_is_needed():
    script = """
import sys
sys.modules.update(dict.fromkeys(["numpy", "pandas", "polars", "pyarrow"]))
import levelset
rows = {"p": [0.2] * 900, "y": [1, 1, 0] * 300}
print(round(levelset.fit(rows, label="y", prediction="p").apply(rows)["calibrated"][0], 1))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "0.7\n"


def test_a_polars_frame_of_large_chunks_keeps_its_rows_and_their_order(shared_logs):
    model = levelset.fit(shared_logs, label="y", prediction="p", by=["shop", "age"])
    parts = [shared_logs.sample(rows, replace=True, random_state=rows) for rows in (9000, 12000, 8500)]
    chunked = pl.concat(map(pl.from_pandas, parts), rechunk=False)
    assert chunked.n_chunks() == 3
    assert model.apply(chunked)["calibrated"].to_list() == model.apply(pd.concat(parts))["calibrated"].to_list()
