"""The commands as functions."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ._arguments import keywords_of
from ._job import run
from ._model import Model, load, made
from ._result import Result, Stored

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from . import _decision_keywords, _keywords

Command = TypeVar("Command", bound=Callable[..., Any])


def with_keywords(function: Command) -> Command:
    """Adds the library's own help and keywords to a function, for `help` and for completion in a notebook."""
    # A public module is the first word of its commands.
    module = function.__module__.rpartition(".")[2]
    command = function.__name__ if module.startswith("_") else f"{module} {function.__name__}"
    signature, keywords = inspect.signature(function), keywords_of(command).values()
    lines = []
    for keyword in keywords:
        default = f" [default: {keyword.default}]" if keyword.default else ""
        lines.append(textwrap.fill(f"{keyword.name}: {keyword.help}{default}", 100, subsequent_indent="    "))
    function.__doc__ = f"{inspect.getdoc(function)}\n\nKeywords:\n" + textwrap.indent("\n".join(lines), "    ")
    *own, rest = signature.parameters.values()
    names = [keyword.name for keyword in keywords if keyword.name not in signature.parameters]
    added = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in names]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *added, rest.replace(annotation=rest.empty)])
    return function


def model_of(command: str, rows: Any, keywords: Mapping[str, Any]) -> Model:
    result, json = run(command, rows, keywords)
    return cast(Model, result) if json is None else made(json, result)


@with_keywords
def fit(rows: Any = None, **keywords: Unpack[_keywords.Fit]) -> Model:
    """Finds the groups and levels where predictions are off, and returns a model that patches them.

    `rows` is a pandas, polars, pyarrow or DuckDB frame, any Arrow stream, a dict of columns, or paths and URLs. The
    model is also written to `model`, if that is given. With `explain=True`, a `Result` is returned instead.
    """
    return model_of("fit", rows, keywords)


@with_keywords
def conformal(rows: Any = None, **keywords: Unpack[_keywords.Conformal]) -> Model:
    """Returns a model of prediction intervals, class sets or thresholds that hold for every group.

    `plan=True` makes no model, and returns a `Result`.
    """
    return model_of("conformal", rows, keywords)


@with_keywords
def apply(rows: Any = None, *, model: _keywords.ModelOrPath, **keywords: Unpack[_keywords.Apply]) -> Any:
    """Returns the rows with a model's columns, as `Model.apply` does. With `output`, it writes them there."""
    if isinstance(model, Stored):
        return cast(Model, model).apply(rows, **keywords)
    if keywords.get("output") is not None:
        # The job must know the model's place, so that the output cannot replace it.
        return run("apply", rows, {**keywords, "model": model})[0]
    return load(model).apply(rows, **keywords)


@with_keywords
def audit(rows: Any = None, **keywords: Unpack[_keywords.Audit]) -> Result:
    """Says whether predictions, or a model's outputs, are right for every group. See `summary["verdict"]`."""
    return run("audit", rows, keywords)[0]


@with_keywords
def monitor(rows: Any = None, **keywords: Unpack[_keywords.Monitor]) -> Result:
    """Says whether the latest periods are unusual for this log, and in which groups. See `summary["alarms"]`."""
    return run("monitor", rows, keywords)[0]


@with_keywords
def compare(rows: Any = None, **keywords: Unpack[_keywords.Compare]) -> Result:
    """Judges a list of models against each other and the logged prediction. See `summary["models"]`."""
    return run("compare", rows, keywords)[0]


@with_keywords
def explain(rows: Any = None, **keywords: Unpack[_keywords.Explain]) -> Result:
    """Says what a model does by column and group. With rows, it also says why each one moved."""
    return run("explain", rows, keywords)[0]


@with_keywords
def prevalence(rows: Any = None, **keywords: Unpack[_keywords.Prevalence]) -> Result:
    """Estimates the rate of an event among unlabelled rows."""
    return run("prevalence", rows, keywords)[0]


@with_keywords
def online(rows: Any = None, **keywords: Unpack[_keywords.Online]) -> Result:
    """Calibrates each row from the rows before it. Without an `output`, the result's `rows` has them."""
    return run("online", rows, keywords)[0]


@with_keywords
def decide(rows: Any = None, **keywords: Unpack[_decision_keywords.Decide]) -> Model:
    """Returns a model that meets a target by abstaining or by flagging. It adds `decision` and `abstain`."""
    return model_of("decide", rows, keywords)


@with_keywords
def match(rows: Any = None, **keywords: Unpack[_decision_keywords.Match]) -> Model:
    """Calibrates the weights of pairs, so that no `rule` matches better. The model adds `calibrated` and `matched`."""
    return model_of("match", rows, keywords)


@with_keywords
def export(model: _keywords.ModelOrPath, **keywords: Unpack[_keywords.Export]) -> Result:
    """Writes a model to `onnx`, or with `sql` and `table` returns it as a query in `summary["sql"]`."""
    return run("export", None, {**keywords, "model": model})[0]


@with_keywords
def properties(**keywords: Unpack[_keywords.Properties]) -> Result:
    """Lists what can be calibrated alone, in a pair, or not at all."""
    return run("properties", None, keywords)[0]


@with_keywords
def worker(**keywords: Unpack[_keywords.Worker]) -> None:
    """Reads and sums rows for other processes' jobs, until Ctrl-C."""
    run("worker", None, keywords)
