"""The Ray jobs at scale: time and peak memory as the rows grow, and their speed beside one process's.

    python benchmarks/scale.py quantize [--rows 5000000 50000000]    # and a short training run on each set of shards
    python benchmarks/scale.py train [--steps 2000]
    python benchmarks/scale.py generate [--rows 1000000 10000000] [--sampler fast] [--model FILE]

Each job gets a fresh embedded cluster. The table is made up, sorted by time, and deleted afterwards.
"""

from __future__ import annotations

import argparse
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import torch

import qtd_ray
from qtd_ray import Request, SampleConfig, Synthesizer, TrainConfig
from qtd_ray.cluster.generate import generate
from qtd_ray.cluster.quantize import quantize
from qtd_ray.cluster.runtime import connect
from qtd_ray.cluster.train import Group, train
from qtd_ray.cluster.watch import Advance, Watcher

FILE_ROWS = 1_000_000
YEAR = 365 * 86_400


def sales(rows: int, first: int = 0, total: int | None = None) -> pa.Table:
    """Rows ``first`` onwards of a year of ``total`` sales in time order. Prices drift upwards."""
    rng = np.random.default_rng(first)
    age = (first + np.arange(rows)) / (total or rows)
    shop = rng.zipf(1.5, rows) % 40
    return pa.table(
        {
            "time": pa.array(1_735_689_600 + (age * YEAR).astype(np.int64), pa.timestamp("s")),
            "shop": pa.array([f"shop {i}" for i in range(40)]).take(shop),
            "items": 1 + rng.poisson(1 + shop % 4),
            "price": np.round(np.exp(rng.normal(2 + age + shop / 40, 0.4)), 2),
            "member": rng.random(rows) < 0.2 + 0.015 * shop,
        }
    )


class Meter(Watcher):
    """Notes the wall clock and the cluster's CPU seconds at every advance, and each kind of process's peak memory."""

    def __init__(self) -> None:
        self.marks: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
        self.peak_mb: dict[str, float] = defaultdict(float)
        self._cpu: dict[int, float] = {}

    @contextmanager
    def stage(self, name: str, total: float | None = None) -> Iterator[Advance]:
        def mark(done: float, note: str = "") -> None:
            self._look()
            self.marks[name].append((done, time.perf_counter(), sum(list(self._cpu.values()))))

        mark(0)
        yield mark

    @contextmanager
    def running(self) -> Iterator[Meter]:
        over = threading.Event()

        def poll() -> None:
            while not over.wait(0.5):
                self._look()

        with connect():
            threading.Thread(target=poll, daemon=True).start()
            try:
                yield self
            finally:
                over.set()

    def spent(self, stage: str, since: int = 0) -> tuple[float, float, float]:
        """The amount done, the seconds and the CPU seconds from one mark of a stage to its last."""
        return tuple(np.subtract(self.marks[stage][-1], self.marks[stage][since]))

    def peak(self, title: str) -> float:
        return max((mb for name, mb in self.peak_mb.items() if title in name), default=float("nan"))

    def _look(self) -> None:
        driver = psutil.Process()
        for process in driver, *driver.children(recursive=True):
            with suppress(psutil.Error, IndexError), process.oneshot():
                title = "driver" if process == driver else process.cmdline()[0]
                self._cpu[process.pid] = sum(process.cpu_times()[:2])
                self.peak_mb[title] = max(self.peak_mb[title], process.memory_info().rss / 1e6)


def quantizing(folder: Path, options: argparse.Namespace) -> None:
    print("| rows | shards | MB | seconds | CPU s | worker peak MB | training worker peak MB |")
    for rows in options.rows or (5_000_000, 50_000_000):
        (data := folder / f"data-{rows}").mkdir()
        for first in range(0, rows, FILE_ROWS):
            pq.write_table(sales(min(FILE_ROWS, rows - first), first, rows), data / f"{first:012d}.parquet")
        with Meter().running() as passes:
            shards = quantize(data, folder / f"codes-{rows}", watcher=passes)
        _, seconds, cpu = np.add(passes.spent("Measuring"), passes.spent("Encoding"))
        size, peak = rows * shards.codec.layout.bytes / 1e6, passes.peak("MapBatches")
        print(f"| {rows:,} | {len(shards)} | {size:.0f} | {seconds:.0f} | {cpu:.0f} | {peak:.0f} ", end="", flush=True)
        with Meter().running() as learning:
            train(shards.folder, folder / "model.qtd", training=TrainConfig(0, None, 100), group=Group(1))
        print(f"| {learning.peak('RayTrainWorker'):.0f} |", flush=True)


def training(folder: Path, options: argparse.Namespace) -> None:
    table, config = sales(200_000), TrainConfig(seed=0, max_steps=options.steps)
    reports: list[qtd_ray.Progress] = []
    Synthesizer.fit(table, training=config, on_progress=reports.append)
    print("| where | steps per second | held-out loss | seconds in all |")
    print(f"| one process, one thread | {reports[-1].step / reports[-1].seconds:.0f} | {reports[-1].best:.3f} | |")
    import mlflow

    for workers in 1, 2:
        start = time.perf_counter()
        with connect():
            record = train(table, folder / "model.qtd", training=config, group=Group(workers)).record
        seconds = time.perf_counter() - start
        last = max(mlflow.MlflowClient().get_metric_history(record.run_id, "seconds"), key=lambda point: point.step)
        best = mlflow.get_run(record.run_id).data.metrics["best"]
        print(f"| {workers} Ray worker(s) | {last.step / last.value:.0f} | {best:.3f} | {seconds:.0f} |", flush=True)


def generating(folder: Path, options: argparse.Namespace) -> None:
    model = qtd_ray.load(options.model) if options.model else qtd_ray.fit(sales(200_000), seed=0, max_steps=200)
    config, sizes = SampleConfig(options.sampler), options.rows or (1_000_000, 10_000_000)
    model.sample(model.block_rows, sampler=options.sampler)
    start, start_cpu = time.perf_counter(), time.process_time()
    rows = sum(map(len, model.stream(Request(min(sizes) // 4, seed=0, config=config))))
    alone, alone_cpu = rows / (time.perf_counter() - start), rows / (time.process_time() - start_cpu)
    print(f"One process, one thread, writing nothing: {alone:,.0f} rows/s, {alone_cpu:,.0f} per CPU second")
    print("| rows | actors | rows/s each | of one process | by CPU s of all Ray | over the peer | actor, driver MB |")
    for rows, actors in (min(sizes), 1), *((rows, 2) for rows in sizes):
        with Meter().running() as meter:
            request = Request(rows, seed=0, config=config)
            generate(model, request, folder / f"rows-{rows}-{actors}", max_workers=actors, watcher=meter)
        done, seconds, cpu = meter.spent("Generating", since=actors)  # Once every actor has finished a part.
        print(
            f"| {rows:,} | {actors} | {done / seconds / actors:,.0f} | {done / seconds / actors / alone:.0%} "
            f"| {done / cpu / alone_cpu:.0%} | {done / cpu / options.peer:.2f}× "
            f"| {meter.peak('MapWorker'):.0f}, {meter.peak('driver'):.0f} |",
            flush=True,
        )


def main() -> None:
    jobs = {"quantize": quantizing, "train": training, "generate": generating}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--rows", type=int, nargs="+")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--sampler", default="fast")
    parser.add_argument("--model", help="the model to generate from, in place of one of the made-up table")
    parser.add_argument("--peer", type=float, default=np.nan, help="a peer's rows per CPU second, to compare with")
    options = parser.parse_args()
    os.environ["RAY_ADDRESS"] = "local"  # Never load a cluster that others use.
    torch.set_num_threads(1)
    with TemporaryDirectory() as folder:
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        jobs[options.job](Path(folder), options)


if __name__ == "__main__":
    main()
