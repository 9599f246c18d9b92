"""Rows as lines of CSV or JSON: each column is spelled as text, and one Arrow call joins the columns.

Arrow's own CSV writer would put quotes round all text and write 41.0 as 41, and it has no writer for JSON.
"""

from __future__ import annotations

import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.formulas import OPERATORS, guard
from qtd_ray.io.parsing import is_list, is_text, joined

_QUOTED = '"\r\n,;\t|'
"""A cell with one of these is quoted. All the usual delimiters are, so that no reader can mistake the dialect."""
_ESCAPED = '\\"' + "".join(map(chr, range(0x20)))


def csv_header(schema: pa.Schema, delimiter: str) -> bytes:
    """The line of column names."""
    return (delimiter.join(_csv(pa.array(schema.names, pa.string())).to_pylist()) + "\n").encode()


def csv_lines(batch: pa.RecordBatch, delimiter: str) -> bytes:
    """Rows with quotes only where they are needed. A null is an empty cell."""
    cells = [_csv(column) for column in batch.columns]
    lines = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
    # A row of nothing but nulls would be taken for an empty line, and dropped.
    empty = delimiter * (len(cells) - 1)
    blank = pc.equal(lines, empty)
    return joined(pc.if_else(blank, '""' + empty, lines) if blank.true_count else lines, "\n")


def json_lines(batch: pa.RecordBatch) -> bytes:
    """One object for each row. JSON has no NaN or infinity: they are written as null and 2e308."""
    return joined(_json(batch.to_struct_array()), "\n")


def _concat(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _by_value(render: Callable[[pa.Array], pa.Array], values: pa.Array) -> pa.Array:
    """Render text, each distinct value once if there are enough values to repay finding them."""
    text = values.cast(pa.string())
    if len(text) < 100:
        return render(text)
    distinct = text.dictionary_encode()
    return render(distinct.dictionary).take(distinct.indices)


def _among(text: pa.Array, characters: str) -> list[str]:
    """Those of the ASCII `characters` that occur in the texts. Most columns have none, and need no more work."""
    content = joined(text)
    return [character for character in characters if ord(character) in content]


def _csv(values: pa.Array) -> pa.Array:
    """CSV cells, or null where the value is."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _csv(values.dictionary).take(values.indices)
    if is_text(kind) or pa.types.is_binary(kind):
        return _by_value(_csv_strings, values)
    return _quoted(_json(values)) if pa.types.is_nested(kind) else _plain(values)


def _csv_strings(text: pa.Array) -> pa.Array:
    found = set(_among(text, OPERATORS + _QUOTED))
    text = guard(text) if found & set(OPERATORS) else text
    return _quoted(text) if found & set(_QUOTED) else text


def _quoted(text: pa.Array) -> pa.Array:
    needed = pc.match_substring_regex(text, f"[{_QUOTED}]")
    return pc.if_else(needed, _concat('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _plain(values: pa.Array) -> pa.Array:
    """Numbers, booleans and times as text that reads back as the same type."""
    if values.type == pa.float16():
        values = values.cast(pa.float32())
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return pc.replace_substring_regex(values.cast(pa.string()), r"([-+]\d\d)(\d\d)$", r"\1:\2")
    try:
        text = values.cast(pa.string())
    except pa.ArrowNotImplementedError:
        raise ValueError(f"a column of {values.type} cannot be written as text: write .parquet or .arrow") from None
    if pa.types.is_floating(values.type):
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.if_else(whole, _concat(text, ".0"), text) if whole.true_count else text
    return text


def _json(values: pa.Array) -> pa.Array:
    """JSON texts, or null where the value is."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _json(values.dictionary).take(values.indices)
    if pa.types.is_struct(kind):
        parts = []
        for index, (field, column) in enumerate(zip(kind, values.flatten(), strict=True)):
            key = "," * (index > 0) + json.dumps(field.name, ensure_ascii=False) + ":"
            parts += [key, _json(column).fill_null("null")]
        objects = _concat("{", *parts, "}")
        return pc.if_else(values.is_valid(), objects, None) if values.null_count else objects
    if is_list(kind):
        lengths = pc.list_value_length(values).fill_null(0).cast(pa.int32())
        offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
        lists = pa.ListArray.from_arrays(offsets, _json(values.flatten()).fill_null("null"), mask=values.is_null())
        return _concat("[", pc.binary_join(lists, ","), "]")
    if is_text(kind) or pa.types.is_binary(kind):
        return _by_value(_json_strings, values)
    text = _plain(values)
    if pa.types.is_floating(kind) and not pc.all(pc.is_finite(values.cast(pa.float64())), min_count=0).as_py():
        return pc.if_else(pc.equal(text, "nan"), None, pc.replace_substring(text, "inf", "2e308"))
    if pa.types.is_temporal(kind) and not pa.types.is_duration(kind):
        return _concat('"', pc.replace_substring(text, " ", "T"), '"')
    return text


def _json_strings(text: pa.Array) -> pa.Array:
    for character in _among(text, _ESCAPED):
        text = pc.replace_substring(text, character, json.dumps(character)[1:-1])
    return _concat('"', text, '"')
