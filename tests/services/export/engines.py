"""Each engine holds the rows as the table `order`, and runs a query on them."""

import os
import time
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol

import duckdb
import psycopg
import pyarrow.parquet as pq
import sqlglot

# The names of the columns, and the rows.
Result = tuple[list[str], list[Any]]


class Engine(Protocol):
    def run(self, sql: str) -> Result: ...


class DuckDb:
    def __init__(self, rows: Path) -> None:
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.connection.execute('CREATE TABLE "order" AS FROM read_parquet(?)', [str(rows)])

    def run(self, sql: str) -> Result:
        cursor = self.connection.execute(sql)
        return [column[0] for column in cursor.description], cursor.fetchall()


class Transpiled(DuckDb):
    """Checks a dialect's logic as sqlglot reads it. That says nothing of what the real engine accepts."""

    def __init__(self, rows: Path, dialect: str) -> None:
        super().__init__(rows)
        self.dialect = dialect
        # Neither service has a 32-bit float.
        self.connection.execute('ALTER TABLE "order" ALTER "model.score" TYPE DOUBLE')

    def run(self, sql: str) -> Result:
        # sqlglot parts a BigQuery name at its dot.
        tree = sqlglot.parse_one(sql.replace("model.score", "model_dot_score"), read=self.dialect)
        # Snowflake gives the type of what a variant holds, and DuckDB does not.
        for cast in list(tree.find_all(sqlglot.exp.Cast)):
            if cast.is_type("variant"):
                cast.replace(cast.this)
        # NaN differs from itself in BigQuery, but not in DuckDB.
        for test in list(tree.find_all(sqlglot.exp.NEQ)):
            if test.left == test.right:
                test.replace(
                    sqlglot.parse_one(f"isnan(TRY_CAST({test.left} AS DOUBLE)) AND typeof({test.left}) <> 'VARCHAR'")
                )
        names, rows = super().run(tree.sql("duckdb", copy=False).replace("model_dot_score", "model.score"))
        # A BigQuery literal is a double, and DuckDB's a decimal.
        return names, [[float(value) if isinstance(value, Decimal) else value for value in row] for row in rows]


class Postgres:
    TYPES = {"double": "float8", "float": "float4", "string": "text", "int64": "int8", "bool": "bool"}
    TYPES |= {"date32[day]": "date", "timestamp[us]": "timestamp", "decimal128(38, 9)": "numeric(38, 9)"}
    TYPES |= {"list<element: double>": "float8[]"}

    def __init__(self, rows: Path, port: int) -> None:
        self.connection = psycopg.connect(host="127.0.0.1", port=port, user="tests", dbname="postgres", autocommit=True)
        self.connection.execute("SET jit = off")  # As `export` advises for large models.
        table = pq.read_table(rows)
        columns = [
            f'"{field.name.replace(chr(34), 2 * chr(34))}" {self.TYPES[str(field.type)]}' for field in table.schema
        ]
        self.connection.execute(f'CREATE TABLE "order" ({", ".join(columns)})')
        with self.connection.cursor().copy('COPY "order" FROM STDIN') as copy:
            for row in table.to_pylist():
                copy.write_row(list(row.values()))

    def run(self, sql: str) -> Result:
        cursor = self.connection.execute(sql)
        return [column.name for column in cursor.description], cursor.fetchall()


class ZetaSql:
    """Google's front end and reference evaluator for BigQuery's SQL, in a third party's WebAssembly build."""

    # What the evaluator is not handed as it is, it is handed as text and casts.
    KINDS = {"double": "DOUBLE", "float": "DOUBLE", "int64": "INT64", "bool": "BOOL"}
    CASTS = {"date32[day]": "DATE", "timestamp[us]": "DATETIME", "decimal128(38, 9)": "NUMERIC"}

    def __init__(self, rows: Path) -> None:
        from zetasql import api, types

        table, columns, selected = pq.read_table(rows), [], []
        builder = api.TableBuilder("raw")
        for index, field in enumerate(table.schema):
            kind, cast = self.KINDS.get(str(field.type), "STRING"), self.CASTS.get(str(field.type))
            builder.add_column(f"c{index}", types.TypeKind[f"TYPE_{kind}"])
            name = field.name.replace("`", "\\`")
            if str(field.type).startswith("list"):
                spelt = [
                    own and ",".join("" if one is None else repr(one) for one in own)
                    for own in table[index].to_pylist()
                ]
                columns.append(spelt)
                items = f"SELECT SAFE_CAST(x AS FLOAT64) FROM UNNEST(SPLIT(c{index})) AS x WITH OFFSET o ORDER BY o"
                selected.append(f"IF(c{index} IS NULL, NULL, ARRAY({items})) AS `{name}`")
                continue
            columns.append((table[index].cast("string") if cast else table[index]).to_pylist())
            selected.append(f"CAST(c{index} AS {cast}) AS `{name}`" if cast else f"c{index} AS `{name}`")
        language = types.LanguageOptions.maximum_features()
        language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
        functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
        self.catalog = api.CatalogBuilder("tests").add_table(builder.build()).with_builtin_functions(functions).build()
        self.options = types.AnalyzerOptions(language_options=language, default_timezone="UTC")
        self.content = {"raw": api.create_table_content(list(zip(*columns, strict=True)))}
        self.table = f"WITH `order` AS (SELECT {', '.join(selected)} FROM raw) "

    def run(self, sql: str) -> Result:
        from zetasql import api

        def plain(cell: Any) -> Any:  # noqa: ANN401
            if cell.array_value is not None:
                return [plain(element) for element in cell.array_value.element]
            return next(
                (one for one in [cell.double_value, cell.int64_value, cell.string_value] if one is not None), None
            )

        builder = api.PreparedQuery.builder().set_sql(self.table + sql).set_analyzer_options(self.options)
        with builder.set_catalog(self.catalog).set_table_content(self.content).prepare() as query:
            rows = query.execute().content.table_data.row
            return [column.name for column in query.columns], [[plain(cell) for cell in row.cell] for row in rows]


class Spark:
    def __init__(self, rows: Path) -> None:
        from pyspark.sql import SparkSession

        os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "TZ": "UTC"}
        time.tzset()
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.sql.warehouse.dir": str(rows.parent / "warehouse"),
            "spark.log.level": "OFF",
        }
        self.session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        self.session.read.parquet(str(rows)).createTempView("order")

    def run(self, sql: str) -> Result:
        frame = self.session.sql(sql)
        return frame.columns, frame.collect()
