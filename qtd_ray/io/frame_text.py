"""The text columns of a table in memory, typed by the inference that types a file's.

A frame's library has already read what it could. So text that it would have read, such as plain digits, is text on
purpose; what it leaves as text, such as dates and amounts, is read here.
"""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.inference import TypeInference, widened
from qtd_ray.io.options import ReadOptions, arrow_type
from qtd_ray.io.pandas_metadata import dtype_of, with_notes
from qtd_ray.io.pandas_types import MIXED, is_spelled
from qtd_ray.io.parsing import is_text, parse_text
from qtd_ray.io.profile import ColumnProfile

_ROWS_PER_CATEGORY = 5
"""Text that recurs this often is learnt well as a category, whatever it spells."""


def typed(table: pa.Table, options: ReadOptions, like: pa.Schema | None, guess: bool) -> tuple[pa.Table, list[str]]:
    """The table with its text parsed, and the notices. The arguments are those of `open_source`."""
    wanted = {column.name: column.type for column in like or () if column.type != pa.null()}
    forced = {name: arrow_type(kind) for name, kind in options.types.items()}
    columns, texts, profiles = dict(zip(table.column_names, table.columns, strict=True)), {}, {}
    for field in (each for each in table.schema if is_text(each.type)):
        name, kind = field.name, forced.get(field.name, wanted.get(field.name))
        whole = columns[name].cast(pa.large_string())
        if options.nulls:
            columns[name] = pc.if_else(pc.is_in(whole, pa.array(options.nulls)), None, whole).cast(field.type)
        if _holds_text(kind) if kind else not guess or is_spelled(dtype_of(field)):
            continue
        if kind or dtype_of(field) == MIXED or not _is_text_on_purpose(whole):
            texts[name], profiles[name] = _cells(columns[name]), ColumnProfile(name)
            profiles[name].add(pa.chunked_array([texts[name]]), "")
    inference = TypeInference(profiles.values(), options, False)
    for name, text in texts.items():
        kind = forced.get(name) or (widened(wanted[name], profiles[name]) if name in wanted else None)
        try:
            parser = inference.parser(profiles[name], kind)
        except ValueError:
            if kind or not _recurs(text.dictionary, len(text) - text.null_count):
                raise
            continue
        try:
            columns[name] = columns[name] if is_text(parser.type) else parser(text.dictionary).take(text.indices)
        except (ValueError, pa.ArrowException) as error:
            raise ValueError(f"column {name!r}: {error}; mend it, or set --type or --null") from error
    parsed = pa.table(columns)
    return pa.table(parsed.columns, schema=with_notes(parsed.schema, table.schema)), inference.notices


def _holds_text(kind: pa.DataType) -> bool:
    return is_text(kind.value_type if pa.types.is_dictionary(kind) else kind)


def _cells(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Distinct texts as a file's reader sees them: without padding, and null if that leaves nothing."""
    text = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    values = pc.utf8_trim_whitespace(text.dictionary).cast(pa.string())
    return pa.DictionaryArray.from_arrays(text.indices, pc.if_else(pc.equal(values, ""), None, values))


def _is_text_on_purpose(column: pa.ChunkedArray) -> bool:
    """Whether all of it is digits, or numbers that recur as codes do; or words like yes and no, which lose nothing."""
    values = _cells(column).dictionary.drop_null()
    if pc.all(pc.match_substring_regex(values, r"^[-+]?\d+$"), min_count=0).as_py():
        return True
    try:
        values.cast(pa.float64())
        return _recurs(values, len(column) - column.null_count)
    except pa.ArrowInvalid:
        pass
    try:
        # Trying a few first spares the parser its search for the fault in a long column.
        return all(parse_text(part, pa.bool_()) is not None for part in (values[:8], values))
    except ValueError:
        return False


def _recurs(values: pa.Array, rows: int) -> bool:
    return rows >= _ROWS_PER_CATEGORY * len(values)
