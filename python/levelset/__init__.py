"""Makes logged predictions true for every group.

Each of the program's commands is a function, and its flags are keywords::

    model = levelset.fit(rows, label="late", prediction="p_late", by=["carrier", "origin"])
    model.apply(rows)
    model.predict_one({"p_late": 0.2, "carrier": "UA", "origin": "JFK"})["calibrated"]

`levelset.sklearn` has estimators for scikit-learn.
"""

from . import anomaly
from ._commands import (
    apply,
    audit,
    compare,
    conformal,
    decide,
    explain,
    export,
    fit,
    match,
    monitor,
    online,
    prevalence,
    properties,
    worker,
)
from ._errors import Error, InputError, TransientError
from ._internal import VERSION
from ._model import Model, load
from ._result import Result

__version__ = VERSION
__all__ = [
    "Error",
    "InputError",
    "Model",
    "Result",
    "TransientError",
    "anomaly",
    "apply",
    "audit",
    "compare",
    "conformal",
    "decide",
    "explain",
    "export",
    "fit",
    "load",
    "match",
    "monitor",
    "online",
    "prevalence",
    "properties",
    "worker",
]
