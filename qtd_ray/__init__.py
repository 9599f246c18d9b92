"""Learn a table's distribution and generate new rows, by Quantized Transition Diffusion.

Importing this package loads nothing heavy: each function imports what it needs when it is called.
"""

from __future__ import annotations

import importlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Mapping, Sequence

    from qtd_ray.codec.config import CodecConfig
    from qtd_ray.io import ReadOptions, read_table, write_table
    from qtd_ray.models.base import SampleConfig
    from qtd_ray.models.config import ModelConfig
    from qtd_ray.report import compare
    from qtd_ray.requests import Request
    from qtd_ray.synthesizer import Synthesizer
    from qtd_ray.training import Progress, TrainConfig

__version__ = "0.4.0"
__all__ = [
    "CodecConfig",
    "ModelConfig",
    "Progress",
    "ReadOptions",
    "Request",
    "SampleConfig",
    "Synthesizer",
    "TrainConfig",
    "compare",
    "fit",
    "load",
    "read_table",
    "write_table",
]

MLFLOW_SCHEMES = ("models:/", "runs:/")

_HOMES = {
    "models.base": ("SampleConfig",),
    "models.config": ("ModelConfig",),
    "report": ("compare",),
    "requests": ("Request",),
    "synthesizer": ("Synthesizer",),
    "codec.config": ("CodecConfig",),
    "io": ("ReadOptions", "read_table", "write_table"),
    "training": ("Progress", "TrainConfig"),
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def fit(
    data: Any,
    *,
    seed: int | None = None,
    time_budget: float | None = None,
    max_steps: int | None = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    min_count: int = 5,
    subject: str | bool = True,
    rules: Sequence[str] = (),
    discover: bool = True,
    ignore: Sequence[str] = (),
    method: str = "qtd",
    read: ReadOptions | None = None,
    device: str | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> Synthesizer:
    """Learn a table in this process. `Synthesizer.fit` takes every other setting.

    Args:
        data: A file, folder, glob or URI; an Arrow table; a pandas or Polars frame; or an array.
        seed: Without a time budget, the same seed gives the same model on the same hardware.
        time_budget: Seconds to train for at most. By default training stops by itself.
        max_steps: Steps to train for at most.
        drop: Columns to leave out. They are neither typed nor learnt.
        keep: If there are any, the only columns to learn.
        columns: The kind of each column that should not be guessed, such as ``{"zip": "category"}``.
        min_count: What fewer rows, or subjects, than this have is withheld from the model.
        subject: The column that says whose a row is. By default it is looked for; with False, rows are counted.
        rules: What must hold in every row, such as ``"start <= end"``.
        discover: Whether to look for other rules that the table obeys. ``model.codec.describe_rules()`` lists them.
        ignore: The rules not to adopt if they are found, as that lists them; or columns to find none about.
        method: "qtd", or "gaussian" for the continuous baseline.
        read: How to read the table's text, where it is ambiguous.
        device: "cpu" or "cuda". By default a GPU if there is one.
        on_progress: Called every few seconds while training. Without it, a notebook shows a progress bar.
    """
    from qtd_ray.codec.config import CodecConfig
    from qtd_ray.io import ReadOptions
    from qtd_ray.models.config import ModelConfig
    from qtd_ray.synthesizer import Synthesizer
    from qtd_ray.training import TrainConfig

    read, chosen = read or ReadOptions(), ReadOptions(drop=drop, keep=keep)
    return Synthesizer.fit(
        data,
        read=replace(read, drop=(*read.drop, *chosen.drop), keep=(*read.keep, *chosen.keep)),
        codec=CodecConfig(columns or {}, rules, min_count, discover=discover, ignore=ignore, subject=subject),
        model=ModelConfig(method),
        training=TrainConfig(seed, time_budget, max_steps),
        device=device,
        on_progress=on_progress,
    )


def load(location: str | os.PathLike[str], device: str | None = None) -> Synthesizer:
    """Open a model from a path, an object-store URI, or an MLflow ``models:/`` or ``runs:/`` URI."""
    from qtd_ray.synthesizer import Synthesizer

    return Synthesizer.load(locate(location), device)


def locate(location: str | os.PathLike[str]) -> str:
    """Where a model's file is. One in MLflow is downloaded first."""
    if not str(location).startswith(MLFLOW_SCHEMES):
        return str(location)
    from qtd_ray.tracking import fetch_model

    return fetch_model(str(location))
