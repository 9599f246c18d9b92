"""All that a codec needs to know of a table, gathered in one pass, piece by piece."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from qtd_ray.table import arrays
from qtd_ray.table.config import MOST_COLUMNS, CodecConfig, most_distinct, suggestion
from qtd_ray.table.sketch import Sketch
from qtd_ray.table.tally import Tally

Key = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class TableStats:
    """Statistics of bounded size. `merge` is associative and commutative, so the split into pieces does not matter.

    They hold real values, rare ones included: never store or log them.

    Attributes:
        schema: The table's schema, without metadata.
        rows: How many rows were seen.
        parts: Sketches and tallies by what they describe: ``(name,)`` for a column's values.
    """

    schema: pa.Schema
    rows: int
    parts: Mapping[Key, Any]

    @classmethod
    def of(cls, table: pa.Table, config: CodecConfig = CodecConfig()) -> TableStats:  # noqa: B008
        """The statistics of one piece of a table.

        Raises:
            ValueError: The table has a column that cannot be encoded, or lacks one that ``config`` names.
        """
        schema = pa.schema([each.remove_metadata() for each in table.schema])
        _check(schema, config)
        cap, parts = most_distinct(len(schema)), {}
        for name, column in zip(schema.names, table.columns, strict=True):
            parts.update(_measure(name, arrays.plain(column, name, arrays.plain_type(column.type)), cap))
        return cls(schema, table.num_rows, parts)

    def merge(self, other: TableStats) -> TableStats:
        """The statistics of both pieces together."""
        if (self.schema.names, self.schema.types) != (other.schema.names, other.schema.types):
            ours, theirs = ([f"{each.name}: {each.type}" for each in stats.schema] for stats in (self, other))
            detail = " against ".join(sorted(set(ours) ^ set(theirs))[:2]) or "their order differs"
            raise ValueError(f"the pieces of the table disagree on its columns: {detail}")
        both = {key: part.merge(other.parts[key]) for key, part in self.parts.items() if key in other.parts}
        pairs = zip(self.schema, other.schema, strict=True)
        schema = pa.schema([ours.with_nullable(ours.nullable or theirs.nullable) for ours, theirs in pairs])
        return TableStats(schema, self.rows + other.rows, {**self.parts, **other.parts, **both})


def _measure(name: str, array: pa.Array, cap: int) -> Iterator[tuple[Key, Any]]:
    if arrays.is_text(array.type):
        yield (name,), Tally.of(array.drop_null().cast(pa.large_string()), 2 * cap)
    elif not pa.types.is_null(array.type):
        yield (name,), Sketch.of(arrays.to_numbers(array)[arrays.present(array)], cap)


def _check(schema: pa.Schema, config: CodecConfig) -> None:
    if not 0 < len(schema) <= MOST_COLUMNS:
        raise ValueError(f"the table has {len(schema):,} columns, and must have from 1 to {MOST_COLUMNS:,}")
    for position, (name, times) in enumerate(Counter(schema.names).items(), 1):
        if not name.strip():
            raise ValueError(f"column {position} has no name; give it one")
        if times > 1:
            raise ValueError(f"{times} columns are named {name!r}; give each its own name")
        kind = arrays.plain_type(schema.field(name).type)
        if not (arrays.is_text(kind) or arrays.is_ordered(kind) or kind in (pa.bool_(), pa.null())):
            raise ValueError(f"column {name!r} holds {kind}, which is not supported; convert it or leave it out")
    for name in config.columns:
        if name not in schema.names:
            raise ValueError(f"there is no column {name!r}; {suggestion(name, schema.names)}")
