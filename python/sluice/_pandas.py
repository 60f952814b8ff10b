"""Converts a pandas frame to Arrow, and marks its columns so that the engine may read them as their declared types."""

import importlib.util
import json
from typing import Any

import pandas
from arro3.core import Array, ChunkedArray, DataType, Field, Schema, Table

from sluice._errors import UsageError

MARK = "sluice:pandas"
ROWS_PER_BATCH = 1 << 17


def to_arrow(frame: Any) -> Table:
    # An index without a name only numbers the rows. One with a name is data, unless a column has that data too.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name).to_series()) for name in levels] + list(frame.items())
    names = [str(name) for name, _ in columns]
    if not names or len(set(names)) < len(names):
        raise UsageError("the frame must have columns, each with a name of its own")
    fields, arrays = [], []
    for name, (_, series) in zip(names, columns, strict=True):
        array = _typed_array(series)
        # The engine parses an untyped column by the contract, as it parses CSV.
        is_untyped = array is None or bool(series.isna().all())
        arrays.append(ChunkedArray.from_arrow(_texts(series) if array is None else array))
        fields.append(Field(name, arrays[-1].type, metadata={MARK: "untyped" if is_untyped else "typed"}))
    table = Table.from_arrays(arrays, schema=Schema(fields))
    return table.rechunk(max_chunksize=ROWS_PER_BATCH) if len(frame) > ROWS_PER_BATCH else table


def _typed_array(series: Any) -> Any:
    """Returns `None` if no Arrow type holds all the values as they are."""
    if series.dtype == object and _mixes_types(series):
        return None
    if importlib.util.find_spec("pyarrow") is None:
        return _array_without_pyarrow(series)
    import pyarrow

    try:
        return pyarrow.array(series, from_pandas=True)
    except (pyarrow.ArrowException, OverflowError):
        return None


def _mixes_types(series: Any) -> bool:
    """pyarrow would convert such values without a word, as when it drops the time of a datetime among dates."""
    if pandas.api.types.infer_dtype(series) in ("string", "mixed-integer-float"):
        return False
    return len({(type(value), getattr(value, "tzinfo", None) is None) for value in series.dropna()}) > 1


def _array_without_pyarrow(series: Any) -> Array | None:
    stored = getattr(series.dtype, "numpy_dtype", series.dtype)
    if stored.kind in "biuf":
        return Array(_values(series), getattr(DataType, stored.name)())
    if stored.kind == "M":
        zone = series.dt.tz and str(series.dt.tz)
        ticks = series.astype("int64").astype("Int64").mask(series.isna())
        return Array(_values(ticks), DataType.int64()).cast(DataType.timestamp(series.dt.unit, tz=zone))
    return _texts(series) if pandas.api.types.infer_dtype(series) == "string" else None


def _values(series: Any) -> list[Any]:
    return [None if is_null else value for value, is_null in zip(series.tolist(), series.isna(), strict=True)]


def _texts(series: Any) -> Array:
    def text(value: object) -> str:
        return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)

    return Array([None if value is None else text(value) for value in _values(series)], DataType.large_string())
