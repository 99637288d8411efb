"""A fitted model."""

from __future__ import annotations

import functools
import json
import numbers
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _internal
from ._arguments import check_known
from ._errors import InputError
from ._frames import Frame, Spark, listed, named_in, rows_of
from ._job import logger, run
from ._result import Result, Stored

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._keywords import Apply, Path

# With any other keyword, `apply` is a job like the program's.
IN_MEMORY = {"prediction", "risk_prediction", "output_prefix", "where", "row_id", "skip_invalid"}


class Model(Stored):
    """What `fit`, `conformal`, `decide`, `anomaly.*` and `match` return, and `load` reads.

    It pickles, and threads may share it.
    Its `summary` is that of the job that made it. A model's file has none, so after `load` it is empty.
    """

    def __init__(self, json: str | bytes) -> None:
        """Reads the text of a model's file."""
        super().__init__()
        self._json = json.encode() if isinstance(json, str) else json
        self._predictor = _internal.Predictor(self._json)

    @property
    def inputs(self) -> list[str]:
        """The columns and SQL expressions that the model reads."""
        return self._predictor.inputs

    def predict_one(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Returns exactly what `apply` would add to this row, such as `{"calibrated": 0.23}`. Null is None.

        It takes microseconds if the row is a dict that has each of `inputs` as text, a number or None. Otherwise, as
        for a model with SQL, classes or an embedding, or a row with a date, it takes tens of them.
        """
        outputs = self._predictor.predict_one(row)
        if outputs is None:
            if not hasattr(row, "items"):
                raise InputError(f"a row is a dict of values by column, not a {type(row).__name__}")
            columns = {str(name): [value] for name, value in row.items() if self._reads(str(name))}
            rows, _ = self._calibrator.apply(_internal.Rows.blank(1).with_columns(columns), 1)
            outputs = {name: listed(rows, name)[0] for name in rows.names[len(columns) :]}
        return outputs

    def apply(self, rows: Any = None, **keywords: Unpack[Apply]) -> Any:
        """Returns the rows with the model's columns, such as `calibrated`, after their own.

        A pandas, polars, pyarrow or DuckDB frame, or a dict of columns, comes back as the same kind, with its index and
        order. A Spark frame stays lazy, and is worked on by its executors. Paths come back as a pyarrow table.

        With `output`, the rows are written there instead, and a `Result` is returned.
        """
        given: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
        check_known("apply", given.keys() - {"progress"})
        frame = rows_of(rows)
        if frame is None or self._predictor.needs_all_rows or given.keys() - IN_MEMORY - {"threads", "progress"}:
            result, _ = run("apply", rows, {**given, "model": self})
            return result if result.rows is None else result.rows
        options = {name: _option(name, value) for name, value in given.items() if name in IN_MEMORY}
        threads = given.get("threads", os.cpu_count() or 1)
        if not isinstance(threads, numbers.Integral) or int(threads) < 1:
            raise InputError(f"`threads` must be a whole number from 1 up, not {threads!r}")
        if isinstance(frame, Spark):
            # Only the model's file goes to the executors.
            return frame.mapped(functools.partial(_apply_on_executor, self._json, options))
        extended, unseen = self._apply(frame, options, int(threads))
        for column, count in unseen.items():
            logger.warning("Rows with a `%s` that the model does not list: %d.", column, count)
        return extended

    def to_json(self) -> str:
        """The text of the model's file."""
        return self._json.decode()

    def save(self, url: Path) -> None:
        """Writes the model's file in one step, to a path or to `s3://`, `gs://` or `az://`."""
        _internal.write(os.fspath(url), self._json)

    def _apply(self, frame: Frame, options: Mapping[str, Any], threads: int) -> tuple[Any, dict[str, int]]:
        calibrator = _internal.Calibrator(self._json, **options) if options else self._calibrator
        is_read = named_in([*self.inputs, *map(str, options.values())])
        rows = frame.numbered(is_read) if "where" in options else frame.read(is_read)
        extended, unseen = calibrator.apply(rows, threads)
        return frame.extended(extended, extended.names[len(rows.names) :]), unseen

    @functools.cached_property
    def _calibrator(self) -> _internal.Calibrator:
        return _internal.Calibrator(self._json)

    @functools.cached_property
    def _reads(self) -> Any:
        return functools.lru_cache(4096)(named_in(self.inputs))

    def __reduce__(self) -> tuple[Any, ...]:
        return made, (self._json, Result(self.summary, self.gate_failed, None, self._text, self._page))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._json == other._json

    def __hash__(self) -> int:
        return hash(self._json)

    def __repr__(self) -> str:
        if self._text:
            return super().__repr__()
        kind = json.loads(self._json)["kind"]
        if kind not in ("span", "boost", "cell"):
            command = {"matching": "match", "decision": "decide", "classes": "fit"}.get(kind, kind.replace("_", " "))
            return f"A model of `{command}`, which reads {', '.join(self.inputs) or 'no column'}."
        return repr(run("explain", None, {"model": self})[0])


def _option(name: str, value: object) -> str | bool:
    # A column of pandas may be named by a number.
    if not isinstance(value, str | int) or isinstance(value, bool) != (name == "skip_invalid"):
        raise InputError(f"`{name}` cannot take a {type(value).__name__}")
    return value if isinstance(value, bool) else str(value)


def made(json: bytes, result: Result) -> Model:
    """A model, with what its job found. Pickles name this function, so it must stay."""
    model = Model(json)
    vars(model).update(vars(result))
    return model


def load(url: Path) -> Model:
    """Reads a model's file, from a path or from `s3://`, `gs://` or `az://`."""
    return Model(_internal.read(os.fspath(url)))


_loaded = functools.lru_cache(4)(Model)


def _apply_on_executor(json: bytes, options: Mapping[str, Any], table: Any) -> Any:
    # Spark gives each task one core.
    return _loaded(json)._apply(Frame(table), options, threads=1)[0]
