"""Discrete against continuous score training, on the same cells, with as many weights and CPU seconds."""

import argparse
import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from benchmarks.experiments import fits
from benchmarks.experiments.harness import command_line, new_figure, publish
from qtd_ray import CodecConfig, ModelConfig
from qtd_ray.bits import BitLayout
from qtd_ray.models.base import Model
from qtd_ray.models.config import build


def shapes(rows: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, rows)
    turn = 4 * np.pi * np.sqrt(rng.random(rows))
    return {
        "checkerboard": np.stack([x, rng.random(rows) + 2 * rng.integers(3, size=rows) + np.floor(x) % 2]),
        "spiral": turn * np.stack([np.cos(turn), np.sin(turn)]) + 0.4 * rng.standard_normal((2, rows)),
    }


def datasets(args: argparse.Namespace) -> Iterator[tuple[str, pa.Table, pa.Table]]:
    """Each table's name, training rows and test rows."""
    for name, (x, y) in shapes(50_000).items():
        table = pa.table({"x": x, "y": y})
        yield name, table[:40_000], table[40_000:]
    for name in "gauss32", "magic":
        yield name, *fits.split_of(name, args)
    pixels = np.random.default_rng(0).permutation(load_digits().data.astype(int))
    table = pa.table({f"pixel{i}": column for i, column in enumerate(pixels.T)})
    yield "digits", table[:1437], table[1437:]


def draw(axes: Axes, name: str, table: pa.Table, real: pa.Table) -> None:
    axes.set(xticks=[], yticks=[], box_aspect=1)
    axes.spines[:].set_visible(False)
    if name == "digits":
        pixels = np.pad(table[:25].to_pandas().to_numpy().reshape(5, 5, 8, 8), [(0, 0), (0, 0), (1, 0), (1, 0)])
        axes.imshow(pixels.swapaxes(1, 2).reshape(45, 45), cmap="gray_r", vmin=0, vmax=16)
        return
    # The most correlated pair shows best whether dependence was learnt.
    correlation = np.triu(real.to_pandas().select_dtypes("number").corr("spearman").abs(), 1)
    pair = [int(each) for each in np.unravel_index(correlation.argmax(), correlation.shape)]
    axes.plot(*(table[j].to_numpy()[:8000] for j in pair), "k.", ms=1, mew=0)
    xlim, ylim = (np.quantile(real[j], [0.0005, 0.9995]) for j in pair)
    axes.set(xlim=xlim, ylim=ylim)


def plot(pictures: dict[str, dict[str, pa.Table]]) -> Figure:
    figure = new_figure(10, 6.1)
    for column, (name, tables) in zip(figure.subplots(3, len(pictures)).T, pictures.items(), strict=True):
        column[0].set_title(name)
        for axes, (source, table) in zip(column, tables.items(), strict=True):
            draw(axes, name, table, tables["real"])
            if axes.get_subplotspec().is_first_col():
                axes.set_ylabel(source, fontsize=11)
    return figure


def rivals(layout: BitLayout, rows: int) -> dict[str, Model]:
    """The default model, and a baseline whose one network is made as large as that model's two together."""
    config = ModelConfig().sized(layout, rows, None, "cpu")
    ours = build(layout, config)
    baselines = (build(layout, ModelConfig("gaussian", width, config.depth)) for width in range(16, 512, 16))
    return {"qtd": ours, "gaussian": min(baselines, key=lambda each: abs(fits.weights(each) - fits.weights(ours)))}


def measure(args: argparse.Namespace) -> tuple[pd.DataFrame, dict[str, dict[str, pa.Table]]]:
    results, pictures = [], {}
    for name, seen, unseen in datasets(args):
        codec, corpus = fits.encode(seen, CodecConfig())
        pictures[name] = {"real": seen}
        for method, network in rivals(codec.layout, corpus.rows).items():
            model, cost = fits.fit(codec, corpus, network, args.seconds)
            for sampler in "fast", "exact":
                pictures[name][method], scores = fits.judge(model, seen, unseen, min(len(seen), 8192), sampler=sampler)
                results.append({"table": name, "method": method, "sampler": sampler} | cost | scores)
                print(results[-1], file=sys.stderr)
    return pd.DataFrame(results), pictures


def main() -> None:
    parser = command_line(__doc__)
    fits.add_arguments(parser)
    args = parser.parse_args()
    table, pictures = measure(args)
    publish(table, plot(pictures), args.images / "gaussian.png")


if __name__ == "__main__":
    main()
