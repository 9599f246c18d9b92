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
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import fidelity
import matplotlib.pyplot as plt
import numpy as np
import torch
from fitted import arguments, header, row
from rivals import HERE, PEERS, Rival, add_peers_option
from tables import NAMES, prepare

import qtd_ray
from qtd_ray.bits import Evidence
from qtd_ray.models.layers import compute_dtype

CORES = os.cpu_count() or 1
ROWS = {"fast": 100_000, "exact": 20_480}
SECTIONS = ("python", "samplers", "cli", "memory", "http", "job")

Seconds = dict[str, float]


def clock(call: Callable[[], object], repeats: int = 1, threads: int = 1) -> Seconds:
    """The mean ``cpu`` and ``wall`` seconds of a call."""
    torch.set_num_threads(threads)
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(repeats):
        call()
    return {"cpu": (time.process_time() - cpu) / repeats, "wall": (time.perf_counter() - wall) / repeats}


def rate(model: qtd_ray.Synthesizer, rows: int, threads: int = 1, **how: object) -> float:
    """Rows per CPU second on one thread, or per second on more."""
    model.sample(10, **how)
    return rows / clock(lambda: model.sample(rows, **how), threads=threads)["cpu" if threads == 1 else "wall"]


def load(folder: Path) -> qtd_ray.Synthesizer:
    fidelity.fit(folder, folder / "qtd")
    return qtd_ray.load(folder / "qtd" / "model.qtd", "cpu")


def in_python(folders: list[Path], peer: Rival) -> None:
    """Thousands of rows per second, and in brackets the ratio to the peer's."""
    both = ("peer", "`fast`", "`exact`")
    header("table", *(f"{name}, {on}" for on in ("1 thread", f"{CORES} cores") for name in both), "one row, ms")
    for folder in folders:
        model, cells = load(folder), []
        alone, together = peer.seconds(folder, [1, 100_000], 1), peer.seconds(folder, [100_000], CORES)
        for threads, theirs in (1, alone[100_000]["cpu"]), (CORES, together[100_000]["wall"]):
            ours = [rate(model, rows, threads, sampler=sampler) / 1000 for sampler, rows in ROWS.items()]
            cells += [f"{100 / theirs:.1f}", *(f"{each:.1f} ({each * theirs / 100:.2f}×)" for each in ours)]
        model.sample(1)
        one, theirs = clock(lambda model=model: model.sample(1), 20)["cpu"], alone[1]["cpu"]
        row(folder.name, *cells, f"{1000 * one:.0f} against {1000 * theirs:.0f} ({one / theirs:.2f}×)")


def product_limit(model: qtd_ray.Synthesizer) -> float:
    """Rows per second if `fast` did nothing but its backbone's products, at the best rate of any product here."""
    square = torch.randn(1024, 1024).to(compute_dtype(torch.device("cpu"), 1024))
    flops = 2 * 1024**3 / min(clock(lambda: square @ square, 20)["cpu"] for _ in range(3))
    print(f"\nA large {square.dtype} product runs at {flops / 1e9:.0f} GFLOP/s on one thread.")
    return flops / (6 * model.config.width**2 * model.config.depth * len(model.codec.layout.fields))


def sampler_point(folder: Path, sampler: str, steps: int | None = None, tag: str = "") -> tuple[str, float, float]:
    """A sampler's calls per row, its rows per CPU second and its `auc`."""
    model = load(folder)
    nothing, config = Evidence.none(model.codec.layout, 256), qtd_ray.SampleConfig(sampler, steps)
    calls = model.prepared(256).sample(nothing, config, torch.Generator().manual_seed(0)).calls
    speed = rate(model, ROWS.get(sampler, 2048), sampler=sampler, steps=steps)
    auc = fidelity.scores(folder, fidelity.samples(folder / "qtd", sampler, steps, tag)).auc
    return f"{calls:,.0f}", speed, auc


def samplers(folder: Path, rivals: list[Rival], picture: Path) -> None:
    """Fidelity against speed on one table, for our samplers and the peers."""
    limit = product_limit(load(folder))
    found = {sampler: sampler_point(folder, sampler) for sampler in ("fast", "exact", "paper")}
    found["fast, 8 steps"] = sampler_point(folder, "fast", 8)
    for rival in rivals:
        speed = 100_000 / rival.seconds(folder, [100_000], 1)[100_000]["cpu"]
        found[PEERS[rival.name]] = "", speed, fidelity.scores(folder, rival.samples(folder)).auc
    points = {name: (speed, auc) for name, (_, speed, auc) in found.items()}
    with patch("qtd_ray.models.layers._has_bfloat16", lambda _: False):
        for sampler in "fast", "exact":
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


def process(*words: object) -> tuple[float, float]:
    """The wall seconds and the peak megabytes of a Python process on one thread."""
    command, start = [sys.executable, *map(str, words)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"}) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def command_line(model: Path) -> None:
    commands = {
        "import torch": ("-c", "import torch"),
        "qtd-ray --help": ("-m", "qtd_ray", "--help"),
        "qtd-ray sample --rows 10": ("-m", "qtd_ray", "sample", model, "--rows", 10),
    }
    seconds = {name: np.median([process(*words)[0] for _ in range(5)]) for name, words in commands.items()}
    header("command", "seconds", "over `import torch`")
    for name, each in seconds.items():
        row(f"`{name}`", f"{each:.2f}", f"{each / seconds['import torch']:.2f}")


def memory(model: Path) -> None:
    header("`qtd-ray sample --sampler fast`, to Parquet", "seconds", "rows/s", "peak MB")
    for rows in 1_000_000, 10_000_000:
        with TemporaryDirectory() as folder:
            words = "sample", model, "--rows", rows, "--sampler", "fast", "--out", Path(folder, "rows.parquet")
            seconds, megabytes = process("-m", "qtd_ray", *words)
        row(f"{rows:,} rows", f"{seconds:.0f}", f"{rows / seconds:,.0f}", f"{megabytes:.0f}")


def main() -> None:
    parser = add_peers_option(arguments(__doc__))
    parser.add_argument("--tables", nargs="+", choices=NAMES, default=NAMES, help="the first is the one timed in depth")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    folders = [prepare(name, options.data, options.work) for name in options.tables]
    rivals, model = [Rival(name, options.peers) for name in PEERS], folders[0] / "qtd" / "model.qtd"
    load(folders[0])
    sections = {
        "python": lambda: in_python(folders, rivals[0]),
        "samplers": lambda: samplers(folders[0], rivals, options.work / "speed.png"),
        "cli": lambda: command_line(model),
        "memory": lambda: memory(model),
        "http": lambda: subprocess.run([sys.executable, HERE / "load.py", model], check=True),
        "job": lambda: subprocess.run([sys.executable, HERE / "scale.py", "generate"], check=True),
    }
    for name in options.only:
        sections[name]()


if __name__ == "__main__":
    main()
