"""From whatever the user has to `Tables`, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.codec.arrays import from_numbers, plain, plain_type, to_numbers
from qtd_ray.codec.calendars.formats import DigitFormat, meaningful
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.kinds import kind_named, kinds_for
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.messages import suggestion
from qtd_ray.codec.sample import subject_hashes
from qtd_ray.codec.table import TableCodec
from qtd_ray.io import ReadOptions, Source, open_source
from qtd_ray.report import facets
from qtd_ray.report.grades import sigmas
from qtd_ray.report.identifiers import RareText
from qtd_ray.report.rows import LARGEST, Floats, Subjects, Tables

FEWEST_ROWS = 20
MOST_BYTES = 400 << 20
"""Real rows are kept up to this size, since a copy can be found only if its original is at hand."""

_MOST_SYNTHETIC = 200_000


@dataclass(frozen=True, eq=False)
class Inputs:
    """The tables, and what is lost in turning them into facets.

    Attributes:
        tables: The facets. Of a key or free text, only whether it is null.
        samples: The real, the synthetic and any held-out rows as they were read.
        codec: What the codec makes of the real table, unless it has nothing but vectors.
        rows: How many rows each table has, before any sampling.
        identifiers: The kind of each key or free text that the synthetic table has too.
        unchecked: The columns that only the synthetic table has.
        rare_text: The rows that repeat a rare real text value, if any synthetic row does.
        notes: What the reader of the report should know.
    """

    tables: Tables
    samples: list[pa.Table]
    codec: TableCodec | None
    rows: dict[str, int]
    identifiers: dict[str, str]
    unchecked: tuple[str, ...]
    rare_text: RareText | None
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
            _require(sources["holdout"].schema, schema.names, "holdout")
        drawn = sources["synthetic"].schema
        absent = [name for name in schema.names if name not in drawn.names]
        samples, rows = [], {"holdout": 0}
        for role, source in sources.items():
            sample, rows[role] = _sample(source, _MOST_SYNTHETIC if role == "synthetic" else np.inf, rng)
            samples.append(sample)
            if rows[role] < FEWEST_ROWS:
                raise ValueError(f"the {role} table has {rows[role]} rows, and a report needs {FEWEST_ROWS} or more")

        codec = _codec(samples[0], replace(config, ignore=[*config.ignore, *absent]))
        kinds = {each.name: each.kind for each in (codec.columns if codec else ()) if each.scale == "identifier"}
        _require(drawn, (name for name in absent if name not in kinds), "synthetic")
        tables, rare_text = _tables(samples, codec, config, rng)
        identifiers = {name: kind for name, kind in kinds.items() if name not in absent}
        unchecked = (*sources["synthetic"].left_out, *(name for name in drawn.names if name not in schema.names))
        notes = _notes(rows, len(samples[0])) + _overlap(tables)
        return cls(tables, samples, codec, rows, identifiers, unchecked, rare_text, notes)


def _tables(
    samples: list[pa.Table], codec: TableCodec | None, config: CodecConfig, rng: np.random.Generator
) -> tuple[Tables, RareText | None]:
    sizes, columns = [len(sample) for sample in samples], {each.name: each for each in codec.columns} if codec else {}
    subjects = [_subjects(each, codec) for each in samples]
    stacked, texts = [], {}
    for name in (name for name in samples[0].column_names if name in samples[1].column_names):
        scale = _compared_as(columns[name], config).scale if name in columns else "vector"
        parts, digits = [sample[name] for sample in samples], columns[name].digits if name in columns else None
        try:
            column = facets.stack([_read(each, name, digits) for each in parts] if digits else parts, scale)
        except (ValueError, pa.ArrowException) as error:
            raise ValueError(f"the tables disagree on the type of the column {name!r}: {error}") from error
        support = facets.Support(column, sizes[0], subjects[0], config.min_count)
        stacked += facets.of(name, support, scale)
        if column.type == pa.large_string():
            texts[name] = support
    if not stacked:
        raise ValueError("every column is a key or free text, so there is nothing to compare")
    drawn = [values[sizes[0] : sum(sizes[:2])] for _, values in stacked]
    if subjects[1] is not None and not _are_alike(drawn, subjects[1]):
        subjects[1] = None  # Its stand-ins only label independent rows.
    tables = Tables.split(stacked, sizes, rng, subjects)
    return tables, RareText.among(texts, tables)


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


def _codec(real: pa.Table, config: CodecConfig) -> TableCodec | None:
    """Nested columns are slow, so they are left out unless the settings name them."""
    named = " ".join([*config.columns, *config.rules, *config.ignore])
    names = [each.name for each in real.schema if not pa.types.is_nested(each.type) or each.name in named]
    return TableCodec.fit(real.select(names).schema, [real.select(names)], config) if names else None


def _subjects(table: pa.Table, codec: TableCodec | None) -> Subjects:
    if codec is None or codec.subject is None or codec.subject not in table.column_names:
        return None
    columns = {name: table[name] for name in table.column_names if not pa.types.is_nested(table[name].type)}
    values = {name: plain(each, name, plain_type(each.type)) for name, each in columns.items()}
    return subject_hashes(values, codec.subject)


def _are_alike(values: list[Floats], subjects: NDArray[np.uint64]) -> bool:
    """Whether in any facet two rows of one subject lie closer than those of two subjects, by a sign test."""
    order = subjects.argsort(kind="stable")[: len(subjects) // 2 * 2].reshape(-1, 2)
    first, second = order[subjects[order[:, 0]] == subjects[order[:, 1]]].T
    for own in (each.clip(-LARGEST, LARGEST) for each in values):
        near, far = (np.abs(own[first] - own[other]) for other in (second, np.roll(second, len(second) // 2)))
        closer, farther = np.count_nonzero(near < far), np.count_nonzero(near > far)
        if closer - farther > sigmas(len(values)) * np.sqrt(closer + farther):
            return True
    return False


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
