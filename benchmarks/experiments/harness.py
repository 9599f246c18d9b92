"""What the experiments share: their command line, and a result that is printed as a table and saved as a figure."""

import argparse
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import torch
from matplotlib.figure import Figure


def command_line(description: str | None) -> argparse.ArgumentParser:
    """A parser with ``--images``. It also puts torch on one core, on which all figures are measured."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=Path, default=Path("docs/images"), help="the folder for the figure")
    return parser


def new_figure(width: float, height: float) -> Figure:
    mpl.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False})
    return Figure((width, height), dpi=100, layout="constrained")


def publish(table: pd.DataFrame, figure: Figure, path: Path) -> None:
    print(table.to_string(index=False, float_format=lambda value: f"{value:.4g}", na_rep=""))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, pil_kwargs={"optimize": True})
