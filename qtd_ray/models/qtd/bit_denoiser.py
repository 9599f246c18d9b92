"""The small denoiser: from noisy bits straight to the log odds of each clean bit, with one hidden layer.

While bits are few and noisy their posterior is smooth, and the closing step draws all that is sharp. So this does
nearly as well there as the cell denoiser, at a fraction of the cost of an event.

A bit's own evidence gives it log odds, which the network corrects. Under a Gray code, what pulls a number one way bears
on its second bit with the sign of its first. So the network also weighs each bit's belief in a partner in its field.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qtd_ray.models.cube import Cube
from qtd_ray.models.evidence import CERTAIN, DeviceEvidence
from qtd_ray.models.layers import take_rows
from qtd_ray.models.qtd.denoiser import Denoiser
from qtd_ray.models.randomness import bernoulli_signs

_PACE = 3.0
"""A factor on the weights. So shallow a network learns best at this many times the rate that suits the others."""


class BitDenoiserNetwork(nn.Module):
    """The weights.

    Attributes:
        prior: (D, 1) the share of rows in which each bit is set.
        partners: (D,) the leading bit of each bit's field, and for that one the second.
    """

    prior: Tensor
    partners: Tensor

    def __init__(self, cube: Cube, width: int) -> None:
        super().__init__()
        self.cube, layout = cube, cube.layout
        prior = np.concatenate([field.prior @ field.codes for field in layout.fields]).clip(1e-12, 1 - 1e-6)
        leading = np.array([span.stop - 1 for span in layout.spans])
        partners = leading[cube.field_of_bit.numpy()]
        partners[leading] -= [field.width > 1 for field in layout.fields]
        self.register_buffer("prior", torch.from_numpy(prior).float()[:, None], persistent=False)
        self.register_buffer("partners", torch.from_numpy(partners), persistent=False)
        self.read = nn.Parameter(torch.randn(width, layout.bits) / layout.bits**0.5)
        self.bias = nn.Parameter(0.1 * torch.randn(width, 1))
        self.write = nn.Parameter(torch.zeros(2 * layout.bits, width))
        self.write_bias = nn.Parameter(torch.zeros(2 * layout.bits, 1))

    def prepare(self, dtype: torch.dtype) -> Denoiser:
        """The denoiser at the present weights, computing in ``dtype``. Gradients flow back through it."""
        bias = self.bias - self.read @ self.prior
        weights = ((_PACE * each).to(dtype) for each in (self.read, bias, self.write, self.write_bias))
        return _Prepared(self.cube, self.prior, self.prior.logit(), self.partners, *weights)


@dataclass(frozen=True, eq=False)
class _Prepared:
    cube: Cube
    prior: Tensor
    prior_log_odds: Tensor
    partners: Tensor
    read: Tensor
    bias: Tensor
    write: Tensor
    write_bias: Tensor

    def absorb(self, evidence: DeviceEvidence) -> DeviceEvidence:
        """A set or a range becomes what it says of each bit alone. The embedding carries the rest."""
        if evidence.log_weights is None:
            return evidence
        logits = self.cube.logits(evidence.known, evidence.log_weights)
        is_set, is_clear = self.cube.bit_masses([each.softmax(1) for each in logits])
        llr = (is_set.log() - is_clear.log() - self.prior_log_odds).clamp(-CERTAIN, CERTAIN)
        return replace(evidence.with_noisy_bits(llr), log_weights=None)

    def __call__(self, y: Tensor, u: Tensor, evidence: DeviceEvidence) -> BitPosterior:
        evidence = self.absorb(evidence)
        own = evidence.llr(y, u).add_(self.prior_log_odds)
        bias = self.bias if evidence.embedding is None else self.bias + evidence.embedding
        hidden = torch.addmm(bias, self.read, own.sigmoid().to(self.read.dtype)).relu_()
        shift, coupling = torch.addmm(self.write_bias, self.write, hidden).float().chunk(2)
        log_odds = own + shift
        partner = take_rows(log_odds.sigmoid() - self.prior, self.partners)
        return BitPosterior(self.cube, torch.addcmul(log_odds, coupling, partner, value=2))


@dataclass(frozen=True)
class BitPosterior:
    """The (D, B) log odds that each clean bit is set."""

    cube: Cube
    log_odds: Tensor

    def wrong(self, y: Tensor) -> Tensor:
        return (y * self.log_odds).neg_().sigmoid_()

    def nats(self, cells: Tensor) -> Tensor:
        return F.softplus(-self.cube.signs(cells) * self.log_odds).sum(0)

    def draw(self, generator: torch.Generator) -> Tensor:
        return bernoulli_signs(self.log_odds.shape, torch.sigmoid(-self.log_odds), generator)
