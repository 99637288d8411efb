"""Each kind of data frame: how its rows reach the library, and how they come back with new columns.

No library is imported here until one of its frames is given.
"""

import array
import importlib.util
import math
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from typing import Any

from ._errors import InputError
from ._internal import Rows

IsRead = Callable[[str], bool]

# The column that says which of a frame's rows a filter kept.
POSITION = "__levelset_position__"

# One batch of the engine.
LEAST_CHUNK_ROWS = 8192


def named_in(texts: Iterable[str]) -> IsRead:
    """Whether a job whose keywords have these texts could read a column. The others need not be converted."""
    text = "\n".join(texts).lower()
    text += "\n" + text.replace('""', '"').replace("``", "`")

    def is_named(name: str) -> bool:
        name = name.lower()
        return name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None

    return is_named


def plain_values(values: Any) -> list[Any] | bytes:
    """A sequence or an array, as `Rows.with_columns` takes it."""
    if getattr(values, "dtype", None) == "float64" and hasattr(values, "tobytes"):
        return bytes(values.tobytes())
    if getattr(getattr(values, "dtype", None), "kind", None) == "M" and hasattr(values, "tobytes"):
        # In nanoseconds, NumPy's times would become numbers.
        values = values.astype("datetime64[us]")
    return list(values.tolist() if hasattr(values, "tolist") else values)


def listed(rows: Rows, name: str) -> list[Any]:
    """A column that a model added, with None for null."""
    values = rows.column(name)
    if isinstance(values, list):
        return values
    return [None if math.isnan(value) else value for value in array.array("d", values)]


class Frame:
    """Anything that has Arrow's stream interface. It comes back as a pyarrow table, batch or reader."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self._whole: Rows | None = None

    def read(self, is_read: IsRead) -> Rows:
        """A column that is not read may be left null. It is still there, for messages that suggest a name."""
        # A stream can be read only once.
        if self._whole is None:
            self._whole = self.source if isinstance(self.source, Rows) else Rows(self.source)
        return self._whole

    def numbered(self, is_read: IsRead) -> Rows:
        rows = self.read(is_read)
        return rows.with_columns({POSITION: array.array("d", range(len(rows))).tobytes()})

    def extended(self, rows: Rows, names: list[str]) -> Any:
        """The source with these columns of `rows`. If those were numbered, only their own rows are kept."""
        kept = [int(position) for position in listed(rows, POSITION)] if POSITION in rows.names else None
        return self._joined(rows.select(names), kept)

    def _joined(self, added: Rows, kept: list[int] | None) -> Any:
        import pyarrow as pa

        table, new = pa.table(self.source if isinstance(self.source, pa.Table) else self._whole), pa.table(added)
        table = table if kept is None else table.take(pa.array(kept, pa.int64()))
        for field, column in zip(new.schema, new.columns, strict=True):
            table = table.append_column(field, column)
        if isinstance(self.source, pa.RecordBatch):
            return pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
        return table.to_reader() if isinstance(self.source, pa.RecordBatchReader) else table


class DuckDb(Frame):
    def __init__(self, source: Any) -> None:
        # `execute` returns the connection, which holds its result.
        super().__init__(source if hasattr(source, "__arrow_c_stream__") else source.to_arrow_table())

    def _joined(self, added: Rows, kept: list[int] | None) -> Any:
        import duckdb

        return duckdb.from_arrow(super()._joined(added, kept))


class Columns(Frame):
    """A dict of lists or arrays."""

    def read(self, is_read: IsRead) -> Rows:
        if not all(hasattr(values, "__len__") and not isinstance(values, str) for values in self.source.values()):
            raise InputError("a dict of rows needs a list or an array for each column; for one row, use `predict_one`")
        columns = {str(name): plain_values(own) if is_read(str(name)) else None for name, own in self.source.items()}
        return Rows.blank(max(map(len, self.source.values()), default=0)).with_columns(columns)

    def _joined(self, added: Rows, kept: list[int] | None) -> Any:
        own = {name: values if kept is None else [values[at] for at in kept] for name, values in self.source.items()}
        return own | {name: listed(added, name) for name in added.names}


class Pandas(Frame):
    def read(self, is_read: IsRead) -> Rows:
        frame, index = self.source, self.source.index
        columns = [(str(name), values) for name, values in frame.items()]
        # A named index is a column, as it is in the frame's Parquet file.
        levels = [name for name in index.names if name is not None and name not in frame.columns]
        columns += [(str(name), index.get_level_values(name)) for name in levels if levels.count(name) == 1]
        # A fit points to a date that could be its `time`.
        read = [(name, values) for name, values in columns if is_read(name) or values.dtype.kind == "M"]
        plain: dict[str, list[Any] | bytes | None] = dict.fromkeys(name for name, _ in columns)
        converted = []
        for name, values in read:
            if (column := self._as_arrow(values)) is None:
                plain[name] = plain_values(values.to_numpy() if values.dtype == "float64" else values)
            else:
                plain.pop(name, None)
                converted.append((name, column))
        if not converted:
            return Rows.blank(len(frame)).with_columns(plain)
        import pyarrow as pa

        names, arrays = zip(*converted, strict=True)
        return Rows(pa.table(list(arrays), names=list(names))).with_columns(plain)

    @staticmethod
    def _as_arrow(values: Any) -> Any:
        """None without pyarrow, and for objects of several types."""
        if importlib.util.find_spec("pyarrow") is None:
            return None
        import pyarrow as pa

        try:
            column = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            return None
        # pandas takes a column without a value for floats or times, which SQL could not compare with text.
        if column.null_count == len(column) > 0 and values.dtype.kind in "fM":
            return pa.nulls(len(column))
        # Arrow's interface would lose that the categories are periods or intervals, as those of `pd.cut` are.
        if pa.types.is_dictionary(column.type) and isinstance(column.type.value_type, pa.BaseExtensionType):
            return column.dictionary.take(column.indices)
        return column

    def _joined(self, added: Rows, kept: list[int] | None) -> Any:
        import numpy as np
        import pandas as pd

        frame = (self.source if kept is None else self.source.iloc[kept]).copy(deep=False)
        for name in added.names:
            values = added.column(name)
            frame[name] = pd.Series(values).to_numpy() if isinstance(values, list) else np.frombuffer(values)
        return frame


class Polars(Frame):
    def __init__(self, source: Any) -> None:
        self._is_lazy = hasattr(source, "collect")
        super().__init__(source.collect() if self._is_lazy else source)

    def read(self, is_read: IsRead) -> Rows:
        import polars as pl

        schema = self.source.schema
        read = [name for name, kind in schema.items() if kind != pl.Null and (is_read(name) or kind.is_temporal())]
        if objects := [name for name in read if schema[name] == pl.Object]:
            raise InputError(f"column `{objects[0]}` holds Python objects; cast it to text or numbers")
        frame = pl.DataFrame([self.source[name] for name in read])
        rows = Rows.chained(self._chunks(frame)) if read else Rows.blank(len(self.source))
        return rows.with_columns({name: None for name in schema if name not in rows.names})

    @staticmethod
    def _chunks(frame: Any) -> list[Any]:
        """polars copies a frame of several chunks to export it. That pays only where they are small."""
        lengths = frame.to_series().chunk_lengths()
        if len(frame) < LEAST_CHUNK_ROWS * len(lengths):
            return [frame]
        return [frame.slice(end - length, length) for end, length in zip(accumulate(lengths), lengths, strict=True)]

    def _joined(self, added: Rows, kept: list[int] | None) -> Any:
        import polars as pl

        frame = (self.source if kept is None else self.source[kept]).hstack(pl.DataFrame(added))
        return frame.lazy() if self._is_lazy else frame


class Spark(Frame):
    """It is collected to the driver. Only `apply` runs on the executors."""

    def read(self, is_read: IsRead) -> Rows:
        read = [name for name in self.source.columns if is_read(name)]
        rows = Rows(self.source.select(*("`" + name.replace("`", "``") + "`" for name in read)).toArrow())
        return rows.with_columns({name: None for name in self.source.columns if name not in read})

    def _joined(self, added: Rows, kept: list[int] | None) -> Any:
        raise InputError("a Spark frame has no order to return its rows in; give an `output`")

    def mapped(self, extend: Callable[[Any], Any]) -> Any:
        """`extend` adds columns to a pyarrow table."""
        import pyarrow as pa
        from pyspark.sql.pandas.types import from_arrow_schema
        from pyspark.sql.types import StructType

        # A wrong column then fails here and now, and not later in every task.
        schema = self.source.schema
        empty = self.source.sparkSession.createDataFrame([], schema).toArrow()
        added = from_arrow_schema(pa.schema(list(extend(empty).schema)[len(schema) :])).fields

        def each(batches: Iterable[Any]) -> Iterable[Any]:
            for batch in batches:
                yield from extend(pa.table(batch)).to_batches()

        return self.source.mapInArrow(each, StructType([*schema.fields, *added]))


def frame_of(value: object) -> Frame | None:
    """None for what is no frame, such as a path."""
    kinds = {(kind.__module__.partition(".")[0].lstrip("_"), kind.__name__) for kind in type(value).__mro__}
    if ("pandas", "DataFrame") in kinds:
        return Pandas(value)
    if kinds & {("polars", "DataFrame"), ("polars", "LazyFrame")}:
        return Polars(value)
    if ("pyspark", "DataFrame") in kinds:
        return Spark(value)
    if kinds & {("duckdb", "DuckDBPyRelation"), ("duckdb", "DuckDBPyConnection")}:
        return DuckDb(value)
    # A Series has a stream too, but of values.
    is_stream = hasattr(value, "__arrow_c_stream__") and getattr(value, "ndim", 2) == 2
    return Frame(value) if is_stream else None


def rows_of(value: object) -> Frame | None:
    """The same for a job's own rows, which may also be a dict of columns."""
    return Columns(value) if isinstance(value, Mapping) else frame_of(value)
