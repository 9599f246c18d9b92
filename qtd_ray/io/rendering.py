"""Rows as lines of CSV or JSON, built column by column with Arrow's kernels."""

from __future__ import annotations

import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.formulas import guard
from qtd_ray.io.parsing import is_list, is_text


def csv_header(schema: pa.Schema, delimiter: str) -> bytes:
    """The line of column names."""
    return (delimiter.join(_csv(pa.array(schema.names, pa.string())).to_pylist()) + "\n").encode()


def csv_lines(batch: pa.RecordBatch, delimiter: str) -> bytes:
    """Rows with quotes only where they are needed. A null is an empty cell."""
    cells = [_csv(column) for column in batch.columns]
    lines = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
    # A row of nothing but nulls would be taken for an empty line, and dropped.
    empty = delimiter * (len(cells) - 1)
    return _content(pc.if_else(pc.equal(lines, empty), '""' + empty, lines))


def json_lines(batch: pa.RecordBatch) -> bytes:
    """One object for each row. JSON has no NaN or infinity: the one is null, the other overflows, as 2e308."""
    return _content(_json(batch.to_struct_array()))


def _content(lines: pa.Array) -> bytes:
    lines = _concat(lines, "\n")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()].to_pybytes() if len(lines) else b""


def _concat(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _by_value(render: Callable[[pa.Array], pa.Array], values: pa.Array) -> pa.Array:
    """Render each distinct value once."""
    encoded = values.dictionary_encode()
    return render(encoded.dictionary).take(encoded.indices)


def _holds(text: pa.Array, characters: bytes) -> bool:
    """Whether any of these bytes may be in the texts. Far quicker than a kernel, on one row or on a million."""
    content = text.buffers()[2]
    return content is not None and len(content.to_pybytes().translate(None, characters)) < content.size


def _csv(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _csv(values.dictionary).take(values.indices)
    if is_text(kind) or pa.types.is_binary(kind):
        return _by_value(
            lambda text: _quoted(guard(text) if _holds(text, b"=()|!+*/^&") else text), values.cast(pa.string())
        )
    return _quoted(_json(values)) if pa.types.is_nested(kind) else _plain(values)


def _quoted(text: pa.Array) -> pa.Array:
    # All the usual delimiters are quoted, so that no reader can mistake the dialect.
    if not _holds(text, b'"\r\n,;\t|'):
        return text
    needed = pc.match_substring_regex(text, '["\r\n,;\t|]')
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
            parts += [
                "," * (index > 0) + json.dumps(field.name, ensure_ascii=False) + ":",
                _json(column).fill_null("null"),
            ]
        return pc.if_else(values.is_valid(), _concat("{", *parts, "}"), None)
    if is_list(kind):
        lengths = pc.list_value_length(values).fill_null(0).cast(pa.int32())
        offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
        lists = pa.ListArray.from_arrays(offsets, _json(values.flatten()).fill_null("null"), mask=values.is_null())
        return _concat("[", pc.binary_join(lists, ","), "]")
    if is_text(kind) or pa.types.is_binary(kind):
        return _by_value(_json_strings, values.cast(pa.string()))
    text = _plain(values)
    if pa.types.is_floating(kind) and not pc.all(pc.is_finite(values.cast(pa.float64())), min_count=0).as_py():
        return pc.if_else(pc.equal(text, "nan"), None, pc.replace_substring(text, "inf", "2e308"))
    if pa.types.is_temporal(kind) and not pa.types.is_duration(kind):
        return _concat('"', pc.replace_substring(text, " ", "T"), '"')
    return text


def _json_strings(text: pa.Array) -> pa.Array:
    special = b'\\"' + bytes(range(0x20))
    for code in special if _holds(text, special) else b"":
        if _holds(text, bytes([code])):
            text = pc.replace_substring(text, chr(code), json.dumps(chr(code))[1:-1])
    return _concat('"', text, '"')
