"""From the paper's recipe to the default, one change at a time, at equal backbone and CPU time."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import pandas as pd
import torch
from matplotlib.figure import Figure

from benchmarks.experiments import fits
from benchmarks.experiments.harness import command_line, new_figure, publish
from benchmarks.experiments.variants import BitModel, PlainQTD
from qtd_ray import CodecConfig
from qtd_ray.bits import BitLayout
from qtd_ray.diffusion import Diffusion
from qtd_ray.discrete.method import QTD


@dataclass(frozen=True)
class Recipe:
    codec: CodecConfig
    model: Callable[[BitLayout, int, int], Diffusion]
    sampler: str


PAPER = Recipe(CodecConfig(grid="uniform", gray=False, bits=8, ties=False), BitModel, "paper")
CHANGES = {
    "the paper's recipe": {},
    "+ the exact sampler": {"sampler": "exact"},
    "+ cells that follow the data": {"codec": CodecConfig(gray=False)},
    "+ Gray codes": {"codec": CodecConfig()},
    "+ cell posteriors in and out": {"model": PlainQTD},
    "+ our objective: the default": {"model": QTD},
    "+ the fast sampler": {"sampler": "fast"},
}


def measure(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    seen, unseen = fits.split_of(args.table, args)
    recipe = PAPER
    for name, change in CHANGES.items():
        recipe = replace(recipe, **change)
        if "sampler" not in change:
            codec, corpus = fits.encode(seen, recipe.codec)
            torch.manual_seed(0)
            model, cost = fits.fit(codec, corpus, recipe.model(codec.layout, fits.WIDTH, fits.DEPTH), args.seconds)
        rows = 2048 if recipe.sampler == "paper" else 8192  # it is too slow for more
        _, scores = fits.judge(model, seen, unseen, rows, sampler=recipe.sampler)
        yield {"recipe": name, "bits": codec.layout.bits} | cost | scores


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(10, 2.8)
    panels = {
        "auc": ("Told from real rows (AUC)", 0.5, "%.3f"),
        "shape": ("Error per column (%)", 0, "%.2f"),
        "rows/s": ("Rows per CPU second", 0, "%d"),
    }
    for axes, (name, (title, start, style)) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        axes.bar_label(axes.barh(table["recipe"], table[name], log=name == "rows/s"), fmt=style, padding=3)
        axes.margins(x=0.2)
        axes.set(title=title, xlim=(start if name != "rows/s" else None, None))
    figure.axes[0].invert_yaxis()
    return figure


def main() -> None:
    parser = command_line(__doc__)
    fits.add_arguments(parser)
    parser.add_argument("--table", default="adult", help="which benchmark table")
    args = parser.parse_args()
    table = pd.DataFrame(measure(args))
    publish(table, plot(table), args.images / "ablation.png")


if __name__ == "__main__":
    main()
