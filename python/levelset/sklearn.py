"""Estimators that wrap another, and make its predictions true for every group. They need scikit-learn 1.6 or later."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, column_or_1d, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_array, check_is_fitted, has_fit_parameter, validate_data

from . import _commands
from ._errors import InputError
from ._frames import frame_of, named_in, plain_values
from ._internal import Rows
from ._model import Model

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["MulticalibratedClassifier", "MulticalibratedRegressor"]

Floats = NDArray[np.float64]

# The columns that are put beside those of X. An exported model reads the first: with more than
# two classes, one for each, as `estimator_prediction_0` and so on.
PREDICTION, LABEL, WEIGHT = "estimator_prediction", "estimator_label", "estimator_weight"

PARAMETERS = """
    Args:
        estimator: What to wrap, such as a pipeline. Its out-of-fold predictions are calibrated, and it is then fitted
            on all rows. In a `FrozenEstimator` it is not fitted, and the rows must be ones that it has not seen.
        by: The columns of X that make groups, by name or position. Those of an array are named `x0`, `x1` and so on.
        categorical: The columns of `by` whose numbers are codes.
        group: Named groups, as SQL over the columns of X.
        method: `span`, `boost`, `auto` or, but for many classes, `cell`.
        cv: The folds, as `cross_val_predict` takes them. Rows that are never in a test fold calibrate nothing.
        n_jobs: How many folds to fit at once.
        options: More keywords for `levelset.fit`.

    Attributes:
        estimator_: The fitted estimator.
        models_: A list of the one levelset model.
"""


class _Multicalibrated(MetaEstimatorMixin, BaseEstimator):
    def __init__(
        self,
        estimator: Any = None,
        *,
        by: str | Iterable[str | int] | None = None,
        categorical: str | Iterable[str | int] | None = None,
        group: Mapping[str, str] | None = None,
        method: str | None = None,
        cv: Any = None,
        n_jobs: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.estimator = estimator
        self.by = by
        self.categorical = categorical
        self.group = group
        self.method = method
        self.cv = cv
        self.n_jobs = n_jobs
        self.options = options

    def _wrapped(self) -> Any:
        default = LogisticRegression() if isinstance(self, ClassifierMixin) else LinearRegression()
        return default if self.estimator is None else self.estimator

    def _scores(self, estimator: Any, X: Any) -> Floats:
        """One column, or with more than two classes one for each."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags, wrapped = super().__sklearn_tags__(), get_tags(self._wrapped())
        tags.input_tags, tags.target_tags.positive_only = wrapped.input_tags, wrapped.target_tags.positive_only
        return tags

    def _unseen_scores(
        self, X: Any, y: Any, weights: Floats | None, groups: Any, parameters: Mapping[str, Any]
    ) -> Floats:
        """Fits the estimator. Returns each row's scores by one that did not see it, or NaN if there is none."""
        wrapped = self._wrapped()
        if isinstance(wrapped, FrozenEstimator):
            self.estimator_ = wrapped
            return self._scores(wrapped, X)
        if weights is not None and has_fit_parameter(wrapped, "sample_weight"):
            parameters = {**parameters, "sample_weight": weights}
        elif weights is not None and not any(name.endswith("__sample_weight") for name in parameters):
            warnings.warn(
                f"{type(wrapped).__name__} takes no `sample_weight`, so only the calibration is weighted. "
                "For a pipeline, give `STEP__sample_weight` too.",
                stacklevel=3,
            )
        # It comes first, so that the estimator's own checks speak of all the rows.
        self.estimator_ = clone(wrapped).fit(X, y, **parameters)
        X, y = indexable(X, y)

        def scores_of(train: Any, test: Any) -> Floats:
            parts = [_safe_indexing(X, rows) for rows in (train, test)]
            if get_tags(wrapped).input_tags.pairwise:
                parts = [_safe_indexing(part, train, axis=1) for part in parts]
            by_row = {name for name, value in parameters.items() if np.shape(value)[:1] == y.shape}
            own = {name: _safe_indexing(one, train) if name in by_row else one for name, one in parameters.items()}
            return self._scores(clone(wrapped).fit(parts[0], y[train], **own), parts[1])

        folds = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, groups))
        parts = Parallel(n_jobs=self.n_jobs)(delayed(scores_of)(train, test) for train, test in folds)
        scores = np.full((len(y), parts[0].shape[1]), np.nan)
        for (_, test), part in zip(folds, parts, strict=True):
            scores[test] = part
        return scores

    def _check(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Floats | None]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        X, y = _indexed(X), check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        validate_data(self, X, skip_check_array=True)
        if sample_weight is None:
            return X, y, None
        weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
        if weights.shape != y.shape:
            raise InputError(f"`sample_weight` has the shape {weights.shape}, and y has {y.shape}")
        return X, y, weights

    def _calibrate(self, X: Any, scores: Floats, labels: Floats, weights: Floats | None, kind: str) -> None:
        is_frame = frame_of(X) is not None
        self._names = [str(name) for name in X.columns] if is_frame else [f"x{at}" for at in range(_width(X))]
        keywords: dict[str, Any] = {"property": kind, "group": self.group, "method": self.method}
        for keyword, columns in (("by", self.by), ("categorical", self.categorical)):
            if columns is not None and not isinstance(columns, str):
                columns = [
                    self._name(one, keyword) for one in (columns if isinstance(columns, Iterable) else [columns])
                ]
            keywords[keyword] = columns
        keywords |= {"label": LABEL, "weight": None if weights is None else WEIGHT}
        logged = _logged(scores)
        keywords |= {"prediction": PREDICTION} if len(logged) == 1 else {"class_probability": dict(enumerate(logged))}
        keywords |= self.options or {}
        texts = [str(text) for value in keywords.values() for text in _values(value)]
        rows = self._rows(X, len(scores), texts).with_columns({} if weights is None else {WEIGHT: weights.tobytes()})
        self.models_: list[Model] = [_commands.fit(rows.with_columns({**logged, LABEL: labels.tobytes()}), **keywords)]

    def _name(self, column: object, keyword: str) -> str:
        """A number is a column's name if X has one of that name, and otherwise a position."""
        if isinstance(column, str):
            return column
        if isinstance(column, int | np.integer) and not isinstance(column, bool):
            if str(column) in self._names:
                return str(column)
            if -len(self._names) <= column < len(self._names):
                return self._names[column]
        raise InputError(f"`{keyword}` takes the names or positions of columns of X, and {column!r} is neither")

    def _rows(self, X: Any, count: int, texts: list[str]) -> Rows:
        """The columns of X that these texts may name."""
        is_read = named_in(texts)
        if (frame := frame_of(X)) is not None and [str(name) for name in X.columns] == self._names:
            return frame.read(is_read)
        columns = {name: _column(X, at) if is_read(name) else None for at, name in enumerate(self._names)}
        return Rows.blank(count).with_columns(columns)

    def _scored(self, X: Any) -> tuple[Any, Floats]:
        check_is_fitted(self)
        X = _indexed(X)
        scores = self._scores(self.estimator_, X)
        validate_data(self, X, skip_check_array=True, reset=False)
        return X, scores

    def _calibrated(self, X: Any, scores: Floats) -> Floats:
        rows = self._rows(X, len(scores), self.models_[0].inputs)
        # Only what the models read, since X may have a column of the output's name.
        rows = rows.select(list(filter(named_in(self.models_[0].inputs), rows.names)))
        logged = _logged(scores)
        extended, _ = self.models_[0]._calibrator.apply(rows.with_columns(logged), 1)
        return np.column_stack([np.frombuffer(bytes(extended.column(name))) for name in extended.names[-len(logged) :]])


class MulticalibratedClassifier(ClassifierMixin, _Multicalibrated):
    __doc__ = f"""Makes a classifier's probabilities true for every group.

    A classifier that has only a `decision_function` gets a logistic regression on that first. With more than two
    classes, a row's probabilities are calibrated together, and sum to 1.
    {PARAMETERS}"""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **fit_params: Any) -> Self:
        """`groups` goes to the splitter of `cv`, and `fit_params` to the estimator."""
        X, y, weights = self._check(X, y, sample_weight)
        check_classification_targets(y)
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        self.classes_ = np.asarray(self.estimator.classes_) if is_frozen else np.unique(y)
        if len(self.classes_) < 2:
            raise InputError("y has only one class")
        if not np.isin(y, self.classes_).all():
            raise InputError("y has a class that the frozen estimator does not know")
        scores = self._unseen_scores(X, y, weights, groups, fit_params)
        labels = (y[:, None] == self.classes_)[:, -scores.shape[1] :].astype(float)
        self._sigmoids: Floats | None = None
        if not hasattr(self.estimator_, "predict_proba"):
            pairs = zip(scores.T, labels.T, strict=True)
            self._sigmoids = np.array([_sigmoid(own, label, weights) for own, label in pairs]).T
        positions = labels[:, 0] if len(self.classes_) == 2 else labels.argmax(axis=1).astype(float)
        self._calibrate(X, self._probabilities(scores), positions, weights, "probability")
        return self

    def predict_proba(self, X: Any) -> Floats:
        """A column for each of `classes_`."""
        X, scores = self._scored(X)
        chances = self._calibrated(X, self._probabilities(scores))
        return np.column_stack([1 - chances, chances]) if len(self.classes_) == 2 else chances

    def predict(self, X: Any) -> Any:
        """The likeliest class, after calibration."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _scores(self, estimator: Any, X: Any) -> Floats:
        has_probabilities = hasattr(estimator, "predict_proba")
        own = np.asarray(estimator.predict_proba(X) if has_probabilities else estimator.decision_function(X))
        own = np.column_stack([-own, own]) if own.ndim == 1 else own
        # A fold may lack a class.
        scores = np.full((len(own), len(self.classes_)), 0.0 if has_probabilities else np.nan)
        scores[:, [self.classes_.tolist().index(one) for one in estimator.classes_]] = own
        return scores[:, 1:] if len(self.classes_) == 2 else scores

    def _probabilities(self, scores: Floats) -> Floats:
        if self._sigmoids is None:
            return scores
        chances = np.asarray(expit(self._sigmoids[0] * scores + self._sigmoids[1]))
        if len(self.classes_) == 2:
            return chances
        # A fold may lack a class. A row that is in no fold stays NaN.
        chances = np.where(np.isnan(chances), 0, np.maximum(chances, 1e-300))
        sums = chances.sum(axis=1, keepdims=True)
        return np.asarray(np.divide(chances, sums, out=np.full_like(chances, np.nan), where=sums > 0))


class MulticalibratedRegressor(RegressorMixin, _Multicalibrated):
    __doc__ = f"""Makes a regressor's means true for every group.

    For a model of a quantile, say so: `options={{"property": "quantile:0.9"}}`.
    {PARAMETERS}"""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **fit_params: Any) -> Self:
        """`groups` goes to the splitter of `cv`, and `fit_params` to the estimator."""
        X, y, weights = self._check(X, y, sample_weight)
        y = y.astype(float)
        self._calibrate(X, self._unseen_scores(X, y, weights, groups, fit_params), y, weights, "mean")
        return self

    def predict(self, X: Any) -> Floats:
        """The calibrated predictions."""
        return self._calibrated(*self._scored(X))[:, 0]

    def _scores(self, estimator: Any, X: Any) -> Floats:
        return np.asarray(estimator.predict(X), dtype=float).reshape(-1, 1)


def _logged(scores: Floats) -> dict[str, list[Any] | bytes | None]:
    """The scores as columns."""
    names = [PREDICTION] if scores.shape[1] == 1 else [f"{PREDICTION}_{at}" for at in range(scores.shape[1])]
    return {name: own.tobytes() for name, own in zip(names, scores.T, strict=True)}


def _indexed(X: Any) -> Any:
    """Frames, arrays and lists stay as they are, since the estimator may want just that."""
    return X if hasattr(X, "shape") or isinstance(X, list) else np.asarray(X)


def _width(X: Any) -> int:
    """0 for X that has no columns, such as a list of texts."""
    if isinstance(X, list):
        return len(X[0]) if isinstance(X[0], list | tuple | np.ndarray) else 0
    return int(X.shape[1]) if len(X.shape) == 2 else 0


def _column(X: Any, position: int) -> list[Any] | bytes:
    if isinstance(X, list):
        return [row[position] for row in X]
    return plain_values(
        X.tocsc()[:, [position]].toarray()[:, 0] if hasattr(X, "tocsc") else _safe_indexing(X, position, axis=1)
    )


def _values(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else [value]


def _sigmoid(scores: Floats, labels: Floats, weights: Floats | None) -> tuple[float, float]:
    """The slope and intercept of Platt scaling."""
    known = ~np.isnan(scores)
    fitted = LogisticRegression().fit(scores[known, None], labels[known], None if weights is None else weights[known])
    return fitted.coef_[0, 0], fitted.intercept_[0]
