"""Run the core's tests on a GPU, and then time each variant there: `python benchmarks/gpu.py`.

It needs no Ray, MLflow or data: the table is made up, in the size and shape of Adult, unless `--table` names a file.
Each variant has a process of its own, so one that fails does not stop the rest.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # so that a bare checkout will do

import qtd_ray  # noqa: E402
from qtd_ray.bits import Evidence  # noqa: E402
from qtd_ray.models import graphs, layers  # noqa: E402
from qtd_ray.models.qtd import bit_denoiser  # noqa: E402
from qtd_ray.report import score  # noqa: E402

TESTS = "models/*/test_*.py", "models/test_*.py", "stored/test_*.py", "test_[cst]*.py"
VARIANTS = {"eager": "the default", "graphs": "CUDA graphs", "compiled": "graphs and `torch.compile`"}
TEST_SECONDS, VARIANT_SECONDS = 120, 75
ROWS, MOST_AUC = 39_000, 0.55
LEVELS = 74, 9, 20_000, 16, 7, 15, 6, 5, 2, 120, 100, 96, 42, 2


def made_up(rows: int) -> pa.Table:
    """Five related columns of whole numbers and nine of categories, all of them skewed."""
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((rows, 4)) @ rng.standard_normal((4, len(LEVELS)))
    shares = ((scores + rng.standard_normal(scores.shape)).argsort(0).argsort(0) / rows) ** 2
    columns = (shares * LEVELS).astype(int).T
    return pa.table(
        {f"c{j}": each if LEVELS[j] > 64 else np.char.add("level ", each.astype(str)) for j, each in enumerate(columns)}
    )


def seconds(call: Callable[[], object], at_least: float = 1.0) -> float:
    """The median time of a warm ``call``, which must wait for the device."""
    for _ in range(3):
        call()
    times: list[float] = []
    while sum(times) < at_least or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def compile_networks() -> None:
    """Fuse what lies between the products of both networks."""
    layers.GatedBlocks.from_lifted = torch.compile(layers.GatedBlocks.from_lifted, dynamic=True)
    bit_denoiser._Prepared.__call__ = torch.compile(bit_denoiser._Prepared.__call__, dynamic=True)


def measure(variant: str, table: pa.Table, device: str) -> dict[str, str]:
    reports: list[qtd_ray.Progress] = []
    torch.zeros(1, device=device)  # The driver's start is no part of a fit.
    start = time.perf_counter()
    model = qtd_ray.fit(table, seed=0, device=device, on_progress=reports.append)
    figures = {"a default fit, s": f"{time.perf_counter() - start:.1f}"}
    spans = np.diff([(each.seconds, each.step) for each in reports], axis=0)
    figures["a training step, ms"] = f"{1000 * np.median(spans[:, 0] / spans[:, 1]):.1f}"
    if variant == "compiled":
        compile_networks()
    start = time.perf_counter()
    model.sample(1)
    figures["the first row, ms"] = f"{1000 * (time.perf_counter() - start):.0f}"
    figures["one row, ms"] = f"{1000 * seconds(lambda: model.sample(1), 0.3):.1f}"
    figures["one row with a seed, ms"] = f"{1000 * seconds(lambda: model.sample(1, seed=0), 0.3):.1f}"
    for sampler in "exact", "fast":
        figures |= rates(model, sampler)
        auc = score(table, model.sample(len(table), seed=0, sampler=sampler))["auc"]
        figures[f"`{sampler}`, `auc`"] = f"{auc:.3f}" + " (too high)" * (auc > MOST_AUC)
    return figures


def rates(model: qtd_ray.Synthesizer, sampler: str) -> dict[str, str]:
    """Millions of rows per second: of cells left on the device, and of rows decoded into one table."""
    device, block = model.model.device, model.block_rows
    nothing, config = Evidence.none(model.codec.layout, 1).resized(block), qtd_ray.SampleConfig(sampler)
    context, generator, rows = graphs.Graphs(device), torch.Generator(device), 64 * block

    def on_device() -> None:
        with context:
            model.prepared(block).sample(nothing, config, generator).cells[0].tolist()

    return {
        f"`{sampler}` on the device, million rows/s": f"{block / seconds(on_device, 0.3) / 1e6:.3g}",
        f"`{sampler}` as a table": f"{rows / seconds(lambda: model.sample(rows, sampler=sampler)) / 1e6:.3g}",
    }


def run(*words: object, limit: float, **variables: str) -> str | None:
    """What a Python process prints; or None if it fails or overruns, which is then shown."""
    command, environment = [sys.executable, *map(str, words)], os.environ | variables
    try:
        return subprocess.check_output(command, cwd=ROOT, env=environment, timeout=limit, text=True)
    except subprocess.SubprocessError as error:
        print(error, str(getattr(error, "output", ""))[-3000:], sep="\n", flush=True)
        return None


def passes_tests(device: str) -> bool:
    """A process for each file, side by side."""

    def test(file: Path) -> bool:
        printed = run(
            "-m", "pytest", "-q", "--tb=short", "--device", device, file, limit=TEST_SECONDS, OMP_NUM_THREADS="1"
        )
        print(file.relative_to(ROOT), printed.splitlines()[-1] if printed else "FAILED", flush=True)
        return printed is not None

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all([*pool.map(test, sorted(file for each in TESTS for file in (ROOT / "tests").glob(each)))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--table", type=Path)
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--measure", choices=VARIANTS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        table = qtd_ray.read_table(options.table) if options.table else made_up(ROWS)
        return print(json.dumps(measure(options.measure, table, options.device)))
    sound, found = options.no_tests or passes_tests(options.device), {}
    for name in options.variants:
        words = (
            __file__,
            "--measure",
            name,
            "--device",
            options.device,
            *(["--table", options.table.resolve()] if options.table else []),
        )
        printed = run(*words, limit=VARIANT_SECONDS, **{graphs.SWITCH: str(int(name != "eager"))})
        found[VARIANTS[name]] = json.loads(printed.splitlines()[-1]) if printed else {}
        sound &= printed is not None and "too high" not in printed
    print(torch.cuda.get_device_name() if options.device == "cuda" else options.device, f"and {os.cpu_count()} cores")
    print("| |", " | ".join(found), "|\n|---|" + "--:|" * len(found))
    for figure in dict.fromkeys(figure for each in found.values() for figure in each):
        print(f"| {figure} |", " | ".join(each.get(figure, "failed") for each in found.values()), "|")
    sys.exit(not sound)


if __name__ == "__main__":
    main()
