"""Fits of equal cost: every model gets the same backbone, batch size, training loop and CPU time."""

import argparse
import copy
import time
from pathlib import Path

import pyarrow as pa

from benchmarks import tables
from qtd_ray import CodecConfig, ModelConfig, Synthesizer, TrainConfig, read_table
from qtd_ray.diffusion import Diffusion
from qtd_ray.report import score
from qtd_ray.table.codec import TableCodec
from qtd_ray.table.stats import TableStats
from qtd_ray.training import Corpus, train

WIDTH, DEPTH, BATCH_SIZE = 128, 2, 512
_TRIAL_STEPS = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, help="the folder of the benchmark tables' CSV files")
    parser.add_argument("--work", type=Path, default=Path("build/tables"), help="where their splits are kept")
    parser.add_argument("--seconds", type=float, default=20, help="CPU seconds for each fit")


def split_of(name: str, args: argparse.Namespace) -> tuple[pa.Table, pa.Table]:
    """A benchmark table's training and test rows."""
    folder = tables.prepare(name, args.data, args.work)
    seen = read_table(folder / "train.csv")
    return seen, read_table(folder / "test.csv", like=seen.schema)


def encode(table: pa.Table, config: CodecConfig) -> tuple[TableCodec, Corpus]:
    codec = TableCodec.from_stats(TableStats.of(table, config), config)
    return codec, Corpus(codec.layout, [codec.layout.pack(codec.encode(table))], [len(table)])


def fit(
    codec: TableCodec, corpus: Corpus, diffusion: Diffusion, seconds: float
) -> tuple[Synthesizer, dict[str, float]]:
    """Train for the steps that a trial says will take ``seconds``: a wall-clock budget would count other load."""

    def timed(model: Diffusion, steps: int) -> list[tuple[int, float]]:
        started, config = time.process_time(), TrainConfig(seed=0, max_steps=steps, batch_size=BATCH_SIZE)
        return [(progress.step, time.process_time() - started) for progress in train(model, corpus, config)]

    (first, warm), *_, (last, done) = timed(copy.deepcopy(diffusion), _TRIAL_STEPS)
    steps, spent = timed(diffusion, round(seconds * (last - first) / (done - warm)))[-1]
    cost = {"weights": sum(weight.numel() for weight in diffusion.parameters()), "steps": steps, "fit s": round(spent)}
    return Synthesizer(codec, diffusion, ModelConfig(width=WIDTH, depth=DEPTH)), cost


def judge(
    model: Synthesizer, seen: pa.Table, unseen: pa.Table, rows: int, **sampling: object
) -> tuple[pa.Table, dict[str, float]]:
    """New rows, how fast they came, and how they compare with real ones."""
    started = time.process_time()
    synthetic = model.sample(rows, seed=0, **sampling)
    speed = rows / (time.process_time() - started)
    scores = score(seen, synthetic, holdout=unseen)
    return synthetic, {name: round(scores[name], 3) for name in ("shape", "trend", "auc")} | {"rows/s": round(speed)}
