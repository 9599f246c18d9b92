"""The rule ``seen(a, b, ...)``: one field of whole combinations stands in for the fields of its columns."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.columns.base import field_of
from qtd_ray.codec.columns.categorical import Category, frequent_levels
from qtd_ray.codec.numbers.tally import Counts, Tally, count


def tally_combinations(columns: Sequence[pa.Array], cap: int) -> Tally:
    """The combinations in these columns, each as a JSON list."""
    rows, group = _distinct(np.array([arrays.index_in(each, each) for each in columns]))
    members = zip(*(_to_python(arrays.take(each, rows)) for each in columns), strict=True)
    keys = arrays.from_texts([json.dumps(each) for each in members], pa.large_string())
    return Tally(keys, np.bincount(group), len(group), cap).bounded()


def _distinct(codes: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For (m, B) codes from −1 up: a row with each distinct combination, and which of these each row has."""
    rows = group = np.zeros(codes.shape[1], np.intp)
    for each in codes:
        _, rows, group = np.unique(group << 32 | each + 1, return_index=True, return_inverse=True)
    return rows, group


def _to_python(array: pa.Array) -> list[Any]:
    if arrays.is_text(array.type) or arrays.is_wide(array.type):
        return array.cast(pa.string()).to_pylist()
    pairs = zip(arrays.to_numbers(array).tolist(), arrays.present(array), strict=True)
    return [value if valid else None for value, valid in pairs]


def _member(name: str, kind: pa.DataType, values: Sequence[Any], counts: Counts, cap: int) -> tuple[Category, Cells]:
    """One column of the kept combinations as a category, and its cell in each."""
    valid = np.array([value is not None for value in values])
    if not valid.any():
        raise ValueError(f"column {name!r} is null in every combination that recurs; leave it out of seen(...)")
    if arrays.is_text(kind) or arrays.is_wide(kind):
        array = arrays.from_texts(values, kind)
        present = array.drop_null().cast(pa.large_string())
    else:
        numbers = np.array([value or 0 for value in values], np.float64 if arrays.is_real(kind) else np.int64)
        array, present = arrays.from_numbers(numbers, kind, valid), numbers[valid]
    tally = Tally(*count(present, counts[valid]), int(counts[valid].sum()), cap)
    column = Category.fit(name, kind, tally, int(counts.sum()), 1)
    return column, column.encode(array)[0]


@dataclass(frozen=True, eq=False)
class Combination:
    """A cell for each combination that enough rows have. A row with another counts as the most similar one.

    Attributes:
        names: The m columns.
        table: (m, K) each column's own cell in each combination, most frequent first.
        counts: The training rows of each.
        withheld: The other training rows.
    """

    names: tuple[str, ...]
    table: NDArray[np.int64]
    counts: Counts
    withheld: int

    @classmethod
    def fit(
        cls, names: tuple[str, ...], schema: pa.Schema, tally: Tally, min_count: int
    ) -> tuple[Combination, list[Category]]:
        """The shared field, and the columns."""
        keys, counts = frequent_levels(tally, min_count)
        if counts.sum() < tally.rows / 2:
            raise ValueError(
                f"seen({', '.join(names)}): most rows have a combination that is too rare to keep; "
                "name fewer columns, or lower min_count"
            )
        values = zip(*map(json.loads, keys.to_pylist()), strict=True)
        kinds = (arrays.plain_type(schema.field(name).type) for name in names)
        members = [_member(*each, counts, tally.cap) for each in zip(names, kinds, values, strict=True)]
        table = np.array([cells for _, cells in members], np.int64)
        return cls(names, table, counts, max(tally.rows - int(counts.sum()), 0)), [column for column, _ in members]

    def __str__(self) -> str:
        return f"seen({', '.join(self.names)})"

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(self.counts, 0),)

    def encode(self, members: Cells) -> tuple[Cells, arrays.Mask]:
        """From the columns' own (m, B) cells: the (B,) cells, and whether each is just that combination."""
        rows, group = _distinct(members)
        nearest = np.array([(self.table == members[:, [row]]).sum(0).argmax() for row in rows], np.int32)
        cells = nearest[group]
        return cells, (self.table[:, cells] == members).all(0)

    def evidence(
        self, members: Cells, weights: dict[int, NDArray[Any]]
    ) -> tuple[Cells, NDArray[np.float32], arrays.Mask]:
        """What the columns' own (m, B) cells, which may be `FREE`, and (K,) weights say of the combination.

        Returns:
            The (B,) cells where only one fits; (B, K) weights; and whether any fits. If none does, the most similar do.
        """
        rows, group = _distinct(members)
        misses = np.zeros((len(rows), len(self.counts)), np.int8)
        likelihood = np.ones(misses.shape, np.float32)
        for i, (known, own) in enumerate(zip(members[:, rows, None], self.table, strict=True)):
            weight = np.where(known == FREE, weights[i][own] if i in weights else 1, known == own)
            misses += weight == 0
            likelihood *= np.where(weight == 0, 1, weight)
        fewest = misses.min(1, keepdims=True, initial=len(members))
        likelihood *= misses == fewest
        cells = np.where(np.count_nonzero(likelihood, axis=1) == 1, likelihood.argmax(1), FREE)
        shared = np.broadcast_to(likelihood, (len(group), len(self.counts))) if len(rows) == 1 else likelihood[group]
        return cells[group], shared, fewest[group, 0] == 0
