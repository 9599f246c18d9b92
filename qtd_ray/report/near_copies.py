"""Real rows in disguise, found with no holdout: each test is also put to real rows, against the other real rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.numbers.counts import hashes
from qtd_ray.report import neighbours
from qtd_ray.report.grades import Excess, Grade, severity, sigmas
from qtd_ray.report.memorisation import canonical
from qtd_ray.report.rows import Floats, Subjects, Tables

Hashes = NDArray[np.uint64]

_MATCHED_ROWS = 20_000
_SEARCHED_ROWS = 2000


@dataclass(frozen=True)
class NearCopies:
    """Shares of rows that are nearly a real row, and not exactly, by the test that shows most.

    Attributes:
        fresh: The share that chance gives.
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
        choices = [names for names in [*([name] for name in columns), altered] if 0 < len(names) <= len(columns) / 2]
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

    Those agree with the nearest real row far less often in synthetic rows than in real ones that were set aside.
    """
    aside, rest = tables.real.cut(min(len(tables.real) // 4, _SEARCHED_ROWS))
    near, agreement = [], []
    for rows in tables.synthetic[:_SEARCHED_ROWS], aside:
        found = neighbours.search(rest.ranks, rows.ranks, tables.numbers, count=2)
        first, second = (neighbours.distances(rows.ranks, rest.ranks[:, each], tables.numbers) for each in found)
        near.append((first > 0) & (2 * first < second))
        agreement.append((rows.values == rest.values[:, found[0]]).mean(axis=1))
    altered = (facet.column for facet, own, usual in zip(tables.facets, *agreement, strict=True) if own <= usual / 2)
    return Excess.of(near[0], near[1], aside.design_effect(near[1])), list(dict.fromkeys(altered))


def _matches(tables: Tables, choices: list[list[str]]) -> Iterator[Excess]:
    """For each choice of columns, the rows that equal a real row in all the others, but none in all.

    A synthesizer that borrows single values matches more often than real rows do, and copies no row. So chance is
    also measured on the synthetic rows with each column shuffled, and the greater of the two is taken.
    """
    synthetic = tables.synthetic.values[:, :_MATCHED_ROWS]
    shuffled = np.random.default_rng(0).permuted(synthetic, axis=1)
    parts = tables.real.values, synthetic, shuffled
    whole = [_hashes(values, range(len(values))) for values in parts]
    exact = _matched(whole, tables.real.subjects)
    for names in choices:
        left_out = [j for j, facet in enumerate(tables.facets) if facet.column in names]
        rest = [total - _hashes(values, left_out) for total, values in zip(whole, parts, strict=True)]
        real, own, mixed = (
            rows & ~copies for rows, copies in zip(_matched(rest, tables.real.subjects), exact, strict=True)
        )
        design_effect = tables.real.design_effect(real)
        yield min((Excess.of(own, usual, design_effect) for usual in (real, mixed)), key=lambda each: each.z)


def _hashes(values: Floats, facets: Iterable[int]) -> Hashes:
    """Of (F, B) values: a sum over the facets, so that any of them can be taken out again."""
    total = np.zeros(values.shape[1], np.uint64)
    for j in facets:
        total += hashes(canonical(values[j]).view(np.uint64) ^ hashes(np.array([j], np.uint64)))
    return total


def _matched(tables: list[Hashes], subjects: Subjects) -> list[NDArray[np.bool_]]:
    """Which of some real hashes another subject has too; and for each other table, which of its hashes are real."""
    real, *others = tables
    ascending, own = np.sort(real), np.ones(1, np.intp)
    if subjects is not None:
        own = _occurrences(np.sort(by_subject := real + subjects), by_subject[:_MATCHED_ROWS])
    return [
        _occurrences(ascending, real[:_MATCHED_ROWS]) > own,
        *(_occurrences(ascending, each) > 0 for each in others),
    ]


def _occurrences(ascending: Hashes, values: Hashes) -> NDArray[np.intp]:
    order, counts = values.argsort(), np.empty(len(values), np.intp)  # In order, the searches are several times faster.
    counts[order] = ascending.searchsorted(values[order], "right") - ascending.searchsorted(values[order])
    return counts
