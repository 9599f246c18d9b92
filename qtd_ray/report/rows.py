"""The three tables as matrices of floats, which is all that the measures and the charts see.

Shapes use B for rows and F for facets.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.numbers.tally import Witnesses

Floats = NDArray[np.float64]
Subjects = NDArray[np.uint64] | None

NULL_RANK = -0.5
"""The rank of a missing number: apart from all others, which lie between 0 and 1."""

LARGEST = 1e300
"""Numbers are clipped to this size where a difference of two must stay finite."""

_KNOTS = 2048
_SURELY_COMMON = 20


@dataclass(frozen=True)
class Facet:
    """One number or category that is compared. Most columns are one facet; a date or a vector is several.

    Attributes:
        column: The column that it comes from.
        part: Which part of the column it is, such as "weekday". Empty for the column itself.
        labels: For a category, the values that may be shown. Code ``len(labels)`` stands for all other values.
        dated: Whether the number is days since 1970.
    """

    column: str
    part: str = ""
    labels: tuple[str, ...] | None = None
    dated: bool = False

    @property
    def name(self) -> str:
        """What the page calls it."""
        return f"{self.column} · {self.part}" if self.part else self.column

    @property
    def is_number(self) -> bool:
        """Whether it is a number and not a category."""
        return self.labels is None

    def codes(self, values: Floats) -> NDArray[np.intp]:
        """A category's codes as integers, with one more, the last, for null."""
        return np.where(np.isnan(values), len(self.labels or ()) + 1, values).astype(np.intp)

    def ranks(self, values: Floats, real_rows: int) -> NDArray[np.float32]:
        """A number's quantile among ``values``, or a category's place by frequency, 0 for the commonest."""
        if not self.is_number:
            codes = self.codes(values)
            return _places(codes, len(self.labels or ()), real_rows)[codes]
        null, values = np.isnan(values), values.clip(-LARGEST, LARGEST)
        known = values[~null]
        knots, counts = np.unique(known[:: max(1, len(known) // _KNOTS)], return_counts=True)
        ranks = np.interp(values, knots, (np.cumsum(counts) - counts / 2) / counts.sum()) if len(known) else 0
        return np.where(null, NULL_RANK, ranks).astype(np.float32)


def _places(codes: NDArray[np.intp], rare: int, real_rows: int) -> NDArray[np.float32]:
    """The place of each code by frequency.

    Which values are rare is decided on the real rows, so fresh rows have more of them, and trees would notice. Where
    rare values are over 2% of the rows, those that are only a little more frequent share their place.
    """
    shares = np.bincount(codes, minlength=rare + 2) / len(codes)
    merged = np.arange(rare + 2)
    if shares[rare] > 0.02:
        merged[np.flatnonzero(shares[:rare] * real_rows < _SURELY_COMMON)] = rare
    return np.argsort(np.argsort(-np.bincount(merged, shares), kind="stable")).astype(np.float32)[merged]


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows in random order, so that any slice of them is a fair sample. Those of one subject stay together.

    Attributes:
        values: (F, B) numbers and category codes. Null is NaN.
        ranks: (F, B) `Facet.ranks`, taken over all the tables together so as to favour none.
        subjects: (B,) a number for each row's subject, if they have subjects.
    """

    values: Floats
    ranks: NDArray[np.float32]
    subjects: Subjects = None

    def __len__(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, rows: slice | NDArray) -> Rows:
        return Rows(self.values[:, rows], self.ranks[:, rows], None if self.subjects is None else self.subjects[rows])

    @property
    def groups(self) -> NDArray[np.intp]:
        """(B,) the subjects, numbered from 0. Without subjects, each row is one."""
        return np.arange(len(self)) if self.subjects is None else np.unique(self.subjects, return_inverse=True)[1]

    def design_effect(self, counted: NDArray[np.bool_]) -> float:
        """Kish's, for a count of some of the first rows: how many of those a subject has, on average over them."""
        if self.subjects is None or not counted.any():
            return 1.0
        sizes = np.unique(self.subjects[: len(counted)][counted], return_counts=True)[1]
        return float(np.square(sizes).sum() / sizes.sum())

    def cut(self, rows: int) -> tuple[Rows, Rows]:
        """About this many rows, and the rest. No subject is in both."""
        if self.subjects is not None:
            rows = int((self.subjects == self.subjects[rows]).argmax()) or rows
        return self[:rows], self[rows:]


def support(values: NDArray, subjects: Subjects, most: int) -> NDArray[np.int64]:
    """For each value, how many subjects have it, up to ``most``. Without subjects, how many rows."""
    if subjects is not None:
        return Witnesses.of(values, subjects, most).count(values)
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.minimum(counts[which], most)


@dataclass(frozen=True, eq=False)
class Tables:
    """What is compared."""

    facets: tuple[Facet, ...]
    real: Rows
    synthetic: Rows
    holdout: Rows | None

    @classmethod
    def split(
        cls,
        stacked: Sequence[tuple[Facet, Floats]],
        sizes: Sequence[int],
        rng: np.random.Generator,
        subjects: Sequence[Subjects] | None = None,
    ) -> Tables:
        """From each facet's values in the real, synthetic and any held-out rows, end to end, of these sizes."""
        subjects = subjects or [None] * len(sizes)
        stops = np.cumsum(sizes)
        spans = [slice(stop - size, stop) for size, stop in zip(sizes, stops, strict=True)]
        orders = [_shuffled(size, own, rng) for size, own in zip(sizes, subjects, strict=True)]
        order = np.concatenate([span.start + own for span, own in zip(spans, orders, strict=True)])
        shape = (len(stacked), len(order))
        pooled = Rows(np.empty(shape), np.empty(shape, np.float32))
        for j, (facet, values) in enumerate(stacked):
            pooled.values[j] = values[order]
            pooled.ranks[j] = facet.ranks(pooled.values[j], sizes[0])
        real, synthetic, *holdout = (
            replace(pooled[span], subjects=None if own is None else own[rows])
            for span, own, rows in zip(spans, subjects, orders, strict=True)
        )
        return cls(tuple(facet for facet, _ in stacked), real, synthetic, holdout[0] if holdout else None)

    @property
    def numbers(self) -> NDArray[np.bool_]:
        """(F,): which facets are numbers."""
        return np.array([facet.is_number for facet in self.facets])

    @cached_property
    def design_effect(self) -> float:
        """How many real rows count as one independent row, at worst: 1 unless a subject has several."""
        return self.real.design_effect(np.ones(len(self.real), bool))

    @property
    def real_pair(self) -> tuple[Rows, Rows]:
        """Two separate samples of real rows. What they score against each other is the best that can be hoped for."""
        return self.real.cut(len(self.real) // 2) if self.holdout is None else (self.real, self.holdout)

    def select(self, facets: NDArray[np.intp], rows: int) -> Tables:
        """These facets of at most this many rows of each table."""

        def cut(part: Rows) -> Rows:
            return Rows(part.values[facets, :rows], part.ranks[facets, :rows], part[:rows].subjects)

        holdout = None if self.holdout is None else cut(self.holdout)
        return Tables(tuple(self.facets[j] for j in facets), cut(self.real), cut(self.synthetic), holdout)


def _shuffled(size: int, subjects: Subjects, rng: np.random.Generator) -> NDArray[np.intp]:
    order = rng.permutation(size)
    if subjects is None:
        return order
    distinct, which = np.unique(subjects[order], return_inverse=True)
    return order[rng.permutation(len(distinct))[which].argsort(kind="stable")]
