"""The condition that a column is one of a set of values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import Cells
from qtd_ray.codec import arrays
from qtd_ray.codec.columns.base import Column, Weights
from qtd_ray.codec.numbers.guide_table import GuideTable


def among(column: Column, options: pa.Array) -> tuple[ValueSet, Weights]:
    """The part of ``column`` that is one of ``options``, and the evidence for that set."""
    cells = column.encode(options).clip(0)
    priors = [each.prior for each in column.fields]
    log_probability = column.log_probability(options, cells)
    probability = np.exp(np.maximum(log_probability - log_probability.max(), -30))
    first = np.bincount(cells[0], probability, len(priors[0])) / priors[0]
    # The first field carries the options' relative probabilities. Weighting the others too would count them twice.
    others = {j: np.bincount(cells[j], minlength=len(priors[j])) > 0 for j in range(1, len(priors))}
    return ValueSet(options, cells, probability), {0: first / first.max()} | others


@dataclass(frozen=True, eq=False)
class ValueSet:
    """Decodes cells to one of the options that lie in them.

    Attributes:
        options: The n values, as given.
        cells: (f, n) their cells.
        probability: (n,) in proportion to the probability of each.
    """

    options: pa.Array
    cells: Cells
    probability: NDArray[np.float64]

    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        chosen, _ = self._pick(cells[:1], rng)
        if len(cells) > 1:
            exact, found = self._pick(cells, rng)
            chosen = np.where(found, exact, chosen)
        return arrays.take(self.options, chosen)

    def _pick(self, cells: Cells, rng: np.random.Generator) -> tuple[NDArray[np.intp], arrays.Mask]:
        """An option for each row, and whether it agrees with the row in these leading fields."""
        both = np.hstack([self.cells[: len(cells)], cells])
        group = both[0] if len(both) == 1 else np.unique(both, axis=1, return_inverse=True)[1].ravel()
        own, wanted = np.split(group, [len(self.options)])
        order = np.argsort(own, kind="stable")
        table = GuideTable(own[order], self.probability[order], int(group.max()) + 1)
        return order[table(wanted, rng)], table.totals[wanted] > 0
