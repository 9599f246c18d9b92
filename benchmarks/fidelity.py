"""Fit each benchmark table at the defaults, and score three samples beside those of TabularARGN and TVAE.

    python benchmarks/fidelity.py DATA WORK

Everything runs on one thread. Fits, samples and scores are kept in WORK: delete what should be made again.
"""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from fitted import arguments, header, row
from rivals import PEERS, Rival, add_peers_option
from tables import NAMES, prepare

import qtd_ray
from qtd_ray.report import score

SEEDS = range(3)
SAMPLERS = ("exact", "fast")


def fit(folder: Path, home: Path, time_budget: float | None = None) -> float:
    """Leave a model in ``home``, and return the CPU seconds that it took."""
    if not (record := home / "fit.json").exists():
        start = time.process_time()
        model = qtd_ray.fit(folder / "train.csv", seed=0, time_budget=time_budget)
        seconds = time.process_time() - start
        model.save(home / "model.qtd")
        record.write_text(json.dumps({"cpu_seconds": seconds}))
    return json.loads(record.read_text())["cpu_seconds"]


def samples(home: Path, sampler: str, steps: int | None = None, tag: str = "") -> list[Path]:
    """Files with as many rows as the training table. `paper` is so slow that it draws just one, of 8,192."""
    rows, seeds = (8192, [0]) if sampler == "paper" else (None, SEEDS)
    files = [home / f"{sampler}{steps or ''}{tag}-{seed}.csv" for seed in seeds]
    for seed, file in enumerate(files):
        if not file.exists():
            model = qtd_ray.load(home / "model.qtd")
            qtd_ray.write_table(model.sample(rows, seed=seed, sampler=sampler, steps=steps), file)
    return files


def impossible(name: str, real: pd.DataFrame, rows: pd.DataFrame) -> float:
    """The percentage of rows that break what is known to hold in the table, which no synthesizer was told."""
    if name == "adult":
        years = real.groupby("education")["education-num"].first()
        return 100 * float((rows["education"].map(years) != rows["education-num"]).mean())
    return 100 * float((rows["total_bedrooms"] > rows["total_rooms"]).mean()) if name == "california" else np.nan


def scores(folder: Path, files: list[Path]) -> pd.Series:
    """The mean figures of some samples of one table."""
    for file in files:
        if not (record := file.with_suffix(".json")).exists():
            figures = score(folder / "train.csv", file, holdout=folder / "test.csv")
            figures["impossible"] = impossible(folder.name, pd.read_csv(folder / "train.csv"), pd.read_csv(file))
            record.write_text(json.dumps(figures))
    return pd.DataFrame([json.loads(file.with_suffix(".json").read_text()) for file in files]).mean()


def entries(folder: Path, rivals: list[Rival]) -> Iterator[tuple[str, float, list[Path]]]:
    """Each synthesizer's name, CPU seconds to fit, and samples."""
    seconds = fit(folder, folder / "qtd")
    for sampler in SAMPLERS:
        yield f"`{sampler}`", seconds, samples(folder / "qtd", sampler)
    for rival in rivals:
        yield PEERS[rival.name], rival.fit(folder), rival.samples(folder)


def compare(folders: list[Path], rivals: list[Rival]) -> None:
    header("table", "synthesizer", "fit, s", "`auc`", "`shape`", "`trend`", "`memorised`", "copies, %", "impossible, %")
    for folder in folders:
        for name, seconds, files in entries(folder, rivals):
            each = scores(folder, files)
            ratios = (f"{each[figure] / each[f'floor_{figure}']:.2f}" for figure in ("shape", "trend"))
            copies = f"{100 * each.copies:.2f} ({100 * each.floor_copies:.2f})"
            broken = "" if np.isnan(each.impossible) else f"{each.impossible:.3f}"
            row(
                folder.name, name, f"{seconds:.0f}", f"{each.auc:.3f}", *ratios, f"{each.memorised:.2f}", copies, broken
            )


def hurried(folders: list[Path], rival: Rival) -> None:
    """Training on a tenth of the peer's time. Reading and encoding the table count against it too."""
    header("table", "fit, s", "`auc`", "the peer's fit, s", "the peer's `auc`")
    for folder in folders:
        theirs = rival.fit(folder)
        seconds = fit(folder, folder / "tenth", time_budget=0.085 * theirs)
        ours, peer = scores(folder, samples(folder / "tenth", "exact")), scores(folder, rival.samples(folder))
        row(folder.name, f"{seconds:.1f}", f"{ours.auc:.3f}", f"{theirs:.0f}", f"{peer.auc:.3f}")


def draw_california(folder: Path, picture: Path) -> None:
    files = {"Real": "train.csv", "qtd-ray": "qtd/exact-0.csv", "TabularARGN": "argn/sample-0.csv"}
    files["TVAE"] = "tvae/sample-0.csv"
    tables = {name: pd.read_csv(folder / file) for name, file in files.items() if (folder / file).exists()}
    _, axes = plt.subplots(
        2, len(tables), figsize=(3 * len(tables), 6), sharex="row", sharey="row", layout="constrained"
    )
    dots = {"s": 1.5, "linewidths": 0, "alpha": 0.6}
    for (name, rows), (coast, rooms) in zip(tables.items(), axes.T, strict=True):
        colour = "#1f5fa8" if name == "qtd-ray" else "#444444"
        coast.scatter(rows.longitude, rows.latitude, color=colour, **dots)
        coast.set(title=name, xlabel="longitude", xlim=(-124.6, -114), ylim=(32.3, 42.2))
        rooms.scatter(rows.total_rooms, rows.total_bedrooms, color=colour, **dots)
        rooms.plot([1, 1e4], [1, 1e4], color="#c0392b", linewidth=0.7)
        rooms.set(xscale="log", yscale="log", xlabel="rooms", xlim=(8, 5e4), ylim=(1.5, 1e4))
    axes[0, 0].set_ylabel("latitude")
    axes[1, 0].set_ylabel("bedrooms (impossible above the line)")
    plt.savefig(picture, dpi=100)


def main() -> None:
    parser = add_peers_option(arguments(__doc__))
    parser.add_argument("--tables", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--only", choices=["defaults", "tenth"], help="run one of the two comparisons")
    parser.add_argument("--beside", nargs="*", choices=PEERS, default=list(PEERS), help="the peers to score too")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    folders = [prepare(name, options.data, options.work) for name in options.tables]
    rivals = [Rival(name, options.peers) for name in options.beside]
    if options.only in (None, "defaults"):
        compare(folders, rivals)
        if "california" in options.tables:
            draw_california(options.work / "california", options.work / "california.png")
    if options.only in (None, "tenth"):
        hurried(folders, Rival("argn", options.peers))


if __name__ == "__main__":
    main()
