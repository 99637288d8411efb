"""Rows, a model and the program, for all the tests here. They use local files only."""

import json
import os
import subprocess
import sys
from pathlib import Path

import levelset
import numpy as np
import pandas as pd
import pytest

# Without it, scikit-learn skips one of its checks. SciPy reads it on import.
os.environ["SCIPY_ARRAY_API"] = "1"

ROOT = Path(__file__).parents[2]
# The models and rows that exported SQL is tested on.
sys.path.append(str(ROOT / "tests" / "services" / "export"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def program():
    """Runs the `levelset` program, and returns its summary."""

    def run(*arguments):
        command = [os.environ["LEVELSET_BINARY"], *map(str, arguments), "--summary", "-"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    return run


@pytest.fixture(scope="session")
def shared_logs():
    rng, count = np.random.default_rng(1), 6000
    shop, age = rng.choice(["north", "south", "São Paulo"], count), rng.integers(18, 80, count)
    p = rng.uniform(0.1, 0.4, count)
    y = rng.random(count) < p + 0.3 * (shop == "north") + 0.2 * (age > 60)
    day = pd.Timestamp("2025-03-01") + pd.to_timedelta(np.arange(count) // 200, "D")
    return pd.DataFrame({"id": np.arange(count), "day": day, "shop": shop, "age": age, "p": p, "y": y})


@pytest.fixture
def logs(shared_logs):
    """Predictions that are too low in one shop, and for the old."""
    return shared_logs.copy()


@pytest.fixture(scope="session")
def clicks():
    return {"label": "y", "prediction": "p", "by": ["shop", "age"], "row_id": "id"}


@pytest.fixture(scope="session")
def model(shared_logs, clicks):
    fitted = levelset.fit(shared_logs, **clicks)
    assert fitted.summary["patches"] > 0
    return fitted
