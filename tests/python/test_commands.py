"""Keywords, results and errors."""

import functools
import html
import json
import logging
import pickle
import re
import subprocess
import sys

import levelset
import pandas as pd
import pytest
from levelset import _decision_keywords, _internal, _keywords


@pytest.fixture
def files(logs, model, tmp_path):
    logs.to_parquet(tmp_path / "logs.parquet")
    model.save(tmp_path / "model.json")
    return tmp_path / "logs.parquet", tmp_path / "model.json"


def test_each_command_is_a_function_whose_typed_keywords_are_its_flags():
    listed = subprocess.run([sys.executable, "-m", "levelset", "--help"], capture_output=True, text=True, check=True)
    commands = set(re.findall(r"^  (\w+)  +[A-Z]", listed.stdout, re.MULTILINE)) - {"completions", "help"}
    assert len(commands) >= 12
    for command in commands - {"anomaly"} | {f"anomaly {word}" for word in levelset.anomaly.__all__}:
        flags = {keyword.name for keyword in _internal.keywords_of(command)}
        types = vars(_keywords) | vars(_decision_keywords)
        typed = set(types[command.title().replace(" ", "")].__annotations__) - {"progress"}
        assert typed == flags - ({"model"} if command in ("apply", "export") else set()), command
        documented = functools.reduce(getattr, command.split(), levelset).__doc__
        assert all(f"{flag}: " in documented for flag in flags) and "--" not in documented


@pytest.mark.parametrize(
    ("command", "keywords", "flags"),
    [
        ("audit", {"tolerance": "2%", "gate": True, "depth": 1}, "--tolerance 2% --depth 1"),
        ("monitor", {"time": "day", "recent": 2}, "--time day --recent 2"),
        ("prevalence", {"per": "shop"}, "--per shop"),
        ("explain", {"max_rows": 0}, "--max-rows 0"),
    ],
)
def test_a_summary_is_the_programs(command, keywords, flags, program, logs, model, files):
    wanted = program(command, "--input", files[0], "--model", files[1], "--row-id", "id", *flags.split())
    for given in (model, files[1]):
        assert getattr(levelset, command)(logs, model=given, row_id="id", **keywords).summary == wanted


def test_a_gate_is_reported(logs, clicks, model, tmp_path):
    assert levelset.audit(logs, **clicks, gate=True).gate_failed
    calibrated = model.apply(logs)
    kept = levelset.fit(calibrated, **clicks | {"prediction": "calibrated"}, gate=True, model=tmp_path / "m.json")
    assert kept.gate_failed and not model.gate_failed and not (tmp_path / "m.json").exists()


def test_compare_takes_models(logs, clicks, model):
    coarse = levelset.fit(logs, **clicks | {"by": "age"})
    compared = levelset.compare(logs, model=[coarse, model]).summary["models"]
    assert [one["name"] for one in compared[1:]] == ["model-1.json", "model-2.json"]
    assert compared[0]["loss"] > compared[1]["loss"] > compared[2]["loss"]
    assert levelset.fit(logs, **clicks, against=coarse).summary["against"]["outcome"] == "better"


def test_conformal_with_dicts_and_a_plan(program, logs, files, tmp_path):
    logs["y"] = logs.y.map({True: "<=50K", False: "more"})
    model = levelset.conformal(logs, label="y", class_probability={"<=50K": "p * 1", "more": "1 - p"}, by="shop")
    sets = model.apply(logs).prediction_set
    assert sum(label in own for label, own in zip(logs.y, sets, strict=True)) / len(logs) == pytest.approx(
        0.9, abs=0.02
    )
    planned = levelset.conformal(method="replicable", plan=True)
    assert planned.summary == program("conformal", "--method", "replicable", "--plan")


def test_online_returns_its_rows(program, logs, files, tmp_path):
    flags = "--order-by id --label y --prediction p --by shop --edges age=30,60 --where age>20".split()
    program("online", "--input", files[0], *flags, "--by", "age", "--output", tmp_path / "rows.parquet")
    keywords = {"label": "y", "prediction": "p", "by": "shop,age", "edges": {"age": [30, 60]}, "where": "age>20"}
    rows = levelset.online(logs, order_by="id", **keywords).rows
    assert list(rows.index) == list(logs.index[logs.age > 20])
    assert list(rows.calibrated) == list(pd.read_parquet(tmp_path / "rows.parquet").calibrated)


def test_export_a_plan_and_a_written_summary(program, logs, clicks, model, files, tmp_path):
    wanted = program("export", "--model", files[1], "--sql", "duckdb", "--table", "logs")
    assert levelset.export(model, sql="duckdb", table="logs").summary == wanted
    assert "DataSourceExec" in levelset.fit(logs, **clicks, explain=True).summary["plan"]
    audit = levelset.audit(logs, **clicks, summary=tmp_path / "summary.json")
    assert json.loads((tmp_path / "summary.json").read_text()) == audit.summary
    assert levelset.properties().summary == program("properties")


def test_a_model_is_saved_loaded_and_pickled(logs, model, files, root):
    loaded, unpickled = levelset.load(files[1]), pickle.loads(pickle.dumps(model))
    assert loaded == model == unpickled and unpickled.summary == model.summary and loaded.summary == {}
    assert list(unpickled.apply(logs).calibrated) == list(levelset.apply(logs, model=files[1]).calibrated)
    assert "shop = north" in repr(loaded)
    with pytest.raises(levelset.InputError, match="not a levelset model"):
        levelset.load(root / "README.md")


def test_results_show_their_reports_and_keep_text_as_text(logs, clicks):
    logs["shop"] = logs.shop.replace("north", '"><b>north')
    for result in (levelset.fit(logs, **clicks), levelset.audit(logs, **clicks)):
        page = html.unescape(re.fullmatch('<iframe [^>]* srcdoc="([^"]*)"></iframe>', result._repr_html_())[1])
        assert page.startswith("<!doctype html>") and '"><b>north' in html.unescape(page) and "<b>north" not in page
        assert '"><b>north' in repr(result) and "levelset-" not in repr(result) and "--" not in repr(result)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"label": "clicked"}, "label=`clicked`: there is no column"),
        ({"by": ["shops"]}, "did you mean `shop`"),
        ({"label": None}, "`label`"),
        ({"holdout": 2}, "`holdout`"),
        ({"hold_out": 0.1}, "did you mean `holdout`"),
        ({"method": "magic"}, "`method`"),
        ({"horizon": 7}, "`time`"),
        ({"prediction": "age"}, "prediction='age / 100'"),
        ({"label": [0, 1]}, "`label` takes one value"),
        ({"gate": "no"}, "True or False"),
        ({"where": "age > 200"}, "no rows"),
    ],
)
def test_errors_name_keywords(change, words, logs, clicks):
    with pytest.raises(levelset.InputError) as raised:
        levelset.fit(logs, **clicks | change)
    assert words in str(raised.value) and "--" not in str(raised.value)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), ValueError)


def test_wrong_rows_are_named(logs, clicks, model):
    for rows, words in [(logs[:0], "no rows"), (logs.p, "must be a frame"), ("none.csv", "none.csv"), (None, "input")]:
        with pytest.raises(levelset.InputError, match=words):
            levelset.fit(rows, **clicks)
    with pytest.raises(levelset.InputError, match="output_prefix"):
        model.apply(model.apply(logs))
    for row, words in [({"p": 0.2, "age": 3}, "no column `shop`"), ({"p": 2, "age": 3, "shop": ""}, "probability")]:
        with pytest.raises(levelset.InputError, match=words):
            model.predict_one(row)


def test_warnings_reach_pythons_log(logs, clicks, caplog):
    with caplog.at_level(logging.WARNING, "levelset"):
        levelset.fit(logs.replace("north", "\\N"), **clicks)
    assert 'by="nullif(shop' in caplog.text
