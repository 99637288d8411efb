"""Spark, DuckDB, pyarrow and polars each find in `apply`'s output what they find in its input."""

import datetime
import decimal
import uuid

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

# Columns are copied as they are encoded, encoded again, and joined into one file.
WAYS = {"copied": "out", "encoded": "out --where 'id >= 0'", "joined": "out/one.parquet"}

SPARK_INSTANTS = {
    "instant": "timestamp'2024-01-03 22:00:00'",
    "in_struct": "named_struct('n', 1, 'until', timestamp'9999-12-31 00:00:00')",
    "in_list": "array(timestamp'2024-07-03 22:00:00.123456', NULL)",
    "in_map": "map('k', timestamp'1900-01-01 00:00:00')",
}
SPARK_OTHERS = {
    "local": "timestamp_ntz'2024-01-03 22:00:00'",
    "months": "interval '1-2' year to month",
    "seconds": "array(interval '1 02:03:04' day to second)",
    "price": "CAST(1.5 AS DECIMAL(5, 2))",
    "big": "CAST(id AS DECIMAL(38, 0))",
    "first_day": "date'0001-01-01'",
    "bytes": "X'00FF'",
}
# polars opens no file that has one.
SPARK_VARIANTS = {
    "variant": 'parse_json(concat(\'{"a": \', id, \', "b": [1, "x"]}\'))',
    "variant_in_struct": "named_struct('v', parse_json('[1]'))",
}


def duck():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def in_duckdb(folder, columns):
    """The columns' types, and their values as text."""
    rows = duck().read_parquet(f"{folder}/**/*.parquet").order("id").select(*columns)
    return rows.types, rows.project("COLUMNS(*)::VARCHAR").fetchall()


def in_spark(spark, folder):
    frame = spark.read.parquet(str(folder)).drop("calibrated")
    texts = frame.select(frame.id, *(frame[name].cast("string") for name in frame.columns)).collect()
    return [(field.name, field.dataType, field.metadata) for field in frame.schema], sorted(map(tuple, texts))


def assert_equal_in_arrow_readers(before, after, columns):
    assert in_duckdb(after, columns) == in_duckdb(before, columns)
    wanted, got = (pq.read_table(folder, columns=columns) for folder in (before, after))
    assert got.schema.types == wanted.schema.types and got.equals(wanted)
    assert_frame_equal(*(pl.read_parquet(f"{folder}/*.parquet", columns=columns) for folder in (after, before)))


@pytest.fixture(params=WAYS)
def applied(request, levelset, model, tmp_path):
    def apply(folder):
        levelset(f"apply --input {folder} --model {model} --output {tmp_path}/{WAYS[request.param]}")
        return tmp_path / "out"

    return apply


@pytest.fixture(scope="module")
def from_spark(spark, tmp_path_factory):
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql.functions import array

    folder = tmp_path_factory.mktemp("spark") / "logs"
    columns = [f"{sql} AS {name}" for name, sql in (SPARK_INSTANTS | SPARK_OTHERS).items()]
    frame = spark.range(4, numPartitions=2).selectExpr("id", "0.3D AS p", "'north' AS shop", *columns)
    frame = frame.withColumn("probability", array_to_vector(array(frame.p, 1 - frame.p)))
    frame.withMetadata("shop", {"comment": "where it was sold"}).write.parquet(str(folder))
    assert "int96" in str(pq.read_metadata(next(folder.glob("*.parquet"))).schema)
    return folder


def test_what_spark_wrote(spark, from_spark, applied):
    out = applied(from_spark)
    assert in_spark(spark, out) == in_spark(spark, from_spark)
    assert spark.read.parquet(str(out)).select("calibrated").first().calibrated > 0.4
    assert_equal_in_arrow_readers(from_spark, out, ["id", "probability", *SPARK_OTHERS])


def test_variants_that_spark_wrote(spark, applied, tmp_path):
    columns = [f"{sql} AS {name}" for name, sql in SPARK_VARIANTS.items()]
    logs = tmp_path / "logs"
    spark.range(4, numPartitions=2).selectExpr("id", "0.3D AS p", "'north' AS shop", *columns).write.parquet(str(logs))
    out = applied(logs)
    assert in_spark(spark, out) == in_spark(spark, logs)
    assert in_duckdb(out, SPARK_VARIANTS) == in_duckdb(logs, SPARK_VARIANTS)
    assert pq.read_table(out).drop_columns("calibrated").equals(pq.read_table(logs))


def test_int96_timestamps_are_the_same_instants(from_spark, applied):
    """These three readers give INT96 no zone, and some overflow at year 9999, so the truth is written out here."""
    out = applied(from_spark)

    def utc(*parts):
        return datetime.datetime(*parts, tzinfo=datetime.UTC)

    instants = [utc(2024, 1, 4, 3), utc(9999, 12, 31, 5), utc(2024, 7, 4, 2, 0, 0, 123456), utc(1900, 1, 1, 5)]
    by_duckdb = duck().read_parquet(f"{out}/*.parquet").to_arrow_table()
    for table in [pq.read_table(out), by_duckdb, pl.read_parquet(f"{out}/*.parquet").to_arrow()]:
        instant, in_struct, in_list, in_map = (table[name][0] for name in SPARK_INSTANTS)
        found = [instant, in_struct["until"], in_list[0], in_map.values.field(1)[0]]
        assert [value.as_py() for value in found] == instants


def test_what_pyarrow_wrote(spark, applied, tmp_path):
    moment = datetime.datetime(2024, 1, 3, 22, 0, 0, 123000)
    columns = {
        "id": [0],
        "p": [0.3],
        "shop": pa.array(["north"]).dictionary_encode(),
        "local": pa.array([moment], pa.timestamp("ms")),
        "zoned": pa.array([moment], pa.timestamp("us", "America/New_York")),
        "day": [moment.date()],
        "price": [decimal.Decimal("1.50")],
        "small": pa.array([200], pa.uint8()),
        "json": pa.array(['{"a": 1}'], pa.json_()),
        "nested": [{"at": [moment, None], "name": "é"}],
        "map": pa.array([[("k", 1.5)]], pa.map_(pa.string(), pa.float64())),
        "pair": pa.array([[0.1, 0.9]], pa.list_(pa.float32(), 2)),
    }
    (tmp_path / "logs").mkdir()
    pq.write_table(pa.table(columns), tmp_path / "logs/0.parquet")
    out = applied(tmp_path / "logs")
    assert_equal_in_arrow_readers(tmp_path / "logs", out, list(columns))
    assert in_spark(spark, out) == in_spark(spark, tmp_path / "logs")


def test_what_duckdb_wrote(applied, tmp_path):
    columns = {
        "key": f"'{uuid.UUID(int=7)}'::UUID",
        "times": "['12:00:00+00'::TIMETZ]",
        "nanoseconds": "'2024-01-03 22:00:00.123456789'::TIMESTAMP_NS",
        "nested": f"{{'key': '{uuid.UUID(int=7)}'::UUID, 'json': '[1]'::JSON}}",
    }
    (tmp_path / "logs").mkdir()
    selected = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
    duck().sql(f"SELECT 0 AS id, 0.3::DOUBLE AS p, 'north' AS shop, {selected}").write_parquet(
        f"{tmp_path}/logs/0.parquet"
    )
    assert_equal_in_arrow_readers(tmp_path / "logs", applied(tmp_path / "logs"), list(columns))


def test_enums_that_parquet_java_wrote(spark, applied, tmp_path):
    java = spark._jvm.org.apache
    schema = java.parquet.schema.MessageTypeParser.parseMessageType(
        "message logs { required int64 id; required double p; required binary shop (ENUM);"
        " required group device { required binary kind (ENUM); } }"
    )
    path = java.hadoop.fs.Path(f"{tmp_path}/logs/0.parquet")
    writer = java.parquet.hadoop.example.ExampleParquetWriter.builder(path).withType(schema).build()
    row = java.parquet.example.data.simple.SimpleGroup(schema)
    values = java.parquet.example.data.simple
    row.add(0, values.LongValue(0))
    row.add(1, values.DoubleValue(0.3))
    row.add("shop", "north")
    row.addGroup("device").add("kind", "PHONE")
    writer.write(row)
    writer.close()
    out = applied(tmp_path / "logs")
    assert in_spark(spark, out) == in_spark(spark, tmp_path / "logs")
    assert_equal_in_arrow_readers(tmp_path / "logs", out, ["shop", "device"])


@pytest.mark.parametrize("column", ["city", "Größe der Stadt"])
def test_partition_values(spark, levelset, model, tmp_path, column):
    cities = [
        "São Paulo",
        "東京",
        "😀",
        "a/b",
        "a=b",
        "50%",
        "%41",
        "a+b",
        "it's",
        " ",
        "..",
        "NULL",
        "null",
        "_x",
        None,
        "",
    ]
    rows = {"id": range(len(cities)), "p": [0.3] * len(cities), "shop": ["north"] * len(cities), column: cities}
    pq.write_table(pa.table(rows), tmp_path / "logs.parquet")
    out = tmp_path / "out"
    levelset(f"apply --input {tmp_path}/logs.parquet --model {model} --output {out} --partition-by '{column}'")
    found = {
        "Spark": spark.read.parquet(str(out)).toArrow(),
        "DuckDB": duck().read_parquet(f"{out}/**/*.parquet", hive_partitioning=True).to_arrow_table(),
        "pyarrow": ds.dataset(out, partitioning="hive").to_table(),
        "polars": pl.read_parquet(f"{out}/**/*.parquet", hive_partitioning=True).to_arrow(),
    }
    # No folder name gives Spark the empty string, so it is null, as when Spark writes it.
    expected = [city or None for city in cities]
    assert {reader: table.sort_by("id")[column].to_pylist() for reader, table in found.items()} == dict.fromkeys(
        found, expected
    )


def test_polars_scans_a_folder_without_a_manifest(levelset, model, logs, tmp_path):
    levelset(
        f"apply --input {model.parent}/logs.parquet --model {model} --output {tmp_path}/out --partition-by day --no-manifest"
    )
    assert pl.scan_parquet(f"{tmp_path}/out/").collect().sort("id")["day"].to_list() == logs["day"].to_pylist()
