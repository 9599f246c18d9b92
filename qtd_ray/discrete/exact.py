"""The `exact` sampler: truncated uniformization under the binomial bound of `clock`.

Between the events of a row's clock only the network-free flips happen. At an event the network is called
once, and bit i flips with probability p_i / max(B, Σp), which is the paper's Eq. 16. There is no time step:
with the true posterior, the law is within the tolerance of the data's.
"""

import math
from dataclasses import dataclass

import torch

from qtd_ray.discrete.clock import draw_events
from qtd_ray.discrete.denoiser import Clues, Denoiser, Run, choose
from qtd_ray.discrete.hypercube import flip, free_flip_probability, uniform_bits

_SHAPES = 16
"""The batch shrinks in this many steps as rows finish: each new shape costs a kernel's set-up."""


@dataclass(frozen=True)
class Exact:
    """Truncated uniformization that adds at most ``tolerance`` of total variation to the denoiser's error.

    It runs up to the level ``stop``, or by default until no bit is likely to be wrong.
    """

    tolerance: float = 1e-3
    stop: float = math.inf

    def __call__(self, denoiser: Denoiser, clues: Clues, generator: torch.Generator) -> Run:
        bits, rows = clues.free.shape
        u, bound = draw_events(clues.free.sum(0).long(), self.tolerance, self.stop, generator)

        # With the longest runs first, the unfinished rows are always a prefix, whose length is known in advance.
        events, order = (bound > 0).sum(1).sort(descending=True, stable=True)
        unfinished = (rows - events.bincount().cumsum(0))[:-1].tolist()
        u, bound, clues = u[order].T, bound[order].T.float().contiguous(), clues[order]
        drift = free_flip_probability(torch.cat([torch.zeros_like(u[:1]), u[:-1]]), u).float().contiguous()
        u = u.float().contiguous()

        y = flip(uniform_bits(bits, rows, generator), drift[0], generator)
        truncated = torch.zeros(rows, device=y.device)
        stride = max(32, rows // _SHAPES)
        live, active = clues, y
        for event, count in enumerate(unfinished):
            if (n := min(rows, -(-count // stride) * stride)) < len(live):
                y[:, : len(live)] = active
                live, active = live[:n], active[:, :n].contiguous()
            ceiling = bound[event, :n]
            wrong = denoiser(active, u[event, :n], live).wrong(active) * live.free * ceiling.sign()
            chosen, total = choose(wrong, generator, at_least=ceiling.clamp(min=1))
            bit = chosen.clamp(max=bits - 1)[None]
            active.scatter_(0, bit, active.gather(0, bit) * torch.where(chosen < bits, -1, 1))
            truncated[:n] += total > ceiling
            active = flip(active, drift[event + 1, :n], generator)
        y[:, : len(live)] = active

        calls = sum(unfinished)
        return Run((u[-1] * y)[:, order.argsort()], calls / rows, float(truncated.sum()) / max(calls, 1))
