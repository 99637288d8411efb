"""The program, a model and Spark, for all the tests here."""

import json
import os
import shlex
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# Without these, a client could take a developer's own account, or ask the cloud's metadata address for one.
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_LOCAL_IP": "127.0.0.1",
    "TZ": "UTC",
}
time.tzset()


@pytest.fixture(scope="session")
def levelset():
    """Runs a command that must end with `status`, and returns its summary."""

    def run(line, variables=None, status=0):
        command = [os.environ["LEVELSET_BINARY"], *shlex.split(line), "--summary", "-"]
        finished = subprocess.run(command, env=os.environ | (variables or {}), capture_output=True, text=True)
        assert finished.returncode == status, finished.stderr
        return json.loads(finished.stdout)

    return run


@pytest.fixture(scope="session")
def logs():
    """Predictions that are too low in one of three shops."""
    rng, row = np.random.default_rng(1), np.arange(3000)
    p = rng.uniform(0.1, 0.4, len(row))
    y = rng.random(len(row)) < p + 0.3 * (row % 3 == 0)
    return pa.table(
        {"id": row, "day": row % 2, "shop": np.array(["north", "São Paulo", "a b"])[row % 3], "p": p, "y": y}
    )


@pytest.fixture(scope="session")
def model(levelset, logs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    pq.write_table(logs, folder / "logs.parquet")
    fitted = levelset(
        f"fit --input {folder}/logs.parquet --label y --prediction p --by shop --model {folder}/model.json"
    )
    assert fitted["patches"] > 0
    return folder / "model.json"


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        # In UTC, a timestamp that lost its zone would look the same.
        "spark.sql.session.timeZone": "America/New_York",
    }
    # Spark names files in the locale's encoding.
    os.environ["LC_ALL"] = "C.UTF-8"
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()
