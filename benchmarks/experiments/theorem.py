"""Theorem 4.1 end to end: Algorithm 1's grid, Algorithm 2 with the exact score, and a uniform draw from the cell.

The target is ½·N(μ, I) + ½·N(−μ, I), with μ of length 2 along the diagonal. It has σ² = 5, H = 3 and m₀ = d + 4.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.stats import norm
from torch import Tensor

from benchmarks.experiments.harness import command_line, new_figure, publish
from qtd_ray.bits import BitLayout, Evidence, Field
from qtd_ray.models.cube import Cube
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.paper.theory import Grid, Partition, theorem
from qtd_ray.models.paper.uniformization import uniformize
from qtd_ray.models.qtd.clock import Clock

Array = NDArray[np.float64]
RUNS = [(1, 0.2), (1, 0.1), (1, 0.05), (1, 0.02), (2, 0.2), (2, 0.1), (2, 0.05), (4, 0.2), (4, 0.1)]


def settings(d: int, epsilon: float) -> tuple[Grid, Partition]:
    return theorem(d, sigma=5**0.5, smoothness=3, second_moment=d + 4, epsilon=epsilon)


class Mixture:
    """The target, and its histogram under the forward process.

    Within a component the coordinates are independent, and noise keeps them so. A noisy code's probability depends
    only on how much mass lies at each Hamming distance from it, so one table serves every time t.
    """

    def __init__(self, d: int, grid: Grid) -> None:
        self.d, self.grid, self.means = d, grid, np.array([-2, 2]) / d**0.5
        edges = np.linspace(-grid.half_width, grid.half_width, grid.cells + 1)
        mass = np.diff(norm.cdf(edges[:, None] - self.means), axis=0).clip(min=1e-25)
        by_distance = np.zeros((grid.cells, 2, grid.bits + 1))
        by_distance[..., 0] = mass / mass.sum(0)
        for bit in range(grid.bits):
            by_distance[..., 1:] += by_distance[np.arange(grid.cells) ^ 1 << bit, :, :-1]
        self.by_distance = torch.from_numpy(by_distance).float()

    def draw(self, rows: int, rng: np.random.Generator) -> Array:
        return rng.choice(self.means, (rows, 1)) + rng.standard_normal((rows, self.d))

    def density(self, x: Array) -> Array:
        return norm.pdf(x[..., None] - self.means).prod(1).mean(1)

    def noisy_mass(self, cells: Tensor, t: Tensor) -> Tensor:
        """(B, n, 2) under each component, the probability of (B, n) cells of one coordinate at the (B,) times t."""
        wrong, distance = -torch.expm1(-2 * t[:, None]) / 2, torch.arange(self.grid.bits + 1)
        chance = (wrong**distance * (1 - wrong) ** (self.grid.bits - distance)).float()
        masses = self.by_distance.index_select(0, cells.flatten()).view(len(t), -1, len(distance))
        return (chance[:, None] @ masses.mT).view(*cells.shape, 2)

    def noisy_density(self, x: Array, t: float) -> Array:
        """The density of a uniform draw from a cell of q_t."""
        cells = np.floor((x + self.grid.half_width) / self.grid.cell_width).astype(int)
        legal = cells.clip(0, self.grid.cells - 1)
        mass = self.noisy_mass(torch.from_numpy(legal), torch.full((len(x),), t, dtype=torch.float64)).double().numpy()
        return (mass / self.grid.cell_width).prod(1).mean(1) * (cells == legal).all(1)

    def cells(self, y: Tensor) -> Tensor:
        """(D, B) signs as (B, d) cells."""
        return ((y.T > 0).reshape(-1, self.d, self.grid.bits) << torch.arange(self.grid.bits)).sum(2)

    def score(self, y: Tensor, t: Tensor, evidence: DeviceEvidence) -> Tensor:
        moves = torch.tensor([0, *(1 << bit for bit in range(self.grid.bits))])
        mass = self.noisy_mass((self.cells(y)[..., None] ^ moves).flatten(1), t).view(len(t), self.d, -1, 2)
        own = mass[:, :, :1]
        component = own.log().sum(1, keepdim=True).softmax(-1)
        return (component / own * mass[:, :, 1:]).sum(-1).flatten(1).T


def measure(d: int, epsilon: float, rows: int) -> dict[str, float]:
    grid, partition = settings(d, epsilon)
    target, rng = Mixture(d, grid), np.random.default_rng(partition.bits)
    layout = BitLayout((Field(np.full(2, 0.5)),) * partition.bits)
    evidence = DeviceEvidence.of(Cube(layout), Evidence.none(layout, rows))
    run = uniformize(target.score, evidence, partition, torch.Generator().manual_seed(partition.bits))
    points = -grid.half_width + grid.cell_width * (target.cells(run.llr).numpy() + rng.random((rows, d)))

    # Any event's gap in probability is a lower bound on the distance. If the sampler's law is q_δ, the event
    # ratio > 1 attains it; ratio > 1.1 nearly does, and is rare enough to be measured with far less noise.
    def ratio(x: Array) -> Array:
        return target.noisy_density(x, partition.stop_time) / target.density(x)

    true_ratio, in_event = ratio(target.draw(400_000, rng)), ratio(points) > 1.1
    figures = {"d": d, "ε": epsilon, "D": partition.bits, "expected calls": partition.calls, "calls": run.calls}
    figures |= {
        "TV of q_δ": (1 - true_ratio).clip(min=0).mean(),
        "measured TV": in_event.mean() - (true_ratio > 1.1).mean(),
    }
    return figures | {"standard error": in_event.std() / rows**0.5, "5ε": 5 * epsilon}


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(10, 3.2)
    error, by_d, by_epsilon = figure.subplots(1, 3)
    error.plot([0.02, 0.2], [0.1, 1], "k")
    error.text(0.021, 0.5, "the guarantee, 5ε")
    dimensions, epsilons = 2 ** np.arange(9), np.geomspace(0.2, 1e-6, 12)
    for i, (d, runs) in enumerate(table.groupby("d")):
        error.plot(runs["ε"], runs["TV of q_δ"], f"C{i}", label=f"d = {d}")
        error.errorbar(runs["ε"] * 1.03 ** (i - 1), runs["measured TV"], runs["standard error"], fmt=f"C{i}o", ms=4)
    for axes, name, grid, cases, runs in (
        (by_d, "d", dimensions, [(d, 0.1) for d in dimensions.tolist()], table[table["ε"] == 0.1]),
        (by_epsilon, "ε", epsilons, [(1, epsilon) for epsilon in epsilons], table[table["d"] == 1]),
    ):
        partitions = [settings(*case)[1] for case in cases]
        tight = [Clock.for_tolerance(each.bits, case[1]).events for each, case in zip(partitions, cases, strict=True)]
        axes.loglog(grid, [each.calls for each in partitions], "C3", label="Algorithm 2, expected")
        axes.loglog(runs[name], runs["calls"], "C3o", ms=4, label="Algorithm 2, counted")
        axes.loglog(grid, tight, "k", label="the tight bound, expected")
        axes.set(xlabel=name, ylabel="score calls per row")
    error.set(
        xscale="log", yscale="log", xlabel="ε", ylabel="total variation", title="Error: q_δ (lines), measured (dots)"
    )
    error.set_xticks([0.02, 0.05, 0.1, 0.2], ["0.02", "0.05", "0.1", "0.2"])
    error.minorticks_off()
    by_d.set_title("Cost at ε = 0.1")
    by_epsilon.set_title("Cost at d = 1")
    by_epsilon.invert_xaxis()
    error.legend(loc="lower right", ncols=3, columnspacing=0.8, handlelength=1)
    by_d.legend()
    return figure


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--rows", type=int, default=8000, help="rows of a run with d = 1; d times fewer otherwise")
    args = parser.parse_args()
    table = pd.DataFrame(measure(d, epsilon, args.rows // d) for d, epsilon in RUNS)
    publish(table, plot(table), args.images / "theorem.png")


if __name__ == "__main__":
    main()
