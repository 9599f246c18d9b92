"""Facets as the terms of a regression: the rank of a number, and an indicator of each common value and of null."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qtd_ray.report.rows import Rows, Tables

_MOST_VALUES = 12
_FEWEST_ROWS = 2000
_BUDGET = 1_000_000_000  # terms² × rows


@dataclass(frozen=True)
class Term:
    """One regressor.

    Attributes:
        facet: The place of the facet that it comes from.
        text: What it says of a row in which it is large, such as "job is nurse" or "age is high".
        value: The code that it indicates, NaN for null, or None if it is a number's rank.
    """

    facet: int
    text: str
    value: float | None

    def of(self, rows: Rows) -> NDArray[np.float32]:
        """(B,) from 0 to 1. The rank of a null is NaN."""
        values = rows.values[self.facet]
        if self.value is None:
            return np.where(np.isnan(values), np.float32("nan"), rows.ranks[self.facet])
        return (np.isnan(values) if np.isnan(self.value) else values == self.value).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Terms:
    """The T terms of some tables, facet by facet. They name only values that may be shown."""

    tables: Tables
    each: tuple[Term, ...]

    @classmethod
    def of(cls, tables: Tables) -> Terms:
        """With few enough rows to keep a product of all pairs of terms within its budget."""
        terms = tuple(term for j in range(len(tables.facets)) for term in _terms(tables, j))
        rows = max(_FEWEST_ROWS, _BUDGET // max(len(terms), 1) ** 2)
        return cls(tables.select(np.arange(len(tables.facets)), rows), terms)

    @cached_property
    def facets(self) -> NDArray[np.intp]:
        """(T,) the facet of each."""
        return np.array([term.facet for term in self.each], np.intp)

    def matrix(self, rows: Rows) -> NDArray[np.float32]:
        """(T, B)."""
        return np.array([term.of(rows) for term in self.each], np.float32).reshape(len(self.each), len(rows))


def _terms(tables: Tables, j: int) -> Iterator[Term]:
    facet, values = tables.facets[j], tables.real.values[j]
    empty = Term(j, f"{facet.name} is empty", np.nan)
    if facet.labels is None:
        yield Term(j, f"{facet.name} is high", None)
        yield from [empty] * bool(np.isnan(values).any())
        return
    terms = [*(Term(j, f"{facet.name} is {label or '“”'}", k) for k, label in enumerate(facet.labels)), None, empty]
    counts = np.bincount(facet.codes(values), minlength=len(terms))
    common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    # Of two values, the rarer says all that both do.
    chosen = common[:_MOST_VALUES] if len(common) > 2 else common[1:] if terms[common[-1]] else common[:-1]
    yield from filter(None, (terms[k] for k in chosen))
