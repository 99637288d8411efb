"""The estimators, by scikit-learn's own checks and against a known truth."""

import numpy as np
import pandas as pd
import pytest
from levelset.sklearn import MulticalibratedClassifier, MulticalibratedRegressor
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks


@parametrize_with_checks(
    [
        MulticalibratedClassifier(LogisticRegression()),
        MulticalibratedRegressor(LinearRegression()),
        MulticalibratedClassifier(LogisticRegression(), by=[0], cv=2),
        MulticalibratedRegressor(by=[0], cv=2),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def world(seed, count=8000):
    """The shop matters, and the estimators below do not see it."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=count), "shop": rng.choice(["a", "b", "c"], count)})
    return X, X.x + X.shop.map({"a": -1, "b": 0, "c": 1}).astype(float), rng


def blind(estimator):
    return make_pipeline(make_column_transformer(("passthrough", ["x"])), estimator)


def classes_of(seed):
    X, logit, rng = world(seed)
    truth = 1 / (1 + np.exp(-logit))
    return X, np.where(rng.random(len(X)) < truth, "yes", "no"), truth


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()])
def test_a_classifier_learns_what_its_estimator_misses(estimator):
    (X, y, _), (new, _, truth) = classes_of(1), classes_of(2)
    fitted = MulticalibratedClassifier(blind(estimator), by=["shop"]).fit(X, y)
    assert np.abs(blind(LogisticRegression()).fit(X, y).predict_proba(new)[:, 1] - truth).mean() > 0.12
    assert np.abs(fitted.predict_proba(new)[:, 1] - truth).mean() < 0.035
    assert np.mean(fitted.predict(new) == np.where(truth > 0.5, "yes", "no")) > 0.9


def test_predictions_are_out_of_fold_unless_the_estimator_is_frozen():
    (X, y, _), (new, labels, truth) = classes_of(1), classes_of(2)
    memoriser = blind(KNeighborsClassifier(1))
    # On its own rows it is always right, and would be left at 0 and 1.
    chances = MulticalibratedClassifier(memoriser, by="shop").fit(X, y).predict_proba(new)[:, 1]
    assert abs(np.mean(chances[chances > 0.5]) - np.mean(labels[chances > 0.5] == "yes")) < 0.05
    trained = blind(LogisticRegression()).fit(X, y)
    frozen = MulticalibratedClassifier(FrozenEstimator(trained), by="shop").fit(new, labels)
    assert frozen.estimator_.estimator is trained
    assert frozen.models_[0].summary["rows"]["used"] == len(new)
    assert np.abs(frozen.predict_proba(new)[:, 1] - truth).mean() < 0.035


def test_three_classes():
    X, mean, rng = world(1)
    y = np.digitize(mean + rng.normal(size=len(X)), [-1, 1])
    fitted = MulticalibratedClassifier(blind(LogisticRegression()), by="shop").fit(X, y)
    assert np.allclose(fitted.predict_proba(X).sum(axis=1), 1)
    errors = (pd.DataFrame(own.predict_proba(X) - np.eye(3)[y]) for own in (fitted.estimator_, fitted))
    before, after = (own.groupby(X.shop).mean().abs().max().max() for own in errors)
    assert after < before / 4
    assert [model.summary["classes"] for model in fitted.models_] == [["0", "1", "2"]]


def test_a_search_over_a_pipeline_of_arrays_finds_the_groups():
    X, mean, rng = world(1)
    X, y = np.column_stack([X.x, X.shop.factorize()[0]]), mean + rng.normal(size=len(X))
    first = make_pipeline(make_column_transformer(("passthrough", [0])), LinearRegression())
    pipeline = make_pipeline(FunctionTransformer(), MulticalibratedRegressor(first, cv=2))
    search = GridSearchCV(pipeline, {"multicalibratedregressor__by": [None, [1]]}, cv=2, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"multicalibratedregressor__by": [1]}
    assert np.abs(search.predict(X) - mean).mean() < 0.1


def test_splitters_and_weights():
    X, mean, rng = world(1, 3000)
    y, weights = mean + rng.normal(size=len(X)), (X.shop != "a") * 2.0
    ordered = MulticalibratedRegressor(blind(LinearRegression()), by="shop", cv=TimeSeriesSplit(2)).fit(X, y)
    assert ordered.models_[0].summary["rows"]["used"] == 2000
    grouped = MulticalibratedRegressor(blind(LinearRegression()), by="shop", cv=GroupKFold(2))
    with pytest.warns(UserWarning, match="only the calibration is weighted"):
        grouped.fit(X, y, sample_weight=weights, groups=X.index // 100)
    assert grouped.models_[0].summary["rows"]["zero_weight"] == (X.shop == "a").sum()


def test_a_number_in_by_is_a_name_before_it_is_a_position():
    X, y = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=[2, 0, 10]), np.arange(60) % 2
    for by, name in (([0], "0"), (10, "10"), ([-1], "10")):
        assert MulticalibratedClassifier(by=by).fit(X, y).models_[0].inputs[1] == name
    for by in ([20], [False, True, False]):
        with pytest.raises(ValueError, match="names or positions"):
            MulticalibratedClassifier(by=by).fit(X, y)
