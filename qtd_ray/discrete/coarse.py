"""The leading bits of each field, on which the diffusion runs.

Under bit flips, a number's low bits say next to nothing until its high bits are settled, yet each costs as many
network calls, and learning what little they say wastes the network. So a long code is cut in two: the diffusion runs
on its leading bits, which name a run of neighbouring cells, and the rest are left to the closing step.
"""

import numpy as np
import torch
from torch import Tensor, nn

from qtd_ray.bits import BitLayout, Field
from qtd_ray.discrete.cube import NEVER, Cube
from qtd_ray.discrete.denoiser import Clues


def leading(field: Field, bits: int) -> Field:
    """The field of a code's leading ``bits``. A category or a short code, whose cells each matter, keeps one more."""
    shift = field.width - bits - (field.ordered <= 2)
    if field.width <= bits + 1:
        return field
    prior = np.bincount(np.arange(field.size) >> shift, field.prior).astype(np.float64)
    return Field(prior, -(-field.ordered >> shift), field.gray)


class Coarsening(nn.Module):
    """The map from the cube ``fine`` of whole codes to the cube ``coarse`` of their `leading` bits."""

    shifts: Tensor
    run_of_cell: Tensor
    kept_bits: Tensor

    def __init__(self, layout: BitLayout, bits: int) -> None:
        super().__init__()
        self.fine = Cube(layout)
        self.coarse = Cube(BitLayout(tuple(leading(field, bits) for field in layout.fields)))
        shifts = [whole.width - cut.width for whole, cut in zip(layout.fields, self.coarse.layout.fields, strict=True)]
        run_of_cell = np.zeros(self.fine.cells, np.int64)
        for cells, runs, shift in zip(self.fine.cell_spans, self.coarse.cell_spans, shifts, strict=True):
            run_of_cell[cells] = runs.start + (np.arange(cells.stop - cells.start) >> shift)
        kept = np.concatenate([np.r_[span][shift:] for span, shift in zip(layout.spans, shifts, strict=True)])
        for name, value in ("shifts", np.array(shifts)[:, None]), ("run_of_cell", run_of_cell), ("kept_bits", kept):
            self.register_buffer(name, torch.from_numpy(value), persistent=False)

    def cells(self, fine: Tensor) -> Tensor:
        """(F, B) the run of each cell. `FREE` stays so."""
        return fine >> self.shifts

    def clues(self, fine: Clues) -> Clues:
        """What ``fine`` says about the runs: a run's weight is the mean weight of its cells under the prior."""
        log_weights = fine.log_weights
        if log_weights is not None:
            mass = log_weights.new_zeros(self.coarse.cells, len(fine))
            mass.index_add_(0, self.run_of_cell, log_weights.exp() * self.fine.prior)
            log_weights = (mass / self.coarse.prior.clamp(min=1e-30)).log().clamp(min=NEVER)
        return Clues(self.cells(fine.cells), fine.free[self.kept_bits], fine.known[self.kept_bits], log_weights)

    def hearing(self, fine: Clues, llr: Tensor) -> Clues:
        """``fine``, and noisy leading bits with the log-likelihood ratios ``llr``."""
        return fine.hearing(torch.zeros_like(fine.known).index_copy_(0, self.kept_bits, llr))
