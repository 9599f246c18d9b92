"""The `exact` sampler: truncated uniformization under the binomial bound of `clock`.

Between the events of a row's clock only the network-free flips happen. At an event the network is called
once, and bit i flips with probability p_i / max(B, Σp), which is the paper's Eq. 16. There is no time step:
with the true posterior, the law is within the tolerance of the data's.

The events are drawn first, and packed into `lanes`. Every step then has the same shape, and reads nothing back from
the device.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.qtd.clock import draw_events
from qtd_ray.models.qtd.denoiser import Denoiser
from qtd_ray.models.qtd.hypercube import flip, flip_one, free_flip_probability, uniform_bits
from qtd_ray.models.qtd.lanes import Lanes
from qtd_ray.models.qtd.sampler import NoisyBits
from qtd_ray.models.randomness import categorical


@dataclass(frozen=True)
class Exact:
    """Truncated uniformization that adds at most ``tolerance`` of total variation to the denoiser's error.

    It runs up to the level ``stop``, or by default until no bit is likely to be wrong.
    """

    tolerance: float = 1e-3
    stop: float = math.inf

    def __call__(self, denoiser: Denoiser, evidence: DeviceEvidence, generator: torch.Generator) -> NoisyBits:
        bits, rows = evidence.free.shape
        u, bound = draw_events(evidence.free.sum(0).long(), self.tolerance, self.stop, generator)
        counts = (bound > 0).sum(1)
        lanes, calls = Lanes.of(counts), int(counts.sum())
        # One more row stands in for idle lanes. Like a row past its last event, it has a bound of 0 and does not drift.
        u, bound = torch.cat([u, u[:1, -1:].expand_as(u[:1])]), F.pad(bound, (0, 0, 0, 1))
        before_first = free_flip_probability(0 * u[:, 0], u[:, 0]).float()
        y = flip(uniform_bits(bits, rows + 1, generator), before_first, generator)
        at = lanes.rows * u.shape[1] + lanes.events
        level, following = u.take(at), u.take(at + 1)
        events = torch.stack([level, bound.take(at), free_flip_probability(level, following)], 1).float()
        truncated = _run_lanes(denoiser, y, lanes, events, evidence.padded(rows + 1), generator)
        return NoisyBits(u[:rows, -1].float() * y[:, :rows], calls / rows, truncated / max(calls, 1))


def _run_lanes(
    denoiser: Denoiser, y: Tensor, lanes: Lanes, events: Tensor, evidence: DeviceEvidence, generator: torch.Generator
) -> float:
    """Take the (D, B) signs ``y`` through the (T, 3, L) ``events``, in place. Gives how many were truncated."""
    live, given, truncated = y[:, lanes.rows[0]], evidence[lanes.rows[0]], y.new_zeros(lanes.rows.shape[1])
    for event, (changed, leaving, entering) in zip(events, lanes.handovers(), strict=True):
        if len(changed):
            y.index_copy_(1, leaving, live.index_select(1, changed))
            live.index_copy_(1, changed, y.index_select(1, entering))
            given.copy_rows(changed, evidence, entering)
        live, passed = step(denoiser, live, event, given, generator)
        truncated += passed
    y.index_copy_(1, lanes.rows[-1], live)
    return float(truncated.sum())


def step(
    denoiser: Denoiser, y: Tensor, event: Tensor, evidence: DeviceEvidence, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """One event for each row of the (D, L) signs ``y``: the new signs, and (L,) whether the rates passed their bound.

    Args:
        event: (3, L) its level u, the bound B(u), and the chance of a network-free flip between it and the next.
    """
    u, bound, drift = event
    wrong = denoiser(y, u, evidence).wrong(y) * evidence.free * bound.sign()
    bit, total = categorical(wrong, generator, at_least=bound.clamp(min=1))
    return flip(flip_one(y, bit), drift, generator), total > bound
