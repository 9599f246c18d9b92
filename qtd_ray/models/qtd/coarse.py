"""The leading bits of each field, on which the diffusion runs.

Under bit flips, a number's low bits say next to nothing until its high bits are settled, yet each costs as many
network calls, and learning what little they say wastes the network. So a long code is cut in two. The diffusion runs
on its leading bits, which name a *coarse cell* of neighbouring cells, and the rest are left to the closing step.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from qtd_ray.bits import BitLayout, Field
from qtd_ray.models.cube import NEVER, Cube
from qtd_ray.models.evidence import DeviceEvidence


def leading(field: Field, bits: int) -> Field:
    """The field of a code's leading ``bits``. A category or a short code, whose cells each matter, keeps one more."""
    shift = field.width - bits - (field.ordered <= 2)
    if field.width <= bits + 1:
        return field
    prior = np.bincount(np.arange(field.size) >> shift, field.prior).astype(np.float64)
    return replace(field, prior=prior, ordered=-(-field.ordered >> shift))


class Coarsening(nn.Module):
    """The map from the cube ``fine`` of whole codes to the cube ``coarse`` of their `leading` bits."""

    shifts: Tensor
    coarse_of_fine: Tensor
    kept_bits: Tensor

    def __init__(self, layout: BitLayout, bits: int) -> None:
        super().__init__()
        self.fine = fine = Cube(layout)
        self.coarse = Cube(BitLayout(tuple(leading(field, bits) for field in layout.fields)))
        self.most_patterns = 1 << max(each.width for each in self.coarse.stacks)
        shifts = [whole.width - cut.width for whole, cut in zip(layout.fields, self.coarse.layout.fields, strict=True)]
        coarse_of_fine = np.zeros(fine.cells, np.int64)
        for cells, coarse, shift in zip(fine.cell_spans, self.coarse.cell_spans, shifts, strict=True):
            coarse_of_fine[cells] = coarse.start + (np.arange(cells.stop - cells.start) >> shift)
        kept = np.concatenate([np.r_[span][shift:] for span, shift in zip(layout.spans, shifts, strict=True)])
        buffers = {"shifts": np.array(shifts)[:, None], "coarse_of_fine": coarse_of_fine, "kept_bits": kept}
        for name, value in buffers.items():
            self.register_buffer(name, torch.from_numpy(value), persistent=False)

    def cells(self, fine: Tensor) -> Tensor:
        """The coarse cell of each of (F, B) cells. `FREE` stays so."""
        return fine >> self.shifts

    def evidence(self, fine: DeviceEvidence) -> DeviceEvidence:
        """What ``fine`` says of the coarse cells. The weight of one is the mean weight of its cells under the prior."""
        log_weights = fine.log_weights
        if log_weights is not None:
            # In float64 the sums are exact, so a GPU may add them in any order.
            mass = log_weights.new_zeros(self.coarse.cells, len(fine), dtype=torch.float64)
            mass.index_add_(0, self.coarse_of_fine, (log_weights.exp() * self.fine.prior).double())
            log_weights = (mass.float() / self.coarse.prior.clamp(min=1e-30)).log().clamp(min=NEVER)
        free, known = fine.free[self.kept_bits], fine.known[self.kept_bits]
        return DeviceEvidence(self.cells(fine.cells), free, known, log_weights)

    def with_leading_bits(self, fine: DeviceEvidence, llr: Tensor) -> DeviceEvidence:
        """``fine``, and noisy leading bits with the log-likelihood ratios ``llr``."""
        return fine.with_noisy_bits(llr.new_zeros(len(fine.known), llr.shape[1]).index_copy_(0, self.kept_bits, llr))

    def patterns(self, signs: Tensor) -> tuple[Tensor, Tensor]:
        """(D′, P) every way to set a field's leading bits, and (F, B) which one each has in the (D′, B) ``signs``."""
        cube = self.coarse
        words = torch.arange(self.most_patterns, device=signs.device)
        chosen = cube.place_of_bit.new_zeros(len(cube.cell_spans), signs.shape[1])
        chosen.index_add_(0, cube.field_of_bit, (signs > 0).int() << cube.place_of_bit)
        return (words >> cube.place_of_bit & 1) * 2.0 - 1, chosen.long()
