"""Folders as pyarrow and Spark leave them in a bucket, and output that those stores' own clients read back."""

import base64
import contextlib
import io
import json
import sys
import uuid
from pathlib import Path

import boto3
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from azure.storage.blob import ContainerClient
from servers import free_port, serving

FIT = "--label y --prediction p --by shop --holdout 0"
AZURE_KEY = base64.b64encode(b"dummy").decode()


class S3:
    """A bucket named `tests`."""

    scheme = "s3"

    def __init__(self, port):
        endpoint = f"http://127.0.0.1:{port}"
        self.variables = {"AWS_ENDPOINT_URL": endpoint}
        self.client = boto3.client("s3", endpoint_url=endpoint)
        keys = {"access_key": "dummy", "secret_key": "dummy", "region": "us-east-1"}
        self.files = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, **keys)

    def create(self):
        with contextlib.suppress(
            self.client.exceptions.BucketAlreadyOwnedByYou, self.client.exceptions.BucketAlreadyExists
        ):
            self.client.create_bucket(Bucket="tests")
        self.put("ready", b"yes")

    def put(self, key, content):
        self.client.put_object(Bucket="tests", Key=key, Body=content)

    def get(self, key):
        return self.client.get_object(Bucket="tests", Key=key)["Body"].read()

    def keys(self, prefix):
        return [
            entry["Key"] for entry in self.client.list_objects_v2(Bucket="tests", Prefix=prefix).get("Contents", [])
        ]

    def mark_folder(self, key):
        self.put(f"{key}/", b"")


class Azure:
    """A container named `tests`."""

    scheme = "az"

    def __init__(self, port):
        host, endpoint = f"127.0.0.1:{port}", f"http://127.0.0.1:{port}/dummy"
        self.variables = {
            "AZURE_STORAGE_ACCOUNT_NAME": "dummy",
            "AZURE_STORAGE_ACCOUNT_KEY": AZURE_KEY,
            "AZURE_STORAGE_ENDPOINT": endpoint,
        }
        self.client = ContainerClient(endpoint, "tests", {"account_name": "dummy", "account_key": AZURE_KEY})
        hosts = {"blob_storage_authority": host, "dfs_storage_authority": host}
        schemes = {"blob_storage_scheme": "http", "dfs_storage_scheme": "http"}
        self.files = pyarrow.fs.AzureFileSystem("dummy", account_key=AZURE_KEY, **hosts, **schemes)

    def create(self):
        self.client.create_container()

    def put(self, key, content, **options):
        self.client.upload_blob(key, content, overwrite=True, **options)

    def get(self, key):
        return self.client.download_blob(key).readall()

    def keys(self, prefix):
        return list(self.client.list_blob_names(name_starts_with=prefix))

    def mark_folder(self, key):
        self.put(key, b"", metadata={"hdi_isfolder": "true"})


@pytest.fixture(scope="module", params=["moto", "seaweedfs", "azurite"])
def store(request, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp(request.param), free_port()
    if request.param == "moto":
        # Unlike SeaweedFS, it lists a folder's marker as S3 does.
        store, command = S3(port), [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    elif request.param == "seaweedfs":
        port = 18332
        store, command = S3(port), [Path(__file__).parents[1] / "start-seaweedfs", folder, "2"]
    else:
        flags = (
            "--blobHost 127.0.0.1 --disableTelemetry --skipApiVersionCheck --silent --inMemoryPersistence --blobPort"
        )
        store, command = (
            Azure(port),
            ["env", f"AZURITE_ACCOUNTS=dummy:{AZURE_KEY}", "azurite-blob", *flags.split(), str(port)],
        )
    with serving(command, port, folder, store.create):
        yield store


@pytest.fixture
def prefix():
    return uuid.uuid4().hex


@pytest.fixture
def run(levelset, store, prefix):
    """`@` stands for the test's own prefix in the store."""
    return lambda line, status=0: levelset(
        line.replace("@", f"{store.scheme}://tests/{prefix}"), store.variables, status
    )


@pytest.fixture(scope="module")
def expected(levelset, model, tmp_path_factory):
    """The model of all rows, and `model`'s outputs, from one file on disk."""
    folder, rows = tmp_path_factory.mktemp("expected"), model.parent / "logs.parquet"
    levelset(f"fit --input {rows} {FIT} --model {folder}/model.json")
    levelset(f"apply --input {rows} --model {model} --output {folder}/out.parquet")
    return (folder / "model.json").read_bytes(), pq.read_table(folder / "out.parquet").select(
        ["id", "shop", "calibrated"]
    )


@pytest.fixture(scope="module")
def from_spark(spark, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark") / "logs"
    spark.read.parquet(f"{model.parent}/logs.parquet").write.partitionBy("day", "shop").parquet(str(folder))
    assert (folder / "_SUCCESS").exists() and list(folder.rglob("*.crc"))
    return folder


def write_with_pyarrow(store, folder, logs):
    partitions = {"partitioning": ["day", "shop"], "partitioning_flavor": "hive"}
    ds.write_dataset(logs, f"tests/{folder}", filesystem=store.files, format="parquet", **partitions)


def read_output(store, folder):
    dataset = ds.dataset(f"tests/{folder}", filesystem=store.files, partitioning="hive")
    return dataset.to_table(["id", "shop", "calibrated"]).sort_by("id")


def assert_whole_job(run, store, prefix, model, expected):
    assert run(f"fit --input @/logs/ {FIT} --state @/state --model @/model.json")["rows"]["read"] == 3000
    assert json.loads(store.get(f"{prefix}/model.json"))["rounds"] == json.loads(expected[0])["rounds"]
    assert run("audit --input @/logs --where 'day = 1' --label y --prediction p --by shop")["rows"]["read"] == 1500
    apply = f"apply --input @/logs --model {model} --output @/out --partition-by shop"
    run(apply)
    run(apply, status=2)
    run(f"{apply} --overwrite")
    assert read_output(store, f"{prefix}/out") == expected[1]
    assert json.loads(store.get(f"{prefix}/out/_manifest.json"))["rows"] == 3000
    assert not [key for key in store.keys(prefix) if key.endswith((".staged", "_PROMOTING"))]


def test_a_folder_that_pyarrow_wrote(run, store, prefix, logs, model, expected, request):
    write_with_pyarrow(store, f"{prefix}/logs", logs)
    assert f"{prefix}/logs/" in store.keys(prefix) or "moto" not in request.node.name
    assert_whole_job(run, store, prefix, model, expected)


def test_a_folder_that_spark_wrote(run, store, prefix, from_spark, model, expected):
    """PyPI's Spark lacks Hadoop's cloud connectors, so its files are uploaded, with the folder markers that those keep."""
    for path in [from_spark, *sorted(from_spark.rglob("*"))]:
        key = f"{prefix}/{path.relative_to(from_spark.parent)}"
        store.mark_folder(key) if path.is_dir() else store.put(key, path.read_bytes())
    assert_whole_job(run, store, prefix, model, expected)


def test_a_key_with_an_empty_segment(run, store, prefix, model, request):
    rows = (model.parent / "logs.parquet").read_bytes()
    store.put(f"{prefix}/logs/a.parquet", rows)
    store.put(f"{prefix}/logs/late//b.parquet", rows)
    # SeaweedFS keeps files in folders, and so drops the second slash.
    assert f"{prefix}/logs/late//b.parquet" in store.keys(prefix) or "seaweedfs" in request.node.name
    assert run("audit --input @/logs --label y --prediction p")["rows"]["read"] == 6000


def test_replacing_partitions_that_pyarrow_wrote(run, store, prefix, model, expected):
    stale = expected[1].set_column(2, "calibrated", pa.array(np.zeros(3000)))
    partitions = {"partitioning": ["shop"], "partitioning_flavor": "hive"}
    ds.write_dataset(stale, f"tests/{prefix}/out", filesystem=store.files, format="parquet", **partitions)
    rows = f"--input {model.parent}/logs.parquet --where \"shop <> 'a b'\""
    run(f"apply {rows} --model {model} --output @/out --partition-by shop --replace-partitions")
    kept = np.array(expected[1]["shop"]) == "a b"
    assert (
        read_output(store, f"{prefix}/out")["calibrated"].to_pylist()
        == np.where(kept, 0, expected[1]["calibrated"]).tolist()
    )
    assert json.loads(store.get(f"{prefix}/out/_manifest.json"))["rows"] == 3000


def test_one_file_of_several_upload_parts(run, store, prefix, model, tmp_path):
    rng = np.random.default_rng(1)
    rows = pa.table({"p": [0.3] * 40, "shop": ["north"] * 40, "blob": [rng.bytes(1 << 20) for _ in range(40)]})
    pq.write_table(rows, tmp_path / "rows.parquet")
    run(f"apply --input {tmp_path}/rows.parquet --model {model} --output @/one.parquet")
    assert pq.read_table(io.BytesIO(store.get(f"{prefix}/one.parquet"))).drop_columns("calibrated") == rows
