"""Class probabilities, embeddings and `decide`, from frames, row by row and as ONNX."""

import levelset
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

NAMES = ["cat", "dog", "eel", "fox"]
COLUMNS = {name: f"p_{name}" for name in NAMES}


def softmax(logits):
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def animals(count, seed):
    """The logged probabilities are too sharp, miss the cats on tv, and miss the dogs in one part of the embedding."""
    rng = np.random.default_rng(seed)
    logits, device, z = 1.5 * rng.normal(size=(count, 4)), rng.choice(["tv", "web"], count), rng.normal(size=(count, 6))
    z[:, 0] += 8 * (rng.random(count) < 0.3)
    logged = softmax(1.5 * logits)
    truth = softmax(logits + np.outer(device == "tv", [1.5, 0, 0, 0]) + np.outer(z[:, 0] > 4, [0, 2, 0, 0]))
    label = (rng.random(count)[:, None] > truth.cumsum(axis=1)).sum(axis=1)
    rows = pd.DataFrame(logged, columns=list(COLUMNS.values()))
    rows = rows.assign(p=list(logged), z=list(z), device=device, animal=np.array(NAMES)[label], is_dog=label == 1)
    return rows, truth


@pytest.fixture(scope="module")
def old():
    return animals(8000, 1)[0]


def test_every_kind_of_frame_and_one_row_get_the_same_probabilities(old):
    new, truth = animals(2000, 2)
    model = levelset.fit(old, label="animal", class_probabilities="p", classes=NAMES, by="device", embedding="z")
    calibrated = np.stack(model.apply(new).calibrated)
    assert np.abs(calibrated - truth).mean() < np.abs(np.stack(new.p) - truth).mean() / 3
    assert np.abs(calibrated.sum(axis=1) - 1).max() < 1e-12
    table = pa.Table.from_pandas(new)
    assert model.apply(table)["calibrated"].to_pylist() == calibrated.tolist()
    assert model.apply(pl.from_arrow(table))["calibrated"].to_list() == calibrated.tolist()
    assert model.predict_one(new.iloc[7].to_dict()) == {"calibrated": calibrated[7].tolist()}
    assert "reads p, device, z" in repr(levelset.Model(model.to_json()))


@pytest.mark.parametrize(
    "keywords",
    [
        {"class_probability": COLUMNS, "by": "device"},
        {"class_probabilities": "p", "classes": NAMES, "by": "device", "embedding": "z", "method": "boost"},
        {"class_probabilities": "p", "classes": NAMES, "embedding": "z", "method": "local"},
        {"prediction": "p_dog", "label": "is_dog", "by": "device", "embedding": "z", "method": "boost"},
    ],
)
def test_onnx_gives_what_apply_does(old, keywords, tmp_path):
    model, new = levelset.fit(old, **{"label": "animal", "tolerance": 0.05, **keywords}), animals(500, 3)[0]
    new.loc[:4, "z"] = None
    new.z[5][2], new.z[6][1] = np.nan, np.inf
    exported = levelset.export(model, onnx=tmp_path / "model.onnx").summary
    feeds = {}
    for one in exported["inputs"]:
        values = new[one["name"]]
        if "length" in one:
            feeds[one["name"]] = np.stack([np.full(one["length"], np.nan) if own is None else own for own in values])
        else:
            feeds[one["name"]] = values.to_numpy(dtype=object if one["type"] == "string" else float)
    outputs, applied = (
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feeds),
        model.apply(new, skip_invalid=True),
    )
    assert model.summary["patches"] > 1
    for name, output in zip(exported["columns"], outputs, strict=True):
        valid = applied[name].notna().to_numpy()
        assert np.flatnonzero(~valid).tolist() == [5, 6] * ("embedding" in keywords) and np.isnan(output[~valid]).all()
        assert np.abs(output[valid] - np.stack(applied[name][valid])).max() < 1e-9


def test_decide_abstains_and_names_the_class(old):
    model = levelset.decide(old, label="animal", class_probability=COLUMNS, max_error=0.3, by="device")
    new = model.apply(animals(20000, 4)[0])
    answered = new[~new.abstain.astype(bool)]
    assert 0.2 < len(answered) / len(new) < 0.9
    assert 0.22 < (answered.decision != answered.animal).mean() < 0.31
    assert new.decision[new.abstain.astype(bool)].isna().all()
    assert model.predict_one(answered.iloc[0].to_dict()) == {"decision": answered.decision.iloc[0], "abstain": False}
    with pytest.raises(levelset.InputError, match="exactly one of `accept`"):
        levelset.decide(old, class_probability=COLUMNS)
