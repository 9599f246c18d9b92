"""Rows as lines of CSV or JSON. Polars writes them, once the values that it would spell otherwise are made text."""

from __future__ import annotations

import secrets
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.clocks import format_durations
from qtd_ray.io.formulas import guard
from qtd_ray.io.parsing import is_list, is_text

_BARE = secrets.token_hex(8)
"""Stands round the text of a JSON number. Polars has no way to write a decimal or 2e308 without quotes."""


def csv_header(names: list[str], delimiter: str) -> bytes:
    """The line of column names."""
    return csv_lines(pa.record_batch({name: [name] for name in names}), delimiter, header=True)


def csv_lines(batch: pa.RecordBatch, delimiter: str, header: bool = False) -> bytes:
    """Rows in which a null is an empty cell, and formulas are guarded."""
    import polars as pl

    frame = pl.DataFrame(pa.record_batch([_csv_values(column) for column in batch.columns], batch.schema.names))
    if all(column.null_count for column in batch.columns):
        # A row of nothing but nulls would be dropped as an empty line, so it starts with "".
        blank = pl.Series(reduce(pc.and_, map(pc.is_null, batch.columns)))
        frame.replace_column(0, frame.to_series().cast(pl.String).set(blank, ""))
    text = frame.write_csv(include_header=False, separator=delimiter)
    if (header or frame.width == 1) and any(mark in text for mark in ",;\t|" if mark != delimiter):
        # Unquoted, these could be taken for the delimiter.
        text = frame.write_csv(include_header=False, separator=delimiter, quote_style="non_numeric")
    return text.encode()


def json_lines(batch: pa.RecordBatch) -> bytes:
    """One object for each row. JSON has no NaN or infinity: they are written as null and 2e308."""
    import polars as pl

    frame = pl.DataFrame(pa.record_batch([_json_values(column) for column in batch.columns], batch.schema.names))
    return frame.write_ndjson().replace(f'"{_BARE}', "").replace(f'{_BARE}"', "").encode()


def _csv_values(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _csv_values(values.dictionary).take(values.indices)
    if pa.types.is_nested(values.type):
        cells = [line[len('{"":') : -1] for line in json_lines(pa.record_batch({"": values})).splitlines()]
        return pc.if_else(values.is_valid(), pa.array(cells, pa.string()), None)
    if pa.types.is_duration(values.type):
        return format_durations(values)
    plain = _plain(values)
    return guard(plain) if is_text(plain.type) and not pa.types.is_decimal(values.type) else plain


def _json_values(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _json_values(values.dictionary_decode())
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays(map(_json_values, values.flatten()), kind.names, mask=values.is_null())
    if is_list(kind):
        lists = pa.concat_arrays([values.cast(pa.list_(kind.value_type))])
        return pa.ListArray.from_arrays(lists.offsets, _json_values(lists.values), mask=lists.is_null())
    plain = _plain(values)
    if pa.types.is_decimal(kind) or (pa.types.is_floating(kind) and pc.is_inf(plain).true_count):
        import polars as pl

        text = pl.Series(plain).cast(pl.String).replace(["inf", "-inf", "NaN"], ["2e308", "-2e308", None])
        return (_BARE + text + _BARE).to_arrow()
    return pc.replace_substring(plain, " ", "T") if pa.types.is_timestamp(kind) else plain


def _plain(values: pa.Array) -> pa.Array:
    """Numbers, booleans or text. Times keep their resolution and their offset, which Polars' own types would not."""
    kind = values.type
    if pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64(), pa.bool_()):
        return values
    if pa.types.is_duration(kind) or kind == pa.float16():
        return values.cast(pa.float32() if kind == pa.float16() else pa.int64())
    try:
        text = values.cast(pa.string())
    except pa.ArrowNotImplementedError:
        raise ValueError(f"a column of {kind} cannot be written as text: write .parquet or .arrow") from None
    return pc.replace_substring_regex(text, r"([-+]\d\d)(\d\d)$", r"\1:\2") if getattr(kind, "tz", None) else text
