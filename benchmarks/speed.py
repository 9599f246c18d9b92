"""Time sampling through every interface, beside the peers in the same run.

    python benchmarks/speed.py DATA WORK

It uses the models and scores that `fidelity.py` keeps in WORK, and makes those that are missing. Rates include
decoding. Nothing else should be running.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import fidelity
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import psutil
import torch
from fitted import arguments, header, row
from peers import timed
from rivals import HERE, PEERS, Rival, add_peers_option
from tables import NAMES, prepare

import qtd_ray
from qtd_ray.bits import Evidence
from qtd_ray.models.layers import compute_dtype

CORES = os.cpu_count() or 1
ROWS, SAMPLERS, SIZES = 50_000, ("fast", "exact"), [10, 10_000]
HAS_BFLOAT16 = compute_dtype(torch.device("cpu"), 2) == torch.bfloat16
SECTIONS = ("python", "operations", "samplers", "wide", "cli", "http", "job")

Seconds = dict[str, float]


def clock(call: Callable[[], object], threads: int = 1) -> Seconds:
    """The ``cpu`` and ``wall`` seconds of a call, measured as the peer's are."""
    torch.set_num_threads(threads)
    return timed(call)


def rate(model: qtd_ray.Synthesizer, rows: int, threads: int = 1, **how: object) -> float:
    """Rows per CPU second on one thread, or per second on more."""
    model.sample(10, **how)
    return rows / clock(lambda: model.sample(rows, **how), threads=threads)["cpu" if threads == 1 else "wall"]


def load(folder: Path) -> qtd_ray.Synthesizer:
    fidelity.fit(folder, folder / "qtd")
    return qtd_ray.load(folder / "qtd" / "model.qtd", "cpu")


def without_bfloat16() -> Any:
    return patch("qtd_ray.models.layers._has_bfloat16", lambda _: False)


def in_python(folders: list[Path], peer: Rival) -> None:
    """The peer's thousands of rows per second, and the ratio of ours to it: by `fast`, and by `exact`."""
    cores = f"{CORES} cores"
    header("table", "peer, 1 thread", "ours", "without bfloat16", f"peer, {cores}", "ours", "one row, ms")
    for folder in folders:
        model = load(folder)

        def ratios(theirs: float, threads: int, model: qtd_ray.Synthesizer = model) -> str:
            return " / ".join(f"{rate(model, ROWS, threads, sampler=each) / theirs:.2f}×" for each in SAMPLERS)

        alone = peer.seconds(folder, [1, ROWS], 1)
        cells = [f"{(theirs := ROWS / alone[ROWS]['cpu']) / 1000:.1f}", ratios(theirs, 1)]
        with without_bfloat16():
            cells.append(ratios(theirs, 1) if HAS_BFLOAT16 else "the same")
        theirs = ROWS / peer.seconds(folder, [ROWS], CORES)[ROWS]["wall"]
        cells += [f"{theirs / 1000:.1f}", ratios(theirs, CORES)]
        model.sample(1, seed=0)
        one = clock(partial(model.sample, 1, seed=0))["cpu"]
        row(folder.name, *cells, f"{1000 * one:.1f} against {1000 * alone[1]['cpu']:.0f}")


def operations(folders: list[Path], peer: Rival) -> None:
    """Rows given the commonest value of the last column, one gap filled in each row, and likelihoods."""
    header("table", "operation", *(f"{rows:,} rows: {what}" for rows in SIZES for what in ("peer, ms", "our speed")))
    for folder in folders:
        model, frame = load(folder), pd.read_csv(folder / "test.csv").sample(max(SIZES), replace=True, random_state=0)
        given = {frame.columns[-1]: frame.iloc[:, -1].mode()[0]}
        blanked = frame.mask(np.arange(frame.shape[1]) == np.arange(len(frame))[:, None] % frame.shape[1])
        calls = {
            "given": (
                frame[[*given]].assign(**given),
                lambda rows, m=model, g=given, **how: m.sample(len(rows), given=g, **how),
            ),
            "impute": (blanked, model.impute),
            "likelihood": (frame, model.likelihood),
        }
        for name, (rows, _) in calls.items():
            rows.to_csv(folder / f"{name}.csv", index=False)
        theirs = peer.operations(folder, SIZES)
        for name, (rows, call) in calls.items():
            cells = []
            for size in SIZES:
                call(rows[:10])
                ours = (clock(partial(call, rows[:size], sampler=each, seed=0))["cpu"] for each in SAMPLERS)
                cells += [
                    f"{1000 * theirs[name, size]:,.0f}",
                    " / ".join(f"{theirs[name, size] / each:.2g}×" for each in ours),
                ]
            row(folder.name, name, *cells)


def product_limit(model: qtd_ray.Synthesizer) -> float:
    """Rows per second if `fast` did nothing but its backbone's products, at the best rate of any product here."""
    square = torch.randn(1024, 1024).to(compute_dtype(torch.device("cpu"), 1024))
    flops = 2 * 1024**3 / clock(lambda: square @ square)["cpu"]
    print(f"\nA large {square.dtype} product runs at {flops / 1e9:.0f} GFLOP/s on one thread.")
    return flops / (6 * model.config.width**2 * model.config.depth * len(model.codec.layout.fields))


def sampler_point(folder: Path, sampler: str, steps: int | None = None, tag: str = "") -> tuple[str, float, float]:
    """A sampler's calls per row, its rows per CPU second and its `auc`."""
    model = load(folder)
    nothing, config = Evidence.none(model.codec.layout, 256), qtd_ray.SampleConfig(sampler, steps)
    calls = model.prepared(256).sample(nothing, config, torch.Generator().manual_seed(0)).calls
    speed = rate(model, 2048 if sampler == "paper" else ROWS, sampler=sampler, steps=steps)
    auc = fidelity.scores(folder, fidelity.samples(folder / "qtd", sampler, steps, tag)).auc
    return f"{calls:,.0f}", speed, auc


def samplers(folder: Path, rivals: list[Rival], picture: Path) -> None:
    """Fidelity against speed on one table, for our samplers and the peers."""
    limit = product_limit(load(folder))
    found = {sampler: sampler_point(folder, sampler) for sampler in ("fast", "exact", "paper")}
    found["fast, 8 steps"] = sampler_point(folder, "fast", 8)
    for rival in rivals:
        speed = ROWS / rival.seconds(folder, [ROWS], 1)[ROWS]["cpu"]
        found[PEERS[rival.name]] = "", speed, fidelity.scores(folder, rival.samples(folder)).auc
    points = {name: (speed, auc) for name, (_, speed, auc) in found.items()}
    with without_bfloat16():
        for sampler in SAMPLERS if HAS_BFLOAT16 else ():
            found[f"{sampler} without bfloat16"] = sampler_point(folder, sampler, tag=" in float32")
    header("sampler", "calls before closing", "speed, over that of `exact`", "`auc`")
    for name, (calls, speed, auc) in found.items():
        row(name, calls, f"{speed / points['exact'][0]:.2g}×", f"{auc:.3f}")
    print(f"\n`fast` runs at {points['fast'][0] / limit:.0%} of the limit that its products set.")
    plot(points, folder.name, picture)


def plot(points: dict[str, tuple[float, float]], title: str, picture: Path) -> None:
    _, axis = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for name, (speed, auc) in points.items():
        axis.scatter(speed, auc - 0.5, color="#777777" if name in PEERS.values() else "#1f5fa8")
        axis.annotate(name, (speed, auc - 0.5), xytext=(0, 7), textcoords="offset points", ha="center")
    axis.set(xscale="log", yscale="log", xlabel="rows per CPU second", ylabel="detection AUC (0.5 is best)")
    ticks, speeds = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5], [speed for speed, _ in points.values()]
    axis.set(title=title, xlim=(min(speeds) / 2, max(speeds) * 2), ylim=(0.005, 0.8))
    axis.set_yticks(ticks, [f"{0.5 + tick:g}" for tick in ticks])
    axis.minorticks_off()
    plt.savefig(picture, dpi=110)


def script(name: str, *words: object) -> None:
    print(flush=True)
    subprocess.run([sys.executable, HERE / name, *map(str, words)], check=True)


def process(*words: object) -> tuple[float, float]:
    """The wall seconds and the peak megabytes of a Python process on one thread."""
    command, start, peak = [sys.executable, *map(str, words)], time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"}) as child:
        while child.poll() is None:  # A child's own record of its peak starts from its parent's.
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.01)
    if child.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, peak / 1e6


def command_line(model: Path, peer_rate: float) -> None:
    commands = {
        "import torch": ("-c", "import torch"),
        "qtd-ray --help": ("-m", "qtd_ray", "--help"),
        "qtd-ray sample --rows 10": ("-m", "qtd_ray", "sample", model, "--rows", 10),
    }
    header("command", "seconds")
    for name, words in commands.items():
        row(f"`{name}`", f"{np.median([process(*words)[0] for _ in range(5)]):.2f}")
    header("`qtd-ray sample`, to Parquet", "rows/s, with the start", "over the peer in Python", "peak MB")
    for sampler, rows in ("exact", 1_000_000), ("fast", 1_000_000), ("fast", 4_000_000):
        with TemporaryDirectory() as folder:
            words = "sample", model, "--rows", rows, "--sampler", sampler, "--out", Path(folder, "rows.parquet")
            seconds, megabytes = process("-m", "qtd_ray", *words)
        row(
            f"{rows:,} by `{sampler}`",
            f"{rows / seconds:,.0f}",
            f"{rows / seconds / peer_rate:.2f}×",
            f"{megabytes:.0f}",
        )


def main() -> None:
    parser = add_peers_option(arguments(__doc__))
    parser.add_argument("--tables", nargs="+", choices=NAMES, default=NAMES, help="the first is the one timed in depth")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    folders = [prepare(name, options.data, options.work) for name in options.tables]
    rivals, model = [Rival(name, options.peers) for name in PEERS], folders[0] / "qtd" / "model.qtd"
    load(folders[0])

    def peer_rate() -> float:
        return ROWS / rivals[0].seconds(folders[0], [ROWS], 1)[ROWS]["cpu"]

    sections = {
        "python": lambda: in_python(folders, rivals[0]),
        "operations": lambda: operations(folders[:2], rivals[0]),
        "samplers": lambda: samplers(folders[0], rivals, options.work / "speed.png"),
        "wide": lambda: script("wide.py"),
        "cli": lambda: command_line(model, peer_rate()),
        "http": lambda: script("load.py", model, "--peer", peer_rate()),
        "job": lambda: script("scale.py", "generate", "--model", model, "--peer", peer_rate()),
    }
    for name in options.only:
        sections[name]()


if __name__ == "__main__":
    main()
