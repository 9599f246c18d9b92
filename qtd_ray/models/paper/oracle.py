"""The exact denoiser of a small known law, against which samplers and losses are checked."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from qtd_ray.bits import BitLayout
from qtd_ray.models.cube import NEVER, Cube
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.qtd.cell_denoiser import CellPosterior


class Oracle:
    """Bayes' rule over the S rows that a law allows.

    Args:
        layout: The fields. Their priors are not used.
        support: (S, F) cells.
        probabilities: (S,) the chance of each.
    """

    def __init__(self, layout: BitLayout, support: Tensor, probabilities: Tensor) -> None:
        self.cube = Cube(layout).to(support.device)
        self.support = support.T.contiguous()
        self.log_probabilities = probabilities.double().log()[:, None]
        self.signs = self.cube.signs(self.support).double()
        self.rows = self.cube.first_cell + self.support

    def log_joint(self, llr: Tensor, log_weights: Tensor | None) -> Tensor:
        """(S, B) the log posterior of whole rows, up to a constant."""
        log_joint = self.log_probabilities + self.signs.T @ llr.double() / 2
        return log_joint if log_weights is None else log_joint + log_weights[self.rows].sum(0)

    def marginals(self, log_joint: Tensor) -> Tensor:
        """(N, B) the log posterior of each cell."""
        joint = log_joint.softmax(0)
        mass = joint.new_zeros(self.cube.cells, joint.shape[1])
        for rows in self.rows:
            mass.index_add_(0, rows, joint)
        return mass.log().clamp(min=NEVER).float()

    def absorb(self, evidence: DeviceEvidence) -> DeviceEvidence:
        return evidence

    def __call__(self, y: Tensor, u: Tensor, evidence: DeviceEvidence) -> CellPosterior:
        return CellPosterior(
            self.cube, self.cube.split(self.marginals(self.log_joint(evidence.llr(y, u), evidence.log_weights)))
        )

    def conditionals(self, evidence: DeviceEvidence) -> _Conditionals:
        """The exact closing step, starting from ``evidence`` alone."""
        return _Conditionals(self, self.log_joint(evidence.known, evidence.log_weights))


@dataclass
class _Conditionals:
    oracle: Oracle
    log_joint: Tensor

    def logits(self, field: int) -> Tensor:
        return self.oracle.marginals(self.log_joint)[self.oracle.cube.cell_spans[field]]

    def observe(self, field: int, cells: Tensor) -> None:
        self.log_joint = self.log_joint + NEVER * (self.oracle.support[field, :, None] != cells)
