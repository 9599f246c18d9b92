"""The law of each sampler's output, from its master equation: no rows are drawn, so there is no sampling noise.

A law is a vector over the S = K^F states, in the order of the target's table. Every sampler's function returns it
with the expected network calls per row, counting the closing step's one for each field.
"""

import itertools
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.integrate import solve_ivp

from qtd_ray.bits import BitLayout, Evidence, Field
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.paper.oracle import Oracle
from qtd_ray.models.paper.score import score_of
from qtd_ray.models.paper.stepping import Stepping
from qtd_ray.models.paper.theory import Partition
from qtd_ray.models.qtd import hypercube
from qtd_ray.models.qtd.bridge import Bridge
from qtd_ray.models.qtd.cell_denoiser import CellPosterior
from qtd_ray.models.qtd.clock import Clock
from qtd_ray.models.qtd.exact import Exact

Array = NDArray[np.float64]


def outer(factors: list[Array]) -> Array:
    """(S, n) laws of independent variables, as the (S, Πn) law of all of them."""
    joint = factors[0]
    for factor in factors[1:]:
        joint = (joint[:, :, None] * factor[:, None]).reshape(len(joint), -1)
    return joint


class Target:
    """A law on F fields of K cells each, K a power of two, with the package's exact denoiser at every state."""

    def __init__(self, table: Array) -> None:
        self.table = table / table.sum()
        self.layout = BitLayout(tuple(Field(np.full(size, 1 / size), ordered=size) for size in table.shape))
        cells = torch.from_numpy(np.indices(table.shape).reshape(table.ndim, -1))
        self.oracle = Oracle(self.layout, cells.T, torch.from_numpy(self.table.ravel()))
        self.y = self.oracle.cube.signs(cells)
        self.evidence = DeviceEvidence.of(self.oracle.cube, Evidence.none(self.layout, table.size))
        self.uniform = np.full(table.size, 1 / table.size)
        words = self.layout.to_bits(cells.T.numpy()) @ (1 << np.arange(self.layout.bits)[::-1])
        self.words, self.neighbours = words, words.argsort()[words ^ 1 << np.arange(self.layout.bits)[::-1, None]]

    def distance(self, law: Array) -> float:
        return float(np.abs(law - self.table.ravel()).sum() / 2)

    def posterior(self, u: float) -> CellPosterior:
        return self.oracle(self.y, torch.full_like(self.y[0], u), self.evidence)

    def beliefs(self, u: float) -> Array:
        """(F, S, K) each field's posterior at each state."""
        return self.posterior(u).logits[0].double().softmax(1).mT.numpy()

    def score(self, t: float) -> torch.Tensor:
        return score_of(self.oracle)(self.y, torch.full_like(self.y[0], t, dtype=torch.float64), self.evidence).double()

    def close(self, law: Array, u: float, calls: float) -> tuple[Array, float]:
        """The closing step, after ``calls`` have brought the bits to ``law`` at the level u."""
        return self.oracle.log_joint(u * self.y, None).softmax(0).numpy() @ law, calls + self.table.ndim

    def follow(self, law: Array, rates: Callable[[float], Array], start: float, stop: float) -> Array:
        """Integrate the master equation of (D, S) flip rates."""

        def change(time: float, law: Array) -> Array:
            flow = rates(time) * law
            return (np.take_along_axis(flow, self.neighbours, 1) - flow).sum(0)

        return solve_ivp(change, (start, stop), law, rtol=1e-6, atol=1e-10).y[:, -1]


def _u(t: float) -> float:
    return float(hypercube.u_of_t(torch.tensor(t, dtype=torch.float64)))


def exact(target: Target, sampler: Exact) -> tuple[Array, float]:
    clock, law = Clock.for_tolerance(target.layout.bits, sampler.tolerance, sampler.stop), target.uniform
    for stair, (start, stop) in enumerate(itertools.pairwise(np.append(clock.knots, clock.end).clip(min=1e-4))):

        def rates(u: float, bound: int = clock.bits - stair) -> Array:
            wrong = target.posterior(u).wrong(target.y).double().numpy()
            return 1 / np.expm1(2 * u) + wrong * bound / wrong.sum(0).clip(min=max(bound, 1))

        law = target.follow(law, rates, start, stop)
    return target.close(law, clock.end, clock.events)


def paper(target: Target, tolerance: float) -> tuple[Array, float]:
    """Truncation never fires on an exact score, so this is also the law of untruncated uniformization."""
    partition = Partition.for_tolerance(target.layout.bits, tolerance)
    ends = -np.log([partition.horizon, partition.stop_time])
    law = target.follow(target.uniform, lambda s: np.exp(-s) * target.score(np.exp(-s)).numpy(), *ends)
    return target.close(law, _u(partition.stop_time), partition.calls)


def stepping(target: Target, sampler: Stepping) -> tuple[Array, float]:
    law, times, is_set = target.uniform, sampler.times(target.evidence), target.y.numpy() > 0
    for start, stop in itertools.pairwise(times):
        flips = sampler.flip_probability((start - stop) * target.score(start)).numpy()
        ones = np.where(is_set, 1 - flips, flips)
        low, high = (outer(list(np.stack([1 - half, half], axis=2))) for half in np.array_split(ones, 2))
        law = ((law * low.T) @ high).ravel()[target.words]
    return target.close(law, _u(times[-1]), len(times) - 1)


def bridge(target: Target, sampler: Bridge) -> tuple[Array, float]:
    levels, law = np.linspace(0, np.tanh(sampler.stop / 2), sampler.steps + 1), target.uniform
    codes = target.layout.fields[0].codes * 2.0 - 1
    cells = np.indices(target.table.shape).reshape(target.table.ndim, -1)
    y, x, after = codes[:, None, None], codes[None, :, None], codes[None, None]
    for a, b in itertools.pairwise(levels):
        kernel = ((1 + a / b * y * after) * (1 + b * x * after) / (2 + 2 * a * x * y)).prod(-1)
        beliefs = target.beliefs(2 * np.arctanh(a))
        law = law @ outer(list(np.einsum("fsx,fsxk->fsk", beliefs, kernel[cells])))
    return target.close(law, sampler.stop, sampler.steps)
