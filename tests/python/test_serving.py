"""`predict_one`, `apply` in memory and onnxruntime, each against the program's `apply`."""

import datetime
import json
import math
import statistics
import uuid

import levelset
import models
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rows

NOT_EXPORTED = {
    "adaptive": [
        *models.SETS,
        "--by",
        "shop,Flag",
        "--method",
        "adaptive",
        "--always-select",
        "--class-score=probability",
    ],
    "outliers": ["--score", "spend", "--by", "Flag", "--method", "adaptive", "--outliers"],
}
UNCHANGED = levelset.Model(json.dumps(models.model("span", models.LOGIT, [], [])))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    pq.write_table(rows.make(8000, seed=1), folder / "old.parquet")
    pq.write_table(rows.make(1000, seed=2, is_new=True), folder / "new.parquet")
    return folder


def write_model(name, folder, program):
    path, conformal = folder / f"{name}.json", models.CONFORMAL | NOT_EXPORTED
    if name in models.FITTED:
        program("fit", "--input", folder / "old.parquet", "--holdout", 0, "--model", path, *models.FITTED[name])
    elif name in conformal:
        program("conformal", "--input", folder / "old.parquet", "--model", path, *conformal[name])
    else:
        path.write_text(json.dumps(models.WRITTEN[name]()))
    return path


def as_matrix(lists):
    """A null list is a row of NaN."""
    length = max(len(own or []) for own in lists)
    return np.array([[None] * length if own is None else own for own in lists], float)


def feed(table, name, kind):
    """An input as a user would make it. An expression that the graph leaves to its caller is computed by a query."""
    if name not in table.column_names:
        query = f"SELECT {name} AS value, 0.5 AS p FROM t"
        table, name = UNCHANGED.apply(source={"t": table}, query=query), "value"
    values = table[name].to_pylist()
    if pa.types.is_list(table[name].type):
        return as_matrix(values)
    if kind == "tensor(double)":
        return np.array([math.nan if value is None else float(value) for value in values])
    return np.array(["__null__" if value is None or value != value else str(value) for value in values], object)


def run_onnx(model, table, path):
    summary = levelset.export(model, onnx=path, column=["a + b"]).summary
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    assert [one.name for one in session.get_inputs()] == [one["name"] for one in summary["inputs"]]
    outputs = session.run(None, {one.name: feed(table, one.name, one.type) for one in session.get_inputs()})
    return dict(zip(summary["columns"], outputs, strict=True)), summary


@pytest.mark.parametrize("name", [*models.FITTED, *models.CONFORMAL, *models.WRITTEN, *NOT_EXPORTED])
def test_every_way_to_serve_gives_what_apply_gives(name, folder, program, tmp_path):
    path, table = write_model(name, folder, program), pq.read_table(folder / "new.parquet")
    flags = ["--input", folder / "new.parquet", "--model", path, "--output", tmp_path / "rows.parquet"]
    summary = program("apply", *flags, "--skip-invalid")
    expected, model = pq.read_table(tmp_path / "rows.parquet").select(summary["columns"]), levelset.load(path)
    assert model.apply(table, skip_invalid=True).select(summary["columns"]).to_pylist() == expected.to_pylist()

    refused = 0
    for row, wanted in zip(table[:150].to_pylist(), expected.to_pylist(), strict=False):
        try:
            assert model.predict_one(row) == wanted, row
        except levelset.InputError:
            assert set(wanted.values()) == {None}
            refused += 1
    assert refused == summary["rows"]["invalid"] or expected.column_names == ["prediction_set"] and 0 < refused < 10

    if name in NOT_EXPORTED:
        with pytest.raises(levelset.InputError, match="cannot be exported"):
            levelset.export(model, onnx=tmp_path / "model.onnx")
        return
    if name in ("predicates", "respelt"):
        # The graph's stated limits: whole numbers beyond a double, and numerals with added zeros.
        usual = {"huge": table["id"], "numeric": table["numeric"].cast(pa.int64()), "numeral": table["clicks"]}
        table = pa.table(dict(zip(table.column_names, table.columns, strict=True)) | usual)
        expected = model.apply(table, skip_invalid=True)
    if "--embedding" in models.FITTED.get(name, []):
        # A tensor cannot hold a list of another length.
        for column in ("vector", "chances"):
            lengths = [None if own is None else len(own) for own in table[column].to_pylist()]
            usual = statistics.mode(lengths)
            is_kept = [length in (None, usual) for length in lengths]
            table, expected = table.filter(is_kept), expected.filter(is_kept)
    for column, got in run_onnx(model, table, tmp_path / "model.onnx")[0].items():
        wanted = expected[column].to_pylist()
        if column == "prediction_set":
            assert got.tolist() == [[one in (own or []) for one in rows.CLASSES] for own in wanted]
        else:
            wanted = as_matrix(wanted) if pa.types.is_list(expected[column].type) else np.array(wanted, float)
            # A model that reads no column has one value for all rows.
            got = np.repeat(got, len(wanted)) if name == "replicable" else got
            np.testing.assert_allclose(got, wanted, rtol=1e-12, atol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("scale", "invert"),
    [
        (models.LOGIT, lambda linked: 1 / (1 + np.exp(-linked))),
        ({"link": "log", "origin": 0.3, "step": 0.0013, "clamp": [1e-7, 1e7]}, np.exp),
        ({"link": "identity", "origin": -0.7, "step": 0.003, "clamp": [-100, 100]}, lambda linked: linked),
    ],
)
def test_onnx_agrees_on_the_edges_of_bands(scale, invert, tmp_path):
    levels = np.arange(-9000, 9000, 9)
    patches = [{"when": [], "levels": [int(level), int(level) + 3], "shift": 40} for level in levels]
    model = levelset.Model(json.dumps(models.model("span", scale, [{"patches": patches}], []) | {"property": "mean"}))
    edges = invert(scale["origin"] + (levels - 0.5) * scale["step"])
    table = pa.table({"p": (edges[:, None] + np.spacing(edges)[:, None] * np.arange(-12, 13)).ravel()})
    wanted = model.apply(table)["calibrated"].to_numpy()
    has_moved = (wanted != table["p"].to_numpy()).reshape(len(edges), -1)
    assert (has_moved.any(axis=1) & ~has_moved.all(axis=1)).mean() > 0.8
    np.testing.assert_allclose(run_onnx(model, table, tmp_path / "m.onnx")[0]["calibrated"], wanted, rtol=1e-12)


def test_onnx_takes_columns_and_says_which_expressions_it_does_not(logs, tmp_path):
    groups = {"old": "age > 60 AND shop <> 'south'", "n": "shop LIKE 'n%'"}
    model = levelset.fit(logs, label="y", prediction="p * 1", by=["upper(shop)", "age > 40"], group=groups)
    table = pa.Table.from_pandas(logs)
    outputs, summary = run_onnx(model, table, tmp_path / "model.onnx")
    np.testing.assert_allclose(outputs["calibrated"], model.apply(logs).calibrated, rtol=1e-12)
    inputs = {one["name"]: one["type"] for one in summary["inputs"]}
    assert inputs == {"p": "double", "upper(shop)": "string", "age": "double", "shop": "string", groups["n"]: "double"}
    assert [note.split("`")[1] for note in summary["notes"]] == ["upper(shop)", groups["n"]]
    model.save(tmp_path / "model.json")
    with pytest.raises(levelset.InputError, match="would replace"):
        levelset.export(tmp_path / "model.json", onnx=tmp_path / "model.json")


def test_a_randomised_set_needs_apply(logs):
    classes = {"true": "p", "false": "1 - p"}
    model = levelset.conformal(logs, label="y", class_probability=classes, class_score="cumulative", method="split")
    with pytest.raises(levelset.InputError, match="needs `apply`"):
        model.predict_one({"p": 0.2})
    in_memory, as_a_job = model.apply(logs, row_id="id"), model.apply(logs, row_id="id", memory_limit="1G")
    assert list(in_memory.prediction_set) == list(as_a_job.prediction_set)


def kinds_of_category():
    days = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03"])
    return {
        "uuid": pd.Series([uuid.UUID(int=number) for number in range(3)]),
        "timestamp": pd.Series(days),
        "duration": pd.Series(days - days[0]),
        "time": pd.Series([datetime.time(hour, microsecond=500_000) for hour in range(3)]),
        "bytes": pd.Series([b"a", b"b", b"c"]),
        "float32": pd.Series([0.1, 0.2, 0.3], dtype="float32"),
        "period": pd.Series(pd.period_range("2024-01", periods=3, freq="M")).astype("category"),
        "cut": pd.Series(pd.cut([1, 2, 3], [0, 1, 2, 3])),
    }


@pytest.mark.parametrize("kind", kinds_of_category())
def test_one_row_has_the_categories_of_a_frame(logs, kind):
    logs["code"] = kinds_of_category()[kind].iloc[pd.factorize(logs.shop)[0]].array
    model = levelset.fit(logs, label="y", prediction="p", by="code", categorical="code")
    applied, at = model.apply(logs), (logs.shop == "north").argmax()
    assert applied.calibrated[at] > logs.p[at] + 0.1
    for value in (logs.code[at], logs.code.to_numpy()[at]):
        assert model.predict_one({"p": logs.p[at], "code": value})["calibrated"] == applied.calibrated[at]


def test_a_uuid_is_one_category_as_bytes_and_as_text(logs, tmp_path):
    codes = [uuid.UUID(int=int(code)) for code in pd.factorize(logs.shop)[0]]
    table = pa.table(logs).append_column("code", pa.array([code.bytes for code in codes], pa.uuid()))
    pq.write_table(table, tmp_path / "logs.parquet")
    keywords = {"label": "y", "prediction": "p", "by": "code", "row_id": "id"}
    model = levelset.fit(logs.assign(code=[str(code) for code in codes]), **keywords)
    assert levelset.fit(table, **keywords) == model
    assert levelset.fit(source={"t": tmp_path / "logs.parquet"}, query="SELECT * FROM t", **keywords) == model
    # Models of format 1 may have them without dashes.
    old = levelset.Model(model.to_json().replace("00000000-0000-0000-0000-", "0" * 20))
    assert old != model and old.apply(table) == model.apply(table)


@pytest.mark.parametrize("missing", [None, math.nan, pd.NaT])
def test_a_missing_value_is_null_in_sql_too(logs, missing):
    groups = {
        "north": "upper(shop) LIKE 'NOR%' OR shop IN ('x', 'y')",
        "late": "date_part('dow', day) = 6 OR date_trunc('month', day) > DATE '2025-01-01' OR day > DATE '2025-03-09'",
    }
    model = levelset.fit(logs, label="y", prediction="p", group=groups)
    logs.loc[0, ["shop", "day"]] = None
    expected, row = model.apply(logs).calibrated[0], {"p": logs.p[0], "shop": missing, "day": missing}
    assert model.predict_one(row)["calibrated"] == expected
    assert model.apply(pd.DataFrame([row])).calibrated[0] == expected


def test_unseen_categories_in_a_frame_are_logged(logs, model, caplog):
    model.apply(logs)
    model.apply(logs.assign(shop=logs.shop.str.upper()))
    assert caplog.messages == ["Rows with a `shop` that the model does not list: 6000."]


@pytest.mark.parametrize("sql", ["shop < other", "coalesce(shop, other) = other", "shop BETWEEN other AND other"])
def test_onnx_does_not_take_text_for_numbers(logs, sql, tmp_path):
    logs["other"] = "north" if "<" not in sql else "o"
    model = levelset.fit(logs, label="y", prediction="p", group={"chosen": sql})
    inputs = levelset.export(model, onnx=tmp_path / "model.onnx").summary["inputs"]
    assert [one["name"] for one in inputs] == ["p", sql]
