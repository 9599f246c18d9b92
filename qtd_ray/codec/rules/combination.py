"""The rule ``seen(a, b, ...)``: one field of whole combinations replaces the fields of its columns."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Column, Weights, field_of
from qtd_ray.codec.columns.categorical import Category
from qtd_ray.codec.draws import Draws
from qtd_ray.codec.messages import in_rows
from qtd_ray.codec.numbers.counts import Counts, Frequencies, count
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.records import Record, read_array
from qtd_ray.codec.rules.base import Columns, FitContext, Rule, RuleDescription, RuleSpec, connected
from qtd_ray.codec.rules.batch import Batch
from qtd_ray.codec.rules.syntax import quoted, split_names
from qtd_ray.codec.summary import FitSettings, Statistic

if TYPE_CHECKING:
    from qtd_ray.codec.config import CodecConfig


def _distinct(codes: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For (m, B) codes from −1 up: one row with each distinct combination, and which combination each row has."""
    rows = group = np.zeros(codes.shape[1], np.intp)
    for each in codes:
        _, rows, group = np.unique(group << 32 | each + 1, return_index=True, return_inverse=True)
    return rows, group


@dataclass(frozen=True)
class CombinationSpec(RuleSpec):
    """The columns of the ``seen(...)`` rules that share a column."""

    noun = "a seen(...) rule"

    members: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.members

    def check(self, schema: pa.Schema, kinds: Mapping[str, type[Column]]) -> None:
        for name in self.names:
            dtype = schema.field(name).type
            if kinds.get(name, Category) is not Category or arrays.is_list(dtype) or pa.types.is_null(dtype):
                raise ValueError(f"column {name!r} is in a seen(...) rule, so it must be a category")

    def measure(self, table: Mapping[str, pa.Array], tally: Tally) -> Statistic:
        """The counts of the combinations, each written as a JSON list."""
        columns = [table[name] for name in self.names]
        rows, group = _distinct(np.array([arrays.index_in(each, each) for each in columns]))
        combinations = zip(*(arrays.to_list(arrays.take(each, rows)) for each in columns), strict=True)
        keys = arrays.from_texts([json.dumps(each) for each in combinations], pa.large_string())
        return tally.capped(2 * tally.cap).counts(arrays.take(keys, group))

    def fit_columns(self, measured: Frequencies, context: FitContext) -> Iterator[Category]:
        """Each column as a category of the values that the kept combinations have."""
        kept, counts = self._kept(measured, context)
        for name, array in kept.items():
            if not (valid := arrays.present(array)).any():
                raise ValueError(f"column {name!r} is null in every combination that recurs; leave it out of seen(...)")
            as_text = arrays.is_text(array.type) or arrays.is_wide(array.type)
            values = array.drop_null().cast(pa.large_string()) if as_text else arrays.to_numbers(array)[valid]
            frequencies = Frequencies(*count(values, counts[valid]), int(counts[valid].sum()))
            yield Category.of(name, array.type, frequencies, int(counts.sum()), 1)

    def fit(self, measured: Frequencies, context: FitContext) -> Iterator[Combination]:
        kept, counts = self._kept(measured, context)
        cells = np.array([context.columns[name].encode(array)[0] for name, array in kept.items()], np.int64)
        yield Combination(self.names, cells, counts, max(measured.rows - int(counts.sum()), 0))

    def _kept(self, measured: Frequencies, context: FitContext) -> tuple[dict[str, pa.Array], Counts]:
        """The combinations that enough rows have, column by column, and the rows of each."""
        keys, counts = measured.frequent(context.settings.min_count)
        if counts.sum() < measured.rows / 2:
            raise ValueError(
                f"seen({', '.join(self.names)}): most rows have a combination that is too rare to keep; "
                "name fewer columns, or lower min_count"
            )
        values = zip(self.names, zip(*map(json.loads, keys.to_pylist()), strict=True), strict=True)
        return {name: arrays.from_list(own, context.summaries[name].type) for name, own in values}, counts


@dataclass(frozen=True, eq=False)
class Combination(Rule):
    """A cell for each combination that enough rows have. A row with another counts as the most similar one.

    Attributes:
        names: The m columns.
        cells: (m, K) each column's cell in each combination, most frequent first.
        counts: The training rows of each.
        withheld: The other training rows.
    """

    kind = "combination"
    example = "seen(city, state)"
    drawn_first = True

    names: tuple[str, ...]
    cells: NDArray[np.int64]
    counts: Counts
    withheld: int

    def __str__(self) -> str:
        return f"seen({', '.join(self.names)})"

    @classmethod
    def parse(cls, text: str) -> list[tuple[str, ...]] | None:
        if not (seen := re.fullmatch(r"\s*seen\s*\((.*)\)\s*", text)):
            return None
        names, _ = split_names(seen[1], ",")
        return [names] if names else []

    @classmethod
    def specs(cls, clauses: Sequence[tuple[str, ...]], config: CodecConfig) -> Iterator[CombinationSpec]:
        return map(CombinationSpec, connected(clauses))

    def notices(self, measured: Frequencies, settings: FitSettings) -> Iterator[str]:
        if self.withheld:
            rare = f"a combination in {settings.too_few}"
            yield f"{self}: {rare} counts as the most similar one ({in_rows(self.withheld)})."

    def describe(self) -> Iterator[RuleDescription]:
        yield RuleDescription(f"seen({', '.join(map(quoted, self.names))})", declared=True)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(self.counts, 0),)

    @property
    def replaced(self) -> tuple[str, ...]:
        return self.names

    def encode(self, batch: Batch) -> Cells:
        members = self._members(batch)
        rows, group = _distinct(members)
        nearest = np.array([(self.cells == members[:, [row]]).sum(0).argmax() for row in rows], np.int32)
        return nearest[None, group]

    def broken(self, batch: Batch, own: Cells) -> Mask:
        return (self.cells[:, own[0]] != self._members(batch)).any(0)

    def contradicted(self, batch: Batch, in_range: bool) -> Mask:
        _, misses, group = self._match(batch)
        return misses[group] > 0

    def evidence(self, batch: Batch) -> tuple[Cells, Weights]:
        """The cell where only one combination fits, and weights for the other rows."""
        likelihood, _, group = self._match(batch)
        cells = np.where(np.count_nonzero(likelihood, axis=1) == 1, likelihood.argmax(1), FREE)
        return cells[None, group], {0: likelihood[0] if len(likelihood) == 1 else likelihood[group]}

    def replaced_cells(self, cells: Mapping[str, Cells], own: Cells) -> dict[str, Cells]:
        return dict(zip(self.names, self.cells[:, own], strict=True))

    def best_guess(self, draws: Draws, guesses: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """The combination that was drawn most often."""
        filled = [name for name in self.names if name in draws.filled]
        best = draws.mode(filled) if filled else None
        return {name: draws.table[name].take(best) for name in filled}

    def _members(self, batch: Batch) -> Cells:
        """(m, B) the columns' cells."""
        return np.concatenate([batch[name].cells for name in self.names])

    def _match(self, batch: Batch) -> tuple[NDArray[np.float32], NDArray[np.int8], NDArray[np.intp]]:
        """Compare the combinations with each of the G distinct conditions in the batch.

        Returns:
            (G, K) weights, which are positive for the combinations that differ from the condition in fewest columns;
            (G,) in how many columns those differ; and (B,) which condition each row has.
        """
        rows, group = _distinct(members := self._members(batch))
        misses = np.zeros((len(rows), len(self.counts)), np.int8)
        likelihood = np.ones(misses.shape, np.float32)
        for name, known, own in zip(self.names, members[:, rows, None], self.cells, strict=True):
            weights = batch[name].weights
            weight = np.where(known == FREE, weights[0][own] if weights else 1, known == own)
            misses += weight == 0
            likelihood *= np.where(weight == 0, 1, weight)
        fewest = misses.min(1, initial=len(members))
        return likelihood * (misses == fewest[:, None]), fewest, group

    def to_record(self) -> Record:
        cells, counts = self.cells.tolist(), self.counts.tolist()
        return {"columns": list(self.names), "cells": cells, "counts": counts, "withheld": self.withheld}

    @classmethod
    def from_record(cls, record: Record, columns: Columns) -> Combination:
        names, counts = tuple(record["columns"]), read_array(record["counts"], np.int64)
        cells = [read_array(each, np.int64, len(counts)) for _, each in zip(names, record["cells"], strict=True)]
        if any(
            own.min() < 0 or own.max() >= columns[name].fields[0].size for name, own in zip(names, cells, strict=True)
        ):
            raise ValueError("a combination is not in its columns' cells")
        return cls(names, np.array(cells), counts, int(record["withheld"]))
