"""Delta and Iceberg tables that other engines wrote: Sail for real deletes, delta-rs and PyIceberg for the rest."""

import contextlib
import http.server
import json
import os
import subprocess
import threading
import urllib.parse
import urllib.request
from pathlib import Path

import boto3
import deltalake
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.types import StringType
from pysail.spark import SparkConnectServer
from pyspark.sql.connect.session import SparkSession
from servers import free_port, serving

FIT = "--label y --prediction p --by shop --row-id id"
S3_URL, CATALOG_URL = "http://127.0.0.1:18331", "http://127.0.0.1:18181"
IN_S3 = {"AWS_ENDPOINT_URL": S3_URL}


@pytest.fixture
def rows_of(levelset, model, tmp_path):
    """The rows that levelset reads, in order of id."""

    def read(flags, variables=None):
        levelset(f"apply {flags} --model {model} --output {tmp_path}/rows.parquet --overwrite", variables)
        return pq.read_table(tmp_path / "rows.parquet").drop_columns("calibrated").sort_by("id").to_pylist()

    return read


@pytest.fixture(scope="module")
def sail(model):
    server = SparkConnectServer(ip="127.0.0.1")
    server.start()
    session = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").create()
    session.read.parquet(f"{model.parent}/logs.parquet").createOrReplaceTempView("logs")
    yield session
    session.stop()
    server.stop()


def create(sail, folder, kind, properties, partitions="", p_type="DOUBLE"):
    name, columns = folder.name, f"id BIGINT, day BIGINT, shop STRING, p {p_type}, y BOOLEAN"
    listed = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    sail.sql(
        f"CREATE TABLE {name} ({columns}) USING {kind} {partitions} LOCATION '{folder.as_uri()}' TBLPROPERTIES ({listed})"
    )
    sail.sql(f"INSERT INTO {name} SELECT * FROM logs").collect()


def without(logs, is_deleted):
    return [row for row in logs.to_pylist() if not is_deleted(row["id"])]


def test_delta_deletion_vectors(sail, rows_of, levelset, logs, tmp_path):
    table = tmp_path / "vectors"
    create(sail, table, "delta", {"delta.enableDeletionVectors": "true"}, "PARTITIONED BY (shop)")
    first = levelset(f"audit --input {table} {FIT}")["tables"][0]["version"]
    for divisor in (7, 5):
        sail.sql(f"DELETE FROM vectors WHERE id % {divisor} = 0").collect()
    assert any("deletionVector" in log.read_text() for log in table.glob("_delta_log/*.json"))
    live = without(logs, lambda id: id % 7 == 0 or id % 5 == 0)
    assert rows_of(f"--input {table}") == live
    assert rows_of(f"--input {table} --where 'id >= 2000'") == [row for row in live if row["id"] >= 2000]
    assert rows_of(f"--input {table} --as-of {first}") == logs.to_pylist()

    pq.write_table(pa.Table.from_pylist(live), tmp_path / "live.parquet")
    for name, rows in [("table", table), ("file", tmp_path / "live.parquet")]:
        levelset(f"fit --input {rows} {FIT} --model {tmp_path}/{name}.json")
    assert (tmp_path / "table.json").read_bytes() == (tmp_path / "file.json").read_bytes()


def test_iceberg_equality_and_position_deletes(sail, rows_of, logs, tmp_path):
    table = tmp_path / "deletes"
    modes = {f"write.{kind}.mode": "merge-on-read" for kind in ("delete", "merge")}
    # Sail deletes by equality on all columns, which Iceberg does not allow for floats.
    create(sail, table, "iceberg", {"format-version": "2", **modes}, p_type="DECIMAL(9, 6)")
    sail.sql("DELETE FROM deletes WHERE id % 7 = 0").collect()
    gone = "(SELECT id FROM logs WHERE id % 5 = 0) gone"
    sail.sql(f"MERGE INTO deletes USING {gone} ON deletes.id = gone.id WHEN MATCHED THEN DELETE").collect()
    # An equality delete does not reach rows that come after it.
    sail.sql("INSERT INTO deletes SELECT * FROM logs WHERE id = 7").collect()
    newest = max(table.glob("metadata/*.metadata.json"), key=lambda file: file.stat().st_mtime_ns)
    totals = json.loads(newest.read_text())["snapshots"][-1]["summary"]
    assert int(totals["total-equality-deletes"]) > 0 and int(totals["total-position-deletes"]) > 0
    for spelling in (table, newest):
        live = without(logs, lambda id: id != 7 and (id % 7 == 0 or id % 5 == 0))
        read = [row | {"p": float(row["p"])} for row in rows_of(f"--input {spelling}")]
        assert read == [row | {"p": pytest.approx(row["p"], abs=1e-6)} for row in live]


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    """SeaweedFS, with a bucket `tests` and the Iceberg catalog of a bucket `lake`."""
    folder = tmp_path_factory.mktemp("catalog")
    keys = {"s3.access-key-id": "dummy", "s3.secret-access-key": "dummy", "s3.region": "us-east-1"}

    def connect():
        return RestCatalog("lake", uri=CATALOG_URL, prefix="lake", **{"s3.endpoint": S3_URL}, **keys)

    def prepare():
        command = "s3tables.bucket -create -name lake -account 000000000000"
        subprocess.run(["weed", "shell", "-master=127.0.0.1:19331"], input=command, text=True, timeout=20, check=True)
        connect().create_namespace_if_not_exists("ml")
        client = boto3.client("s3", endpoint_url=S3_URL)
        with contextlib.suppress(client.exceptions.BucketAlreadyOwnedByYou, client.exceptions.BucketAlreadyExists):
            client.create_bucket(Bucket="tests")
        client.put_object(Bucket="tests", Key="ready", Body=b"yes")

    with serving([Path(__file__).parents[1] / "start-seaweedfs", folder, "1", "18181"], 18181, folder, prepare):
        yield connect()


def test_a_catalogs_table_whose_columns_and_partitions_changed(catalog, rows_of, levelset, logs):
    old, new = logs.slice(0, 1000).rename_columns({"shop": "store"}), logs.slice(1000)
    table = catalog.create_table("ml.changed", old.schema)
    table.append(old)
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as schema:
        schema.rename_column("store", "shop").add_column("note", StringType())
    with table.update_spec() as partitions:
        partitions.add_identity("day")
    table.append(new.append_column("note", pa.array(["new"] * len(new))))

    flags = f"--input iceberg://ml.changed --catalog {CATALOG_URL} --catalog-option prefix=lake"
    assert rows_of(flags, IN_S3) == [row | {"note": "new" if row["id"] >= 1000 else None} for row in logs.to_pylist()]
    summary = levelset(f"audit {flags} {FIT} --where 'day = 1'", IN_S3)
    assert (summary["files"], summary["rows"]["read"]) == (2, 1500)
    assert summary["tables"][0]["version"] == str(table.current_snapshot().snapshot_id)
    then = levelset(f"audit {flags} --as-of {first} --label y --prediction p --by store", IN_S3)
    assert then["rows"]["read"] == 1000
    assert "no such table" in levelset(f"audit {flags.replace('changed', 'none')} {FIT}", IN_S3, status=2)["error"]


class Gatekeeper(http.server.BaseHTTPRequestHandler):
    """Stands before the catalog, which has no OAuth2 of its own."""

    def do_POST(self):
        form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        if (form["grant_type"], form["client_id"], form["client_secret"]) == ("client_credentials", "job", "hunter2"):
            self.answer(200, b'{"access_token": "sesame", "token_type": "bearer"}')
        else:
            self.answer(401, b'{"error": "invalid_client"}')

    def do_GET(self):
        if self.headers["authorization"] == "Bearer sesame":
            self.answer(200, urllib.request.urlopen(CATALOG_URL + self.path).read())
        else:
            self.answer(401, b'{"error": {"message": "no", "type": "NotAuthorizedException", "code": 401}}')

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def test_a_catalog_takes_a_token_or_client_credentials(catalog, levelset, logs):
    catalog.create_table("ml.guarded", logs.schema).append(logs)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Gatekeeper) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        audit = f"audit --input iceberg://ml.guarded {FIT} --catalog http://127.0.0.1:{server.server_port}"
        audit += " --catalog-option prefix=lake"
        assert levelset(f"{audit} --catalog-option token=sesame", IN_S3)["rows"]["read"] == 3000
        assert levelset(audit, IN_S3 | {"LEVELSET_CATALOG_CREDENTIAL": "job:hunter2"})["rows"]["read"] == 3000
        for option in ("token=hunter3", "credential=job:hunter3"):
            error = levelset(f"{audit} --catalog-option {option}", IN_S3, status=2)["error"]
            assert "refused the credentials" in error and "hunter" not in error
        server.shutdown()


def test_a_delta_table_in_a_bucket_joins_an_iceberg_table_on_a_worker(catalog, levelset, model, logs, tmp_path):
    options = IN_S3 | {"AWS_ALLOW_HTTP": "true"}
    deltalake.write_deltalake("s3://tests/delta", logs.drop_columns("y"), partition_by="shop", storage_options=options)
    predictions = deltalake.DeltaTable("s3://tests/delta", storage_options=options)
    predictions.delete("id < 300")
    predictions.create_checkpoint()
    outcomes = logs.select(["id", "y"])
    catalog.create_table("ml.outcomes", outcomes.schema).append(outcomes)
    pq.write_table(logs.filter(pc.field("id") >= 300), tmp_path / "joined.parquet")
    levelset(f"fit --input {tmp_path}/joined.parquet {FIT} --model {tmp_path}/expected.json")

    port = free_port()
    worker = [
        "env",
        f"AWS_ENDPOINT_URL={S3_URL}",
        os.environ["LEVELSET_BINARY"],
        "worker",
        f"--listen=127.0.0.1:{port}",
    ]
    sources = f"--source p=s3://tests/delta --source o=iceberg://ml.outcomes --catalog {CATALOG_URL}"
    query = "--catalog-option prefix=lake --query 'SELECT * FROM p JOIN o USING (id)'"
    with serving(worker, port, tmp_path, lambda: None):
        summary = levelset(
            f"fit {sources} {query} {FIT} --model {tmp_path}/model.json --workers 127.0.0.1:{port}", IN_S3
        )
    assert [table["format"] for table in summary["tables"]] == ["iceberg", "delta"]
    assert (tmp_path / "model.json").read_bytes() == (tmp_path / "expected.json").read_bytes()
