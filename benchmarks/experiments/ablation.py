"""From the paper's recipe to the default, one change at a time, at equal width and CPU time."""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
import torch
from matplotlib.figure import Figure

from benchmarks.experiments import fits
from benchmarks.experiments.harness import command_line, new_figure, publish
from benchmarks.experiments.variants import BitModel, CellModel, CrossEntropyModel, Uncalibrated, WithoutPrior
from qtd_ray import CodecConfig, ModelConfig
from qtd_ray.bits import BitLayout, Evidence
from qtd_ray.models.base import Model, SampleConfig
from qtd_ray.models.qtd.loss import LAST_U
from qtd_ray.models.qtd.model import QTD


@dataclass(frozen=True)
class Recipe:
    """The paper's, unless changed. ``model`` is given the layout and the default's sizes."""

    codec: CodecConfig = CodecConfig(grid="uniform", gray=False, bits=8, ties=False, discover=False)  # noqa: RUF009
    model: Callable[[BitLayout, ModelConfig], Model] = BitModel
    sampler: str = "paper"
    calibration_rows: int = 0


CHANGES = {
    "the paper's recipe": {},
    "+ the tight bound": {"sampler": "exact"},
    "+ cells that follow the data": {"codec": CodecConfig(gray=False, discover=False)},
    "+ Gray codes": {"codec": CodecConfig(discover=False)},
    "+ cell posteriors in and out": {"model": CellModel},
    "+ cross-entropy in the loss": {"model": CrossEntropyModel},
    "+ a closing step, and conditions": {"model": partial(WithoutPrior, denoiser="cells", coarse_bits=16, stop=LAST_U)},
    "+ leading bits only": {"model": partial(WithoutPrior, denoiser="cells", stop=LAST_U)},
    "+ closing early": {"model": partial(WithoutPrior, denoiser="cells")},
    "+ the small denoiser": {"model": WithoutPrior},
    "+ the pairwise prior, and rules": {"model": Uncalibrated, "codec": CodecConfig()},
    "+ calibration: the default": {"calibration_rows": 32_768},
    "the closing step alone: fast": {"sampler": "fast"},
}


def measure(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    seen, unseen = fits.split_of(args.table, args)
    recipe = Recipe()
    for name, change in CHANGES.items():
        recipe = replace(recipe, **change)
        if change.keys().isdisjoint({"sampler", "calibration_rows"}):
            codec, corpus = fits.encode(seen, recipe.codec)
            torch.manual_seed(0)
            network = recipe.model(codec.layout, ModelConfig().sized(codec.layout, corpus.rows, None, "cpu"))
            model, cost = fits.fit(codec, corpus, network, args.seconds)
        if "calibration_rows" in change:  # about as many as a full-length fit draws
            cells = torch.from_numpy(codec.encode(seen))
            QTD.calibrate(network, cells, recipe.calibration_rows, torch.Generator().manual_seed(0))
            model = replace(model)  # so that it is prepared again, with the tilts
        rows = 2048 if recipe.sampler == "paper" else 8192  # it is too slow for more
        _, scores = fits.judge(model, seen, unseen, rows, sampler=recipe.sampler)
        draw = model.prepared(64).sample(
            Evidence.none(codec.layout, 64), SampleConfig(recipe.sampler), torch.Generator()
        )
        result = {"recipe": name, "calls": round(draw.calls)} | cost | scores
        print(result, file=sys.stderr)
        yield result


def plot(table: pd.DataFrame) -> Figure:
    figure = new_figure(10, 3.4)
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
