"""From whatever the user has to `Tables`, in bounded memory."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.report import facets
from qtd_ray.report.memorisation import Copies
from qtd_ray.report.rows import Tables
from qtd_ray.table.codec import CodecConfig, TableCodec
from qtd_ray.table.files import ReadOptions, Source, open_source
from qtd_ray.table.stats import TableStats

FEWEST_ROWS = 20
MOST_BYTES = 400 << 20
"""Real rows are kept up to this size, since a copy can be found only if its original is at hand."""

_MOST_SYNTHETIC = 200_000


@dataclass(frozen=True)
class Key:
    """A column of identifiers: the shares of synthetic values that are distinct, and that the real table has too."""

    name: str
    distinct: float
    reused: float


@dataclass(frozen=True, eq=False)
class Inputs:
    """The tables, and what is lost in turning them into facets.

    Attributes:
        tables: The facets of every column but the keys.
        rows: How many rows each table has, before any sampling.
        width: How many columns the real table has.
        keys: The columns left out.
        rare_text: The rows that repeat a rare real text value, if any synthetic row does.
        notes: What the reader of the report should know.
    """

    tables: Tables
    rows: dict[str, int]
    width: int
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
        """Read and check the tables. The codec says which columns are keys and which are categories."""
        sources = {"real": open_source(real, options)}
        schema = sources["real"].schema
        _require(schema, [] if target is None else [target], "real")
        sources["synthetic"] = open_source(synthetic, like=schema)
        if holdout is not None:
            sources["holdout"] = open_source(holdout, options, like=schema)
        samples, rows = {}, {"holdout": 0}
        for role, source in sources.items():
            _require(source.schema, schema.names, role)
            samples[role], rows[role] = _sample(source, _MOST_SYNTHETIC if role == "synthetic" else np.inf, rng)
            if rows[role] < FEWEST_ROWS:
                raise ValueError(f"the {role} table has {rows[role]} rows, and a report needs {FEWEST_ROWS} or more")

        sizes = [len(sample) for sample in samples.values()]
        stacked, keys, texts = [], [], []
        for summary in TableCodec.from_stats(TableStats.of(samples["real"], config), config).describe():
            try:
                column = _stack([sample[summary.name] for sample in samples.values()], summary.kind)
                if summary.kind == "key":
                    keys.append(_key(summary.name, column, sizes))
                    continue
                stacked += _facets(summary.name, summary.kind, column, sizes[0], config.min_count)
            except (ValueError, pa.ArrowException) as error:
                raise ValueError(f"cannot compare the column {summary.name!r}: {error}") from error
            if column.type == pa.large_string():
                texts.append((column, stacked[-1][1] == len(stacked[-1][0].labels or ())))
        if not stacked:
            raise ValueError("every column is a key, so there is nothing to compare; give one another kind")
        rare_text = _rare_text(texts, sizes, config.min_count)
        return cls(Tables.split(stacked, sizes, rng), rows, len(schema), keys, rare_text, _notes(rows, sizes[0]))


def _require(schema: pa.Schema, names: Iterable[str], role: str) -> None:
    for name in names:
        if name not in schema.names:
            nearest = difflib.get_close_matches(name, schema.names, n=1, cutoff=0)[0]
            raise ValueError(f"the {role} table has no column {name!r}; the nearest is {nearest!r}")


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


def _stack(parts: list[pa.ChunkedArray], kind: str) -> pa.ChunkedArray:
    """One column of all the tables, in a type that holds them all."""
    common = parts[0].type.value_type if pa.types.is_dictionary(parts[0].type) else parts[0].type
    if _is_numeric(common) and kind not in ("key", "category"):
        common = pa.float64()
    elif pa.types.is_nested(common):
        common = pa.large_list(pa.float64())
    elif pa.types.is_string(common) or pa.types.is_null(common):
        common = pa.large_string()
    return pa.chunked_array([chunk for part in parts for chunk in part.cast(common, safe=False).chunks], common)


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _facets(name: str, kind: str, column: pa.ChunkedArray, real_rows: int, min_count: int) -> facets.Stacked:
    if pa.types.is_nested(column.type):
        return facets.vector(name, column)
    if kind != "category" and pa.types.is_temporal(column.type):
        return facets.temporal(name, column)
    if kind != "category" and _is_numeric(column.type):
        return facets.number(name, column)
    return facets.category(name, column, real_rows, min_count)


def _key(name: str, column: pa.ChunkedArray, sizes: list[int]) -> Key:
    real, synthetic = column[: sizes[0]], column.slice(sizes[0], sizes[1]).drop_null()
    distinct = synthetic.unique()
    reused = pc.is_in(synthetic, real.filter(pc.is_in(real, distinct)).unique())
    return Key(name, len(distinct) / max(len(synthetic), 1), (pc.sum(reused).as_py() or 0) / max(len(synthetic), 1))


def _rare_text(texts: list[tuple[pa.ChunkedArray, np.ndarray]], sizes: list[int], min_count: int) -> Copies | None:
    """Rows with a text that fewer than ``min_count`` real rows have. Real rows are judged against all the others."""
    repeats = np.zeros(sum(sizes), bool)
    for column, is_rare in texts:
        rows = np.flatnonzero(is_rare)
        codes = column.filter(is_rare).combine_chunks().dictionary_encode().indices.to_numpy()
        is_real = rows < sizes[0]
        repeats[rows] |= np.bincount(codes[is_real], minlength=len(rows))[codes] > is_real
    real, synthetic = repeats[: sizes[0]], repeats[sizes[0] : sizes[0] + sizes[1]]
    return Copies.of(synthetic, real) if synthetic.any() else None
