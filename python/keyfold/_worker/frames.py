"""The dialect of functions that take and give pandas.

A conversion costs far more than a small group's rows do. So a parcel is converted once and its
groups are slices, and results are converted many groups at a time. Each group still sees the dtypes
that it would have by itself, as in Spark.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkTypeError, PySparkValueError
from pyspark.sql.pandas.types import (
    _create_converter_from_pandas,
    _create_converter_to_pandas,
    from_arrow_type,
)
from pyspark.sql.types import DataType, StructType

from keyfold._versions import call_with_known
from keyfold._worker import checks
from keyfold._worker.arrays import Arrays, Cut, by_kind, joined
from keyfold._worker.channel import Channel

# The job's own process has said so already.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")


class Frames(Arrays):
    table_kind = batch_kind = pd.DataFrame

    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._zone = channel.settings.get("spark.sql.session.timeZone", "UTC")
        self._is_safe = channel.flag("pandas.convertToArrowArraySafely", True)
        self._widens = channel.flag("pythonUDF.pandas.intToDecimalCoercionEnabled", False)
        self._extends = channel.flag("pythonUDF.pandas.preferIntExtensionDtype", False)
        # For each declared column, the gathered values, in runs of one dtype.
        self._runs: list[list[list[Any]]] = [[] for _ in channel.result_schema]

    def column(self, array: pa.Array, name: str) -> Any:
        if pa.types.is_struct(array.type):
            rows = pa.RecordBatch.from_struct_array(array)
            cut = self.table_cutter(rows, list(range(rows.num_columns)), rows.schema.names, object)
            return cut(0, len(array))
        return _series(self._values(array), name)

    def cutter(self, array: pa.Array | pa.ChunkedArray, name: str, overlap: bool = False) -> Cut:
        cut = self._value_cutter(array)
        if overlap:
            return lambda start, end: _series(cut(start, end).copy(), name)
        return lambda start, end: _series(cut(start, end), name)

    def table_cutter(self, rows: Any, columns: list[int], names: list[Any], kind: type) -> Cut:
        cuts = [self._value_cutter(rows.column(column)) for column in columns]
        labels = pd.Index(names)
        # The public constructor takes several times as long, and would guess dtypes anew.
        return lambda start, end: pd.DataFrame._from_arrays(
            [cut(start, end) for cut in cuts],
            labels.view(),
            pd.RangeIndex.from_range(range(end - start)),
            verify_integrity=False,
        )

    def key_reader(self, array: pa.Array | pa.ChunkedArray) -> Callable[[int], Any]:
        cut = self._value_cutter(array)
        return lambda row: cut(row, row + 1)[0]

    def _value_cutter(self, array: pa.Array | pa.ChunkedArray) -> Cut:
        kind = array.type
        if pa.types.is_nested(kind):
            return lambda start, end: self._values(array.slice(start, end - start))
        values = self._values(array)
        if not array.null_count or not (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
            return lambda start, end: values[start:end]
        # Nulls turn these into floats or objects, but only in the groups that have one.
        exact = self._values(array.fill_null(pa.scalar(0).cast(kind)))
        nulls = np.concatenate([[0], array.is_null().to_numpy(zero_copy_only=False).cumsum()])
        return lambda start, end: (exact if nulls[start] == nulls[end] else values)[start:end]

    def _values(self, array: pa.Array | pa.ChunkedArray) -> Any:
        """A NumPy or an extension array that the function may write to."""
        kind = array.type
        if pa.types.is_timestamp(kind):
            local = pc.local_timestamp(array) if kind.tz else array
            series = local.cast(pa.timestamp("ns")).to_pandas()
        elif pa.types.is_integer(kind) and self._extends:
            series = array.to_pandas(types_mapper=pd.ArrowDtype).astype(f"Int{kind.bit_width}")
        elif pa.types.is_nested(kind) or pa.types.is_duration(kind):
            convert = call_with_known(
                _create_converter_to_pandas,
                from_arrow_type(kind, prefer_timestamp_ntz=True),
                timezone=self._zone,
                struct_in_pandas="dict",
                integer_object_nulls=True,
            )
            series = convert(
                array.to_pandas(coerce_temporal_nanoseconds=True, integer_object_nulls=True)
            )
        else:
            series = array.to_pandas()
        values = series._values
        flags = getattr(getattr(values, "_ndarray", values), "flags", None)
        return values if flags is None or flags.writeable else values.copy()

    def from_column(self, result: Any, declared: DataType, field: pa.Field) -> Any:
        if isinstance(declared, StructType):
            checks.of_kind(result, pd.DataFrame)
            columns = self._declared_columns(result, declared, is_exact=False)
            arrays = list(map(self._array, columns, [f.dataType for f in declared], field.type))
            if not arrays:
                return pa.repeat(pa.scalar({}, field.type), len(result))
            return pa.StructArray.from_arrays(list(map(joined, zip(arrays))), fields=field.type)
        if not isinstance(result, pd.Series | pd.Index | np.ndarray | list):
            raise checks.wrong_kind("pandas.Series", type(result).__name__)
        return self._array(result, declared, field)

    def from_scalars(self, results: list[Any], declared: DataType, field: pa.Field) -> Any:
        return by_kind(results, lambda alike: self._array(alike, declared, field))

    def gather(self, result: Any, is_group: bool) -> None:
        if not len(result.columns) and not len(result):
            return
        columns = self._declared_columns(result, self.channel.calls[0].return_type, is_group)
        for values, runs in zip(columns if len(result) else (), self._runs, strict=False):
            if not runs or runs[-1][0].dtype != values.dtype:
                runs.append([])
            # The function may fill the same frame again for the next group.
            runs[-1].append(values.copy() if is_group else values)

    def take(self) -> pa.Table:
        channel = self.channel
        fields = zip(self._runs, channel.calls[0].return_type, channel.result_schema, strict=True)
        columns = [
            joined([self._array(_concatenated(run), declared.dataType, field) for run in runs])
            if runs
            else pa.nulls(0, field.type)
            for runs, declared, field in fields
        ]
        self._runs = [[] for _ in self._runs]
        return self.channel.result(columns)

    def _declared_columns(self, frame: pd.DataFrame, declared: Any, is_exact: bool) -> list[Any]:
        """By name, unless no label is a string."""
        labels, names = frame.columns.tolist(), declared.names
        columns = list(frame._iter_column_arrays())
        if labels == names:
            return columns
        if any(isinstance(label, str) for label in labels):
            return [columns[place] for place in checks.places(labels, names, is_exact)]
        columns = columns if is_exact else columns[: len(names)]
        checks.same_width(len(columns), len(names))
        return columns

    def _array(self, values: Any, declared: DataType, field: pa.Field) -> Any:
        series = pd.Series(values, dtype=getattr(values, "dtype", None), copy=False)
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = pd.Series(np.asarray(series))
        series = call_with_known(
            _create_converter_from_pandas,
            declared,
            timezone=self._zone,
            error_on_duplicated_field_names=False,
            int_to_decimal_coercion_enabled=self._widens,
        )(series)
        nulls = None if hasattr(series.array, "__arrow_array__") else series.isna()
        try:
            try:
                return pa.Array.from_pandas(series, nulls, field.type, safe=self._is_safe)
            except pa.ArrowInvalid:
                return pa.Array.from_pandas(series, nulls).cast(field.type, safe=self._is_safe)
        except (TypeError, ValueError) as error:
            kind = PySparkTypeError if isinstance(error, TypeError) else PySparkValueError
            raise kind(
                f"Cannot convert the column '{field.name}' of the result from {series.dtype} to "
                f"{declared.simpleString()}: {error}"
            ) from None


def _series(values: Any, name: str) -> pd.Series:
    return pd.Series(values, name=name, dtype=values.dtype, copy=False)


def _concatenated(run: list[Any]) -> Any:
    if len(run) == 1:
        return run[0]
    return np.concatenate(run) if isinstance(run[0], np.ndarray) else run[0]._concat_same_type(run)
