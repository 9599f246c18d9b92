"""How much less the rows of one subject say than as many independent rows would."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Clustering:
    """Rows overstate the evidence for a relation by its *design effect*: 1 + (size − 1)·ρ·ρ′ (Moulton).

    ρ is a variable's intraclass correlation. So two attributes of a person meet once, however many rows repeat them,
    and what varies from row to row counts in each.

    Attributes:
        subjects: (B,) the subject of each row, numbered from 0.
        rows: (S,) the rows of each subject.
    """

    subjects: Tensor
    rows: Tensor

    @classmethod
    def of(cls, subjects: Tensor) -> Clustering | None:
        """None if no two rows share a subject."""
        _, numbered, rows = subjects.unique(return_inverse=True, return_counts=True)
        return cls(numbered, rows.float()) if len(rows) < len(subjects) else None

    def correlations(self, values: Tensor) -> Tensor:
        """(n,) the ρ of (n, B) values: their correlation between two rows of one subject."""
        centred = values - values.mean(1, keepdim=True)
        squares = centred.square().sum(1)
        sums = centred.new_zeros(len(values), len(self.rows), dtype=torch.float64)  # so that their order is no matter
        sums = sums.index_add_(1, self.subjects, centred.double()).float()
        return ((sums.square().sum(1) - squares) / (squares * self._others + 1e-9)).clamp(0, 1)

    def design_effects(self, product_of_correlations: Tensor) -> Tensor:
        return 1 + self._others * product_of_correlations

    @property
    def _others(self) -> Tensor:
        """The mean over the rows of how many others their subject has."""
        return torch.dot(self.rows, self.rows - 1) / len(self.subjects)
