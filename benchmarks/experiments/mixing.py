"""The paper's Figure 1: the path, the complete graph and the hypercube on n = 2^D states.

Every edge has rate 1, as in Eq. 13. The mixing time is when the law from the worst start comes within ¼ of uniform.
A dense graph mixes sooner merely by jumping more often, so the jumps made by then are the fair measure of cost.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.fft import dct, idct
from scipy.optimize import brentq
from scipy.stats import binom

from benchmarks.experiments.harness import command_line, new_figure, publish


def path_distance(bits: int, t: float) -> float:
    """From one end. The cosine transform diagonalises the path's generator."""
    n = 2**bits
    decay = np.exp(-4 * t * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2)
    return np.abs(idct(decay * dct(np.eye(1, n)[0])) - 1 / n).sum() / 2


def complete_distance(bits: int, t: float) -> float:
    return (1 - 2.0**-bits) * np.exp(-(2**bits) * t)


def hypercube_distance(bits: int, t: float) -> float:
    """States at one Hamming distance from the start are equally likely, so only that distance matters."""
    distance = np.arange(bits + 1)
    return np.abs(binom.pmf(distance, bits, -np.expm1(-2 * t) / 2) - binom.pmf(distance, bits, 0.5)).sum() / 2


def mixing_time(distance: Callable[[int, float], float], bits: int) -> float:
    return float(np.exp(brentq(lambda log_t: distance(bits, np.exp(log_t)) - 0.25, -20, 30)))


def measure(bits: int) -> pd.DataFrame:
    n = 2**bits
    graphs = {
        "path": (path_distance, 2, n - 1),
        "complete": (complete_distance, n - 1, 1),
        "hypercube": (hypercube_distance, bits, bits),
    }
    table = pd.DataFrame(
        [(name, n, degree, across, mixing_time(distance, bits)) for name, (distance, degree, across) in graphs.items()],
        columns=["graph", "states", "out-degree", "diameter", "mixing time"],
    )
    table["jumps to mix"] = table["mixing time"] * table["out-degree"]
    table["rates evaluated"] = table["jumps to mix"] * table["out-degree"]
    return table


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(10, 2.8)
    measures = "out-degree", "mixing time", "jumps to mix", "rates evaluated"
    for axes, name in zip(figure.subplots(1, 4), measures, strict=True):
        for graph, rows in table.groupby("graph", sort=False):
            axes.loglog(rows["states"], rows[name], "o-", ms=3, label=graph)
        axes.set(xlabel="states", title=name.capitalize())
    figure.axes[0].legend()
    return figure


def main() -> None:
    args = command_line(__doc__).parse_args()
    table = pd.concat(measure(bits) for bits in range(2, 17, 2))
    publish(table[table["states"].isin([2**8, 2**16])], plot(table), args.images / "mixing.png")


if __name__ == "__main__":
    main()
