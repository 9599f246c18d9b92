"""Error against network calls for every sampler, with exact scores on laws of 256 states or fewer.

The discrete samplers' laws come from their master equations, and each is checked against rows from the package's
own sampler. The Gaussian ones have a continuous state, so they are run on many rows, above a floor of noise.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from scipy.stats import chisquare
from torch import Tensor

from benchmarks.experiments import master
from benchmarks.experiments.harness import command_line, new_figure, publish
from benchmarks.experiments.master import Array, Target
from qtd_ray.bits import BitLayout, Evidence, Field
from qtd_ray.models.autoregressive.sampler import sample_fields
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.gaussian import samplers as gaussian
from qtd_ray.models.gaussian.schedule import chain_angles, spaced_angles
from qtd_ray.models.gaussian.space import Space
from qtd_ray.models.paper.stepping import Euler, TauLeaping
from qtd_ray.models.paper.theory import Partition
from qtd_ray.models.paper.uniformization import Paper, Uniformization
from qtd_ray.models.qtd.bridge import Bridge
from qtd_ray.models.qtd.exact import Exact
from qtd_ray.models.qtd.loss import LAST_U

Point = tuple[str, float, float]
"""A sampler, its calls per row and its total variation."""

STOP = 2.0
"""The level at which `exact` and the bridge are closed."""
TOLERANCES = 0.9, 0.5, 0.2, 0.1, 0.03, 0.01, 0.001
STEPS = 2, 4, 8, 16, 32, 64, 128, 256, 512


def targets() -> dict[str, Target]:
    a, b = np.indices((8, 8)) - 3.5
    ring = np.exp(-((np.hypot(a, b) - 2.8) ** 2) / 0.5) * (1.5 + np.tanh(a + b))
    cells = np.indices((4,) * 4)
    return {
        "a ring, 8 × 8 cells": Target(ring + 1e-9),
        "a chain of four near-copies, 4⁴ cells": Target(
            np.where(cells[1:] == cells[:-1], 1, 0.03).prod(0) * (1 + cells[0])
        ),
    }


def discrete_points(target: Target) -> Iterator[Point]:
    def point(name: str, law: Array, calls: float) -> Point:
        return name, calls, target.distance(law)

    for tolerance in TOLERANCES:
        yield point("exact", *master.exact(target, Exact(tolerance, STOP)))
        yield point("exact, to the end", *master.exact(target, Exact(tolerance, LAST_U)))
        law, calls = master.paper(target, tolerance)
        yield point("paper", law, calls)
        untruncated = replace(Partition.for_tolerance(target.layout.bits, tolerance), constant=Uniformization.constant)
        yield point("uniformization", law, untruncated.calls + target.table.ndim)
    for steps in STEPS:
        yield point("fast, with steps", *master.bridge(target, Bridge(steps, STOP)))
        for name, sampler in ("euler", Euler), ("tau-leaping", TauLeaping):  # each with the T and δ that suit it best
            yield min(point(name, *master.stepping(target, sampler(steps, each))) for each in (0.9, 0.3, 0.1, 0.02))
    yield point("fast", *target.close(target.uniform, 0, 0))


def check(target: Target, rows: int = 20_000) -> None:
    """Stop unless the package's samplers follow the master equations, at settings coarse enough to show a bias."""
    evidence = DeviceEvidence.of(target.oracle.cube, Evidence.none(target.layout, rows))
    for sampler, (law, _) in (
        (Exact(0.9, STOP), master.exact(target, Exact(0.9, STOP))),
        (Exact(0.9, LAST_U), master.exact(target, Exact(0.9, LAST_U))),
        (Paper(0.9), master.paper(target, 0.9)),
        (Euler(4, 0.3), master.stepping(target, Euler(4, 0.3))),
        (TauLeaping(4, 0.3), master.stepping(target, TauLeaping(4, 0.3))),
        (Bridge(2, STOP), master.bridge(target, Bridge(2, STOP))),
    ):
        generator = torch.Generator().manual_seed(0)
        noisy = evidence.with_noisy_bits(sampler(target.oracle, evidence, generator).llr)
        counts = frequencies(target, sample_fields(target.oracle.conditionals(noisy), evidence.cells, generator)) * rows
        pools = np.where(law * rows < 5, law.argmin(), np.arange(len(law)))
        found, expected = (np.bincount(pools, each)[np.unique(pools)] for each in (counts, law / law.sum() * rows))
        if chisquare(found, expected).pvalue < 1e-4:
            raise SystemExit(f"{sampler} does not follow its master equation")


def frequencies(target: Target, cells: Tensor) -> Array:
    states = np.ravel_multi_index(tuple(cells.numpy()), target.table.shape)
    return np.bincount(states, minlength=target.table.size) / len(states)


def gaussian_points(target: Target, rows: int) -> Iterator[Point]:
    """For two fields. On normal scores the density is the standard normal's times a constant in each cell."""
    marginals = target.table.sum(1), target.table.sum(0)
    space = Space(BitLayout(tuple(Field(prior, ordered=len(prior)) for prior in marginals)))
    edges = torch.special.ndtri(space.levels).clamp(-9, 9)[..., None]
    lift = torch.from_numpy(target.table / np.outer(*marginals)).float()

    def velocity(x: Tensor, angle: float) -> Tensor:
        z = ((edges - math.cos(angle) * x[:, None]) / math.sin(angle)).clamp_(-9, 9)
        mass, moment = torch.special.ndtr(z).diff(dim=1), (-z * z / 2).exp().diff(dim=1) / math.sqrt(2 * math.pi)
        others = torch.stack([lift @ mass[1], lift.T @ mass[0]])
        return (moment * others).sum(1) / (mass * others).sum(1).clamp(min=1e-30)

    generator = torch.Generator().manual_seed(0)
    for name, solve, grid, counts in (
        ("ancestral", gaussian.ancestral, chain_angles, STEPS[4:-1]),
        ("sde", gaussian.reverse_sde, spaced_angles, STEPS[:-1]),
        ("ode", gaussian.probability_flow, spaced_angles, STEPS[:-3]),
    ):
        for angles in map(grid, counts):
            blocks = torch.randn(2, rows, generator=generator).split(4096, dim=1)
            x = torch.cat([solve(velocity, block, angles, generator) for block in blocks], dim=1)
            clean = gaussian.denoised(velocity, x, angles[-1])
            yield name, len(angles), target.distance(frequencies(target, space.cells(clean)))
    true_draws = np.random.default_rng(0).multinomial(rows, target.table.ravel(), 100) / rows
    yield "noise floor", math.nan, float(np.mean([target.distance(each) for each in true_draws]))


def calls_needed(points: pd.DataFrame, error: float) -> float:
    """Where a sampler's curve first falls to ``error``, between its points on log axes."""
    points = points.sort_values("calls")
    reached = np.flatnonzero(points["error"] <= error)
    if not len(reached):
        return math.nan
    pair = points.iloc[max(reached[0] - 1, 0) : reached[0] + 1][::-1]
    return round(np.exp(np.interp(np.log(error), np.log(pair["error"] + 1e-300), np.log(pair["calls"]))))


def plot(table: pd.DataFrame, least: float = 1e-5) -> Figure:
    figure = new_figure(10, 4)
    colours = {name: f"C{i}" for i, name in enumerate(table["sampler"].unique())} | {"exact": "k", "ode": "C0"}
    for axes, (law, points) in zip(figure.subplots(1, 2, sharey=True), table.groupby("law", sort=False), strict=True):
        for name, curve in points.groupby("sampler", sort=False):
            if name == "noise floor":
                axes.axhline(
                    curve["error"].item(), color="grey", ls=":", lw=1, label="noise floor of\nthe Gaussian three"
                )
                continue
            style = "v" if name == "fast" else "s--" if name in ("ancestral", "sde", "ode") else "o-"
            error = curve["error"].mask(curve["error"] < 1e-12, 1.2 * least)
            axes.loglog(curve["calls"], error, style, ms=7 if name == "fast" else 3, color=colours[name], label=name)
        axes.set(title=law.capitalize(), xlabel="network calls per row", ylim=(least, 1))
    figure.axes[0].set_ylabel("total variation")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def measure(rows: int) -> pd.DataFrame:
    points = []
    for law, target in targets().items():
        check(target)
        points += [(law, *point) for point in discrete_points(target)]
        if target.table.ndim == 2:
            points += [(law, *point) for point in gaussian_points(target, rows)]
    return pd.DataFrame(points, columns=["law", "sampler", "calls", "error"])


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {"law": law, "sampler": name} | {f"calls to {error}": calls_needed(curve, error) for error in (0.02, 0.001)}
        for (law, name), curve in table.dropna().groupby(["law", "sampler"], sort=False)
    )


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="rows for each point of a Gaussian sampler")
    args = parser.parse_args()
    table = measure(args.rows)
    publish(summarise(table), plot(table), args.images / "samplers.png")


if __name__ == "__main__":
    main()
