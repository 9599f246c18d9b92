"""Real rows in disguise, found with no holdout: each test is also put to real rows, against the other real rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.numbers.counts import hashes
from qtd_ray.report import neighbours
from qtd_ray.report.grades import Excess, Grade, severity, sigmas
from qtd_ray.report.memorisation import canonical
from qtd_ray.report.rows import Rows, Tables

Hashes = NDArray[np.uint64]

_MATCHED_ROWS = 20_000
_SEARCHED_ROWS = 2000


@dataclass(frozen=True)
class NearCopies:
    """Shares of rows that are nearly a real row, and not exactly, by the test that shows most.

    Attributes:
        apart_from: The columns but for which they equal a real row. If there are none, they lie less than half as far
            from one real row as from any other.
    """

    synthetic: float
    fresh: float
    apart_from: list[str]
    grade: Grade

    @classmethod
    def of(cls, tables: Tables) -> NearCopies:
        isolated, altered = _isolated(tables)
        columns = list(dict.fromkeys(facet.column for facet in tables.facets))
        choices = [names for names in [*([name] for name in columns), altered] if 0 < len(names) < len(columns)]
        tests = [([], isolated), *zip(choices, _matches(tables, choices), strict=True)]
        graded = [(_grade(excess, len(tests)), excess, names) for names, excess in tests]
        grade, excess, names = min(graded, key=lambda each: (*severity(each[0], round(each[1].z, 1)), len(each[2])))
        return cls(excess.share, excess.expected, names, grade)


def _grade(excess: Excess, tests: int) -> Grade:
    """A good synthesizer's rows fall a little nearer to its training rows than fresh ones do, but not many times."""
    if excess.z > sigmas(tests) and excess.share > 3 * excess.expected:
        return "poor" if excess.share - excess.expected > 0.01 else "fair"
    return excess.grade(tests, fair=0.1, poor=0.25)


def _isolated(tables: Tables) -> tuple[Excess, list[str]]:
    """The rows that are far nearer to one real row than to the next; and the columns that a disguise may have altered.

    Those agree with the nearest real row no more often in synthetic rows than in real ones that were set aside.
    """
    aside, rest = tables.real.cut(min(len(tables.real) // 4, _SEARCHED_ROWS))
    near, agreement = [], []
    for rows in tables.synthetic[:_SEARCHED_ROWS], aside:
        found = neighbours.search(rest.ranks, rows.ranks, tables.numbers, count=2)
        first, second = (neighbours.distances(rows.ranks, rest.ranks[:, each], tables.numbers) for each in found)
        near.append((first > 0) & (2 * first < second))
        agreement.append((rows.ranks == rest.ranks[:, found[0]]).mean(axis=1))
    altered = (facet.column for facet, own, usual in zip(tables.facets, *agreement, strict=True) if own <= usual)
    return Excess.of(near[0], near[1], tables.design_effect), list(dict.fromkeys(altered))


def _matches(tables: Tables, choices: list[list[str]]) -> Iterator[Excess]:
    """For each choice of columns, the rows that equal a real row in all the others, but none in all."""
    both = tables.real, tables.synthetic[:_MATCHED_ROWS]
    whole = [_hashes(rows, range(len(tables.facets))) for rows in both]
    exact = _matched(*whole, tables.real)
    for names in choices:
        left_out = [j for j, facet in enumerate(tables.facets) if facet.column in names]
        real, synthetic = (total - _hashes(rows, left_out) for total, rows in zip(whole, both, strict=True))
        near = [rows & ~copies for rows, copies in zip(_matched(real, synthetic, tables.real), exact, strict=True)]
        yield Excess.of(near[0], near[1], tables.design_effect)


def _hashes(rows: Rows, facets: range | list[int]) -> Hashes:
    """A sum over the facets, so that any of them can be taken out again."""
    total = np.zeros(len(rows), np.uint64)
    for j in facets:
        total += hashes(canonical(rows.values[j]).view(np.uint64) ^ hashes(np.array([j], np.uint64)))
    return total


def _matched(real: Hashes, synthetic: Hashes, rows: Rows) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which synthetic hashes are real ones, and which of some real ones another subject has too."""
    ascending, own = np.sort(real), np.ones(1, np.intp)
    if rows.subjects is not None:
        own = _occurrences(np.sort(by_subject := real + rows.subjects), by_subject[:_MATCHED_ROWS])
    return _occurrences(ascending, synthetic) > 0, _occurrences(ascending, real[:_MATCHED_ROWS]) > own


def _occurrences(ascending: Hashes, values: Hashes) -> NDArray[np.intp]:
    order, counts = values.argsort(), np.empty(len(values), np.intp)  # In order, the searches are several times faster.
    counts[order] = ascending.searchsorted(values[order], "right") - ascending.searchsorted(values[order])
    return counts
