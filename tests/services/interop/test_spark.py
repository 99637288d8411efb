"""The Python package on Spark."""

import levelset as package
import pyarrow.parquet as pq
import pytest
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F


def test_a_model_is_applied_on_the_executors(spark, model, logs):
    fitted, frame = package.load(model), spark.read.parquet(f"{model.parent}/logs.parquet").repartition(3)
    frame = frame.withColumns(
        {"probability": array_to_vector(F.array(1 - F.col("p"), "p")), "at": F.to_timestamp("id")}
    )
    wanted = fitted.apply(logs)["calibrated"].to_pylist()
    for keywords in ({}, {"prediction": "probability[2]"}):
        applied = fitted.apply(frame, **keywords)
        assert isinstance(applied, DataFrame) and "MapInArrow" in applied._jdf.queryExecution().toString()
        assert applied.schema.fields[:-1] == frame.schema.fields
        rows = applied.orderBy("id").collect()
        assert [row.calibrated for row in rows] == wanted
        assert [row[:-1] for row in rows] == [row[:] for row in frame.orderBy("id").collect()]
    with pytest.raises(package.InputError, match="no column `shop`"):
        fitted.apply(frame.drop("shop"))


def test_a_spark_frame_is_fitted_on_the_driver(spark, model):
    keywords = {"label": "y", "prediction": "p", "by": "shop", "row_id": "id"}
    path = f"{model.parent}/logs.parquet"
    assert package.fit(spark.read.parquet(path), **keywords) == package.fit(pq.read_table(path), **keywords)
