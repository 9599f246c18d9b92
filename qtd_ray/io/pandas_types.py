"""Columns of pandas' own types and of Python objects, as plain Arrow columns, and the way back.

A period is learnt as its start, and an interval, a UUID or a mixture of objects as text. A *dtype* names what a column
was: it is pandas' name for its type, or `UUID` or `MIXED`. pandas is imported only for columns that need it.
"""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.parsing import is_text

UUID, MIXED = "uuid", "mixed"
_SPARSE, _SPARSE_ZERO = "Sparse", "Sparse[0]"
"""pandas' own name holds the value that is left out, which could be any cell's."""


def to_column(values: Any) -> tuple[pa.Array | pa.ChunkedArray, str]:
    """The values in a plain Arrow type, with NaN as null unless they are in Arrow already; and their dtype, or "".

    >>> column, dtype = to_column([1, None, "3+"])
    >>> column.to_pylist(), dtype
    (['1', None, '3+'], 'mixed')
    """
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return _plain(values, "")
    own: Any = getattr(values, "dtype", None)
    dtype = str(own) if hasattr(own, "na_value") else ""  # Only pandas' own dtypes say more than Arrow's types.
    if dtype == "category":
        categorical = getattr(values, "array", values)
        levels, dtype = to_column(categorical.categories)
        levels = levels.combine_chunks() if isinstance(levels, pa.ChunkedArray) else levels
        codes = pa.array(categorical.codes, mask=categorical.codes < 0)
        column = pa.DictionaryArray.from_arrays(codes, levels, ordered=own.ordered)
        return column, dtype if is_foreign(dtype) else "category"
    if dtype.startswith(_SPARSE):
        values, dtype = np.asarray(values), _SPARSE_ZERO if str(own.fill_value) in ("0", "0.0") else _SPARSE
    try:
        return _plain(pa.array(values, from_pandas=True), dtype)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        import pandas as pd

        return pa.array(pd.Series(values, dtype=object).astype("string"), pa.string()), MIXED


def _plain(column: pa.Array | pa.ChunkedArray, dtype: str) -> tuple[pa.Array | pa.ChunkedArray, str]:
    match getattr(column.type, "extension_name", None):
        case "pandas.period":
            periods = column.to_pandas()
            starts, dtype = pa.array(periods.dt.start_time), str(periods.dtype)
            return starts if re.search(r"\[\d*(h|min|[mun]?s)\]", dtype) else starts.cast(pa.date32()), dtype
        case "pandas.interval":
            intervals = column.to_pandas()
            return pa.array(intervals.astype(object).astype("string"), pa.string()), str(intervals.dtype)
        case "arrow.uuid":
            return pa.array(column.to_pandas().astype("string"), pa.string()), UUID
        case PandasType.name:
            return column.cast(column.type.storage_type), column.type.dtype
    return column, dtype


def to_plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column of `from_column` as it is written to a file."""
    return _plain(column, "")[0]


def to_condition(condition: Any) -> Any:
    """A condition with each period in it as the start that was learnt."""
    if isinstance(condition, Mapping):
        return {side: to_condition(end) for side, end in condition.items()}
    if isinstance(condition, list | tuple | set):
        return list(map(to_condition, condition))
    return getattr(condition, "start_time", condition)


def is_foreign(dtype: str) -> bool:
    """Whether Arrow's metadata alone cannot turn the plain column back into this dtype."""
    return dtype.startswith(("period", "interval", _SPARSE, UUID, MIXED))


def is_spelled(dtype: str) -> bool:
    """Whether the plain column spells values of this dtype, so that no other text can stand among them."""
    return dtype.startswith(("interval", UUID))


def from_column(column: pa.ChunkedArray, dtype: str) -> pa.ChunkedArray:
    """The inverse of `to_column` for a foreign dtype: a column that `to_pandas` turns into it."""
    if dtype == UUID and is_text(column.type):
        with suppress(ValueError):  # Declared as free text, it has stand-ins of another form.
            digits = pc.replace_substring(column, "-", "").to_pylist()
            return pa.chunked_array([pa.array([each and bytes.fromhex(each) for each in digits], pa.uuid())])
    return PandasType(column.type, dtype).wrap_array(column)


class PandasType(pa.ExtensionType):
    """A plain column that `to_pandas` turns into a foreign dtype. Files, and other programs, see the plain column."""

    name = "qtd_ray.pandas"

    def __init__(self, storage_type: pa.DataType, dtype: str) -> None:
        self.dtype = dtype
        super().__init__(storage_type, self.name)

    def __arrow_ext_serialize__(self) -> bytes:
        return self.dtype.encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> PandasType:
        return cls(storage_type, serialized.decode())

    def to_pandas_dtype(self) -> PandasType:
        return self

    def __from_arrow__(self, column: pa.Array | pa.ChunkedArray) -> Any:
        values = column.cast(self.storage_type).to_pandas()
        # Arrow takes only pandas' own arrays from here, and of those only a categorical holds objects.
        values = values.astype("category") if self.dtype == MIXED else values
        with suppress(ValueError):  # Stand-ins, as for intervals that never recur, stay text.
            if values.dtype == "category":
                return values.array.rename_categories(_converted(values.array.categories, self.dtype))
            return _converted(values, self.dtype)
        return values.array


def _converted(values: Any, dtype: str) -> Any:
    """A plain pandas column in a foreign dtype."""
    import pandas as pd

    if dtype == MIXED:
        return pd.Index([_as_written(text) for text in values], dtype=object)
    if dtype.startswith("period"):
        return pd.DatetimeIndex(values).to_period(pd.PeriodDtype(dtype).freq).array
    if dtype.startswith("interval"):
        ends, kind = pd.Series(values).str.extract(r"^.(.+), (.+).$"), pd.api.types.pandas_dtype(dtype)
        if ends[0].count() < pd.notna(values).sum():
            raise ValueError("not an interval")
        return pd.arrays.IntervalArray.from_arrays(*(ends[i].astype(kind.subtype) for i in (0, 1)), kind.closed)
    if dtype == UUID:
        return values.map(uuid.UUID, na_action="ignore")
    return pd.arrays.SparseArray(values, fill_value=0 if dtype == _SPARSE_ZERO else None)


def _as_written(text: str) -> bool | int | float | str:
    """The number or boolean of which this is Python's spelling, or else the text."""
    for kind in int, float:
        with suppress(ValueError):
            if str(number := kind(text)) == text and number == number:
                return number
    return {"True": True, "False": False}.get(text, text)
