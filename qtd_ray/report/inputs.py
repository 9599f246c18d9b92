"""From whatever the user has to `Tables`, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qtd_ray.codec.arrays import from_numbers, is_text, plain, plain_type, to_numbers
from qtd_ray.codec.calendars.formats import DigitFormat, meaningful
from qtd_ray.codec.columns.base import Column, Scale
from qtd_ray.codec.columns.kinds import kind_named, kinds_for
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.messages import suggestion
from qtd_ray.codec.sample import subject_hashes
from qtd_ray.codec.table import TableCodec
from qtd_ray.io import ReadOptions, Source, open_source
from qtd_ray.report import facets
from qtd_ray.report.memorisation import Copies
from qtd_ray.report.rows import Subjects, Tables

FEWEST_ROWS = 20
MOST_BYTES = 400 << 20
"""Real rows are kept up to this size, since a copy can be found only if its original is at hand."""

_MOST_SYNTHETIC = 200_000


@dataclass(frozen=True)
class Key:
    """A key or free text, and the shares of its synthetic values that are distinct and that the real table has."""

    name: str
    kind: str
    distinct: float
    reused: float


@dataclass(frozen=True, eq=False)
class Inputs:
    """The tables, and what is lost in turning them into facets.

    Attributes:
        tables: The facets. Of a key or free text, only whether it is null.
        rows: How many rows each table has, before any sampling.
        width: How many columns the real table has.
        subject: The column that says whose a real row is, if a person has several.
        keys: Those keys and free texts.
        rare_text: The rows that repeat a rare real text value, if any synthetic row does.
        notes: What the reader of the report should know.
    """

    tables: Tables
    rows: dict[str, int]
    width: int
    subject: str | None
    keys: list[Key]
    rare_text: Copies | None
    notes: list[str]

    @classmethod
    def read(
        cls,
        real: Any,
        synthetic: Any,
        holdout: Any,
        target: str | None,
        options: ReadOptions,
        config: CodecConfig,
        rng: np.random.Generator,
    ) -> Inputs:
        """Read and check the tables. The codec says which columns are keys or free text."""
        sources = {"real": open_source(real, options)}
        schema = sources["real"].schema
        _require(schema, [] if target is None else [target], "real")
        sources["synthetic"] = open_source(synthetic, ReadOptions(keep=schema.names), like=schema)
        if holdout is not None:
            sources["holdout"] = open_source(holdout, options, like=schema)
        samples, rows = {}, {"holdout": 0}
        for role, source in sources.items():
            _require(source.schema, schema.names, role)
            samples[role], rows[role] = _sample(source, _MOST_SYNTHETIC if role == "synthetic" else np.inf, rng)
            if rows[role] < FEWEST_ROWS:
                raise ValueError(f"the {role} table has {rows[role]} rows, and a report needs {FEWEST_ROWS} or more")
        return cls._of(list(samples.values()), rows, config, rng)

    @classmethod
    def _of(
        cls, samples: list[pa.Table], rows: dict[str, int], config: CodecConfig, rng: np.random.Generator
    ) -> Inputs:
        sizes = [len(sample) for sample in samples]
        stacked, keys, repeats = [], [], np.zeros(sum(sizes), bool)
        columns, subject = _columns(samples[0], config)
        kinds = {name: _compared_as(column, config) for name, column in columns.items()}
        subjects = [None if role == 1 else _subjects(each, subject) for role, each in enumerate(samples)]
        shown = facets.Shown(sizes[0], subjects[0], config.min_count)
        for name in samples[0].column_names:
            scale = kinds[name].scale if name in kinds else "vector"
            parts, digits = [sample[name] for sample in samples], columns[name].digits if name in columns else None
            try:
                column = _stack([_read(each, name, digits) for each in parts] if digits else parts, scale)
            except (ValueError, pa.ArrowException) as error:
                raise ValueError(f"the tables disagree on the type of the column {name!r}: {error}") from error
            if scale == "identifier":
                keys.append(_key(name, kinds[name].kind, column, sizes))
            stacked += facets.of(name, column, scale, shown)
            if column.type == pa.large_string():
                repeats |= _repeats_rare(column, shown)
        if not stacked:
            raise ValueError("every column is a key or free text, so there is nothing to compare")
        real, synthetic = np.split(repeats, np.cumsum(sizes))[:2]
        rare_text = Copies.of(synthetic, real) if synthetic.any() else None
        tables, notes = Tables.split(stacked, sizes, rng, subjects), _notes(rows, sizes[0])
        return cls(tables, rows, samples[0].num_columns, subject, keys, rare_text, notes + _overlap(tables))


def _require(schema: pa.Schema, names: Iterable[str], role: str) -> None:
    known = schema.names
    for name in names:
        if name not in known:
            raise ValueError(f"the {role} table has no column {name!r}; {suggestion(name, known)}")


def _sample(source: Source, most_rows: float, rng: np.random.Generator) -> tuple[pa.Table, int]:
    """Every row with the same chance, halved as often as it takes to fit; and how many rows there were."""
    kept, chance, rows = source.schema.empty_table(), 1.0, 0
    for table in source:
        rows += len(table)
        kept = pa.concat_tables([kept, table if chance == 1 else table.filter(rng.random(len(table)) < chance)])
        while len(kept) > most_rows or max(kept.nbytes, 8 * len(kept) * kept.num_columns) > MOST_BYTES:
            kept, chance = kept.filter(rng.random(len(kept)) < 0.5), chance / 2
    return kept, rows


def _notes(rows: dict[str, int], searched: int) -> list[str]:
    if searched == rows["real"]:
        return []
    return [
        f"The real table is large, so a random {searched:,} of its rows were searched for copies. "
        f"Copies and memorisation may be up to {rows['real'] / searched:.0f} times what is shown."
    ]


def _overlap(tables: Tables) -> list[str]:
    real, holdout = tables.real.subjects, None if tables.holdout is None else tables.holdout.subjects
    if real is None or holdout is None or (shared := np.isin(holdout, real).mean()) < 0.05:
        return []
    return [
        f"{shared:.0%} of the holdout's rows belong to subjects that the real table has too, so memorisation of "
        "a person cannot show. Set whole subjects aside."
    ]


def _columns(real: pa.Table, config: CodecConfig) -> tuple[dict[str, Column], str | None]:
    """What the codec makes of each column, and the subject. Nested columns and rules are slow, so left out."""
    names = [each.name for each in real.schema if each.name in config.columns or not pa.types.is_nested(each.type)]
    if not names:
        return {}, None
    alone = CodecConfig(config.columns, min_count=config.min_count, ties=False, discover=False, subject=config.subject)
    codec = TableCodec.fit(real.select(names).schema, [real.select(names)], alone)
    return {column.name: column for column in codec.columns}, codec.subject


def _subjects(table: pa.Table, subject: str | None) -> Subjects:
    if subject is None:
        return None
    columns = {name: table[name] for name in table.column_names if not pa.types.is_nested(table[name].type)}
    return subject_hashes({name: plain(each, name, plain_type(each.type)) for name, each in columns.items()}, subject)


def _compared_as(column: Column, config: CodecConfig) -> type[Column]:
    """An identifier or a declared category as such, and any other column as the default kind of its type.

    So numbers keep their order, even if the codec stores them as categories or withholds them all.
    """
    if column.scale == "identifier":
        return type(column)
    declared = kind_named(config.columns[column.name], column.name) if column.name in config.columns else None
    return declared if declared and declared.scale == "nominal" else kinds_for(column.type)[0]


def _read(column: pa.ChunkedArray, name: str, digits: DigitFormat) -> pa.ChunkedArray:
    """Digits as dates or times of day. Placeholders, and digits that are no date, count as null."""
    values, exact = digits.read_column(column, name)
    dtype = pa.time32("s") if pa.types.is_duration(values.type) else values.type
    return pa.chunked_array([from_numbers(to_numbers(values), dtype, exact & meaningful(values))])


def _stack(parts: list[pa.ChunkedArray], scale: Scale) -> pa.ChunkedArray:
    """One column of all the tables, in a type that holds them all."""
    common = plain_type(parts[0].type)
    if scale == "vector":
        common = pa.large_list(pa.float64())
    elif is_text(common) or pa.types.is_null(common):
        common = pa.large_string()
    elif scale == "quantitative" and not pa.types.is_temporal(common):
        common = pa.float64()
    return pa.chunked_array([chunk for part in parts for chunk in part.cast(common, safe=False).chunks], common)


def _key(name: str, kind: str, column: pa.ChunkedArray, sizes: list[int]) -> Key:
    real, synthetic = column[: sizes[0]], column.slice(sizes[0], sizes[1]).drop_null()
    distinct, rows = synthetic.unique(), max(len(synthetic), 1)
    reused = synthetic.filter(pc.is_in(synthetic, real.filter(pc.is_in(real, distinct))))
    return Key(name, kind, len(distinct) / rows, len(reused) / rows)


def _repeats_rare(column: pa.ChunkedArray, shown: facets.Shown) -> NDArray[np.bool_]:
    """Whether some real subjects have each row's text, but too few. A real row does not count its own subject."""
    counts = shown.support(column)
    counts[: shown.real_rows] -= 1
    return (counts > 0) & (counts < shown.min_count)
