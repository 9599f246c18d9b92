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
from qtd_ray.io.parsing import Parser, holds_text, is_text
from qtd_ray.io.profile import BOOLEANS, ColumnProfile

_ROWS_PER_CATEGORY = 5
"""Text that recurs this often is learnt well as a category, whatever it spells."""


def typed(table: pa.Table, options: ReadOptions, like: pa.Schema | None, guess: bool) -> tuple[pa.Table, list[str]]:
    """The table with its text parsed, and the notices. The arguments are those of `open_source`."""
    wanted = {column.name: column.type for column in like or () if column.type != pa.null()}
    forced = {name: arrow_type(kind) for name, kind in options.types.items()}
    columns, texts, profiles = dict(zip(table.column_names, table.columns, strict=True)), {}, {}
    for field in (each for each in table.schema if is_text(each.type)):
        name, kind = field.name, forced.get(field.name, wanted.get(field.name))
        if options.nulls:
            column = columns[name].cast(pa.large_string())
            columns[name] = pc.if_else(pc.is_in(column, pa.array(options.nulls)), None, column).cast(field.type)
        if holds_text(kind) if kind else not guess or is_spelled(dtype_of(field)):
            continue
        text, profile = _cells(columns[name]), ColumnProfile(name)
        profile.add(pa.chunked_array([text]), "")
        marked = columns[name].null_count > table[name].null_count
        if kind or not _is_text_on_purpose(profile, text, marked or dtype_of(field) == MIXED):
            texts[name], profiles[name] = text, profile
    inference = TypeInference(profiles.values(), options, False)
    for name, text in texts.items():
        kind = forced.get(name) or (widened(wanted[name], profiles[name]) if name in wanted else None)
        try:
            parser = inference.parser(profiles[name], kind)
        except ValueError:
            if kind or not _recurs(text):
                raise
        else:
            columns[name] = columns[name] if is_text(parser.type) else _parsed(name, text, parser)
    parsed = pa.table(columns)
    return pa.table(parsed.columns, schema=with_notes(parsed.schema, table.schema)), inference.notices


def _cells(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Distinct texts as a file's reader sees them: without padding, and null if that leaves nothing."""
    text = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    values = pc.utf8_trim_whitespace(text.dictionary).cast(pa.string())
    return pa.DictionaryArray.from_arrays(text.indices, pc.if_else(pc.equal(values, ""), None, values))


def _is_text_on_purpose(profile: ColumnProfile, text: pa.DictionaryArray, by_accident: bool) -> bool:
    """Whether it holds words like yes and no, which lose nothing as text; digits; or numbers that recur like codes.

    Args:
        by_accident: Whether numbers would be text only because of other cells, such as those declared missing.
    """
    if profile.forms <= {*BOOLEANS, *"tfyn"}:
        return True
    if by_accident or profile.units or "missing" in profile.counts:
        return False
    fractions = {"point", "point or thousands", "exponent"} if _recurs(text) else set()
    return profile.forms <= {"integer", "long", *fractions}


def _recurs(text: pa.DictionaryArray) -> bool:
    return len(text) - text.null_count >= _ROWS_PER_CATEGORY * len(text.dictionary)


def _parsed(name: str, text: pa.DictionaryArray, parser: Parser) -> pa.Array:
    try:
        return parser(text.dictionary).take(text.indices)
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"column {name!r}: {error}; mend it, or set --type or --null") from error
