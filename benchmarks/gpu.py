"""Run the core's tests on a GPU and time it there: `python benchmarks/gpu.py`. It needs no Ray, MLflow or data.

The table is made up, with the cells of Adult. "On the device" leaves out decoding, which runs on one CPU core.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # so that a bare checkout will do

import qtd_ray  # noqa: E402
from qtd_ray.bits import Evidence  # noqa: E402

TESTS = "models", "test_conditions.py", "test_synthesizer.py", "test_training.py"
TEST_SECONDS = 300
LEVELS = 64, 9, 64, 16, 16, 7, 15, 6, 5, 2, 64, 64, 64, 42, 2


def table(rows: int) -> pa.Table:
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((rows, 4)) @ rng.standard_normal((4, len(LEVELS))) + rng.standard_normal((rows, 15))
    return pa.table({f"c{j}": scores[:, j].argsort().argsort() * size // rows for j, size in enumerate(LEVELS)})


def per_second(rows: int, call: Callable[[], object]) -> float:
    """Rows per second over at least two seconds, once warm. ``call`` must wait for the device."""
    call()
    start, calls = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < 2:
        call()
        calls += 1
    return calls * rows / seconds


def timings(device: str, seconds: float) -> dict[str, float]:
    reports: list[qtd_ray.Progress] = []
    model = qtd_ray.Synthesizer.fit(
        table(1_000_000),
        model=qtd_ray.ModelConfig(width=128, depth=2),
        training=qtd_ray.TrainConfig(seed=0, time_budget=seconds),
        device=device,
        on_progress=reports.append,
    )
    first, last, rows = reports[0], reports[-1], model.block_rows
    rates = {"training": (last.rows - first.rows) / (last.seconds - first.seconds)}
    nothing, generator = Evidence.none(model.codec.layout, rows), torch.Generator(device)
    for name in "exact", "fast":
        config = qtd_ray.SampleConfig(name)
        on_device = per_second(
            rows, lambda c=config: model.prepared(rows).sample(nothing, c, generator).cells[0].tolist()
        )
        rates[f"`{name}`, on the device"] = on_device
        rates[f"`{name}`, as a table"] = per_second(rows, lambda name=name: model.sample(rows, sampler=name))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--no-tests", action="store_true")
    options = parser.parse_args()
    rates = timings(options.device, seconds=30)
    print(torch.cuda.get_device_name() if options.device == "cuda" else options.device)
    print("| what | rows/s |\n|---|---:|", *(f"| {name} | {each:,.0f} |" for name, each in rates.items()), sep="\n")
    if not options.no_tests:
        command = [sys.executable, "-m", "pytest", "-q", "--device", options.device, *(f"tests/{t}" for t in TESTS)]
        sys.exit(subprocess.run(command, cwd=ROOT, timeout=TEST_SECONDS, check=False).returncode)


if __name__ == "__main__":
    main()
