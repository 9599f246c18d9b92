"""Fits of equal cost: every model gets the same training loop, batch size and CPU time."""

import argparse
import math
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pyarrow as pa
import torch

from benchmarks import tables
from qtd_ray import CodecConfig, ModelConfig, Synthesizer, TrainConfig, read_table
from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.table import TableCodec
from qtd_ray.models.base import Model
from qtd_ray.report import score
from qtd_ray.training import Corpus, loop, schedule


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, help="the folder of the benchmark tables' CSV files")
    parser.add_argument("--work", type=Path, default=Path("build/tables"), help="where their splits are kept")
    parser.add_argument("--seconds", type=float, default=15, help="CPU seconds for each fit")


def split_of(name: str, args: argparse.Namespace) -> tuple[pa.Table, pa.Table]:
    """A benchmark table's training and test rows."""
    folder = tables.prepare(name, args.data, args.work)
    seen = read_table(folder / "train.csv")
    return seen, read_table(folder / "test.csv", like=seen.schema)


def encode(table: pa.Table, config: CodecConfig) -> tuple[TableCodec, Corpus]:
    codec = TableCodec.from_stats(TableStats.of(table, config), config)
    return codec, Corpus(codec.layout, [codec.layout.pack(codec.encode(table))], [len(table)])


def weights(network: Model) -> int:
    return sum(weight.numel() for weight in network.parameters())


def fit(codec: TableCodec, corpus: Corpus, network: Model, seconds: float) -> tuple[Synthesizer, dict[str, float]]:
    """Train for ``seconds`` by the CPU's clock, so that other load on the machine favours no model.

    A stalled held-out loss does not end the run, for the baseline sits on a plateau before it finds a sharp pattern.
    The best weights are still the ones kept.
    """
    if type(network).calibrate is Model.calibrate:
        seconds /= 1 - loop._CALIBRATION_TIME  # the loop keeps this share back, and such a model would not use it
    torch.optim.AdamW(network.parameters())  # the first optimizer spends a second on imports
    started = time.process_time()
    cpu_clock = SimpleNamespace(perf_counter=time.process_time)
    with patch.object(loop, "time", cpu_clock), patch.object(schedule, "_LEAST_PATIENCE", math.inf):
        *_, last = loop.train(network, corpus, TrainConfig(seed=0, time_budget=seconds))
    cost = {"weights": weights(network), "steps": last.step, "fit s": round(time.process_time() - started)}
    return Synthesizer(codec, network, ModelConfig()), cost


def judge(
    model: Synthesizer, seen: pa.Table, unseen: pa.Table, rows: int, **sampling: object
) -> tuple[pa.Table, dict[str, float]]:
    """New rows, how fast they came, and how they compare with real ones."""
    started = time.process_time()
    synthetic = model.sample(rows, seed=0, **sampling)
    speed = rows / (time.process_time() - started)
    scores = score(seen, synthetic, holdout=unseen)
    return synthetic, {name: round(scores[name], 3) for name in ("shape", "trend", "auc")} | {"rows/s": round(speed)}
