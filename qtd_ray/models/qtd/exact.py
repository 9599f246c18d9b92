"""The `exact` sampler: truncated uniformization under the binomial bound of `clock`.

Between the events of a row's clock only the network-free flips happen. At an event the network is called
once, and bit i flips with probability p_i / max(B, Σp), which is the paper's Eq. 16. There is no time step:
with the true posterior, the law is within the tolerance of the data's.

The `events` are drawn first, and the rows sorted by their number. A stride takes a few events of the rows that are
unfinished. It has one of a few shapes, and reads nothing back from the device.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.graphs import replayed, rounded_up
from qtd_ray.models.qtd.denoiser import Denoiser
from qtd_ray.models.qtd.events import Events, Stairs
from qtd_ray.models.qtd.hypercube import flip, flip_one, free_flip_probability, uniform_bits
from qtd_ray.models.qtd.sampler import NoisyBits
from qtd_ray.models.randomness import categorical

_STRIDE = 3
"""Events that are taken together. More make fewer calls, but a row that has finished idles for longer."""

_FEW_ROWS, _LEAST_SHARE = 64, 32
"""A batch shrinks down to this many rows, or to one in this many. Fewer would take no less time."""


@dataclass(frozen=True)
class Exact:
    """Truncated uniformization that adds at most ``tolerance`` of total variation to the denoiser's error.

    It runs up to the level ``stop``, or by default until no bit is likely to be wrong.
    """

    tolerance: float = 1e-3
    stop: float = math.inf

    def __call__(self, denoiser: Denoiser, evidence: DeviceEvidence, generator: torch.Generator) -> NoisyBits:
        bits, rows = evidence.free.shape
        events = Events.draw(evidence.free.sum(0).long(), self.tolerance, self.stop, _STRIDE, generator)
        y, live = uniform_bits(bits, rows, generator), evidence[events.order]
        finished, truncated = [], [y.new_zeros(())]
        for first in range(0, len(events.unfinished), _STRIDE):
            if (size := rounded_up(max(events.unfinished[first], _FEW_ROWS, rows // _LEAST_SHARE))) < len(live):
                finished.append(y[:, size:])
                y, live = y[:, :size].contiguous(), live[:size]
            arrivals = events.arrivals[: len(live), first : first + _STRIDE + 1]
            y, passed = stride(denoiser, y, events.stairs, arrivals, live, generator)
            truncated.append(passed)
        llr = torch.cat([y, *finished[::-1]], 1) * events.stairs.at(events.arrivals[:, -1].contiguous())[0]
        calls = sum(events.unfinished)
        share = float(torch.stack(truncated).sum()) / max(calls, 1)
        return NoisyBits(llr.index_select(1, events.order.argsort()), calls / rows, share)


@replayed
def stride(
    denoiser: Denoiser,
    y: Tensor,
    stairs: Stairs,
    arrivals: Tensor,
    evidence: DeviceEvidence,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """T events for each row of the (D, L) signs ``y``: the new signs, and how often the rates passed their bound.

    Args:
        arrivals: (L, T + 1) those events, and the next. Past a row's last one B is 0 and u stays, so nothing flips.
    """
    levels, bounds = stairs.at(arrivals.T.contiguous())
    drifts, totals = free_flip_probability(levels[:-1], levels[1:]), []
    for u, bound, drift in zip(levels, bounds.masked_fill(bounds == 0, math.inf), drifts, strict=False):
        bit, total = categorical(denoiser(y, u, evidence).wrong(y) * evidence.free, generator, at_least=bound)
        y = flip(flip_one(y, bit), drift, generator)
        totals.append(total > bound)
    return y, torch.stack(totals).sum()
