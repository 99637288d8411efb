"""`levelset.anomaly` and `levelset.match`."""

import pickle

import levelset
import numpy as np
import pandas as pd
import polars as pl
import pytest


@pytest.fixture
def rows():
    rng, count = np.random.default_rng(1), 360
    ids, label = np.arange(count), np.arange(count) % 20 == 0
    a, y = rng.normal(size=count) + 5 * label, rng.random(count)
    columns = {"id": ids, "a": a, "s": a + rng.random(count), "label": label, "shop": np.array(["x", "y"])[ids % 2]}
    edges = {"i": ids // 6, "l": ids // 3 % 2, "r": ids % 3, "y": y, "p": (y + rng.random(count)) / 2}
    return pd.DataFrame(columns | edges, index=ids + 1000)


EDGES = {"instance": "i", "left": "l", "right": "r", "prediction": "p", "label": "y"}


@pytest.mark.parametrize(
    ("function", "keywords", "line"),
    [
        (
            levelset.anomaly.threshold,
            {"score": ["s", "a"], "costs": (1, 5)},
            "anomaly threshold --score s --score a --costs 1,5",
        ),
        (levelset.anomaly.context, {"value": "s", "by": ["a", "shop"]}, "anomaly context --value s --by a,shop"),
        (
            levelset.anomaly.rank,
            {"features": "a,s", "label": "label", "prediction": "p"},
            "anomaly rank --features a,s --label label --prediction p",
        ),
        (
            levelset.match,
            EDGES | {"rule": {"low": "p*(r+1)"}},
            "match --instance i --left l --right r --prediction p --label y --rule low=p*(r+1)",
        ),
    ],
)
def test_a_model_its_summary_and_its_rows_are_the_programs(function, keywords, line, rows, program, tmp_path):
    path, stored, out = tmp_path / "rows.parquet", tmp_path / "model.json", tmp_path / "out.parquet"
    rows.to_parquet(path)
    model = function(rows, row_id="id", **keywords)
    assert model.summary == program(*line.split(), "--input", path, "--row-id", "id", "--model", stored)
    assert model == levelset.load(stored) == pickle.loads(pickle.dumps(model))
    assert "Made a model" in repr(model) and line.split(" --")[0] in repr(levelset.load(stored))

    added = program("apply", "--input", path, "--model", stored, "--output", out)["columns"]
    wanted = pd.read_parquet(out)
    pd.testing.assert_frame_equal(model.apply(rows), wanted)
    assert model.apply(pl.from_pandas(rows))[added[0]].to_list() == list(wanted[added[0]])
    if function is levelset.match:
        with pytest.raises(levelset.InputError, match="all the edges"):
            model.predict_one(rows.iloc[0].to_dict())
    else:
        assert model.predict_one(rows.iloc[0].to_dict()) == wanted[added].iloc[0].to_dict()


def test_a_round_of_labelling_returns_the_rows_to_label(rows, tmp_path):
    keywords = {"features": ["a"], "score": "s", "row_id": "id", "state": tmp_path / "state", "batch": 5}
    labels = None
    for number in (1, 2, 3):
        model = levelset.anomaly.label(rows.drop(columns="label"), labels=labels, **keywords)
        assert model.summary["round"] == number and len(model.rows) == 5
        labels = pd.concat([labels, rows.loc[model.rows.index, ["id", "label"]]])
    assert labels["id"].is_unique
    scored = model.apply(rows)
    assert scored["anomaly_probability"][rows["label"]].mean() > 0.5 and scored["abstain"].dtype == bool


def test_a_failed_estimate_is_an_error_that_names_the_keyword(rows):
    with pytest.raises(levelset.InputError, match="could not be estimated.*`contamination`"):
        levelset.anomaly.threshold(rows, score="id % 2")
