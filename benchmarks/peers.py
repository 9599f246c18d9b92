"""Fit and time TabularARGN and SDV's TVAE at their defaults.

This script runs in the peers' own environment (``make peers``), and imports nothing of ours:

    peers.py fit  PEER FOLDER            fit on FOLDER/train.csv; write three samples and fit.json
    peers.py time PEER FOLDER ROWS...    print the CPU and wall seconds of a warm sample of each size
    peers.py use  argn FOLDER ROWS...    the same, of each operation on FOLDER/OPERATION.csv
"""

import json
import pickle
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch


def fit_peer(peer: str, frame: pd.DataFrame, home: Path) -> Any:
    if peer == "argn":
        from mostlyai.engine import TabularARGN

        model = TabularARGN(random_state=0, workspace_dir=str(home / "workspace"), verbose=0)
        model.fit(frame)
        return model

    from sdv.metadata import Metadata
    from sdv.single_table import TVAESynthesizer

    # Left to its own guesses, SDV replaces columns named like coordinates with fake ones.
    numbers = frame.select_dtypes("number")
    columns = {name: {"sdtype": "numerical" if name in numbers else "categorical"} for name in frame}
    model = TVAESynthesizer(Metadata.load_from_dict({"tables": {"t": {"columns": columns}}}))
    model.fit({"t": frame})
    return model


def sample(peer: str, model: Any, rows: int, seed: int = 0) -> pd.DataFrame:
    np.random.seed(seed)  # noqa: NPY002  (both peers draw from the global generators)
    torch.manual_seed(seed)
    return model.sample(n_samples=rows) if peer == "argn" else model.sample(rows)["t"]


def fit(peer: str, folder: Path) -> None:
    home = folder / peer
    home.mkdir(exist_ok=True)
    frame = pd.read_csv(folder / "train.csv")
    torch.manual_seed(0)
    start = time.process_time()
    model = fit_peer(peer, frame, home)
    seconds = time.process_time() - start
    for seed in range(3):
        sample(peer, model, len(frame), seed).to_csv(home / f"sample-{seed}.csv", index=False)
    (home / "model.pickle").write_bytes(pickle.dumps(model))
    (home / "fit.json").write_text(json.dumps({"cpu_seconds": seconds}))


def clock(peer: str, folder: Path, sizes: list[int]) -> None:
    model = pickle.loads((folder / peer / "model.pickle").read_bytes())
    sample(peer, model, 10)
    print(json.dumps({rows: timed(partial(sample, peer, model, rows)) for rows in sizes}))


def use(folder: Path, sizes: list[int]) -> None:
    model = pickle.loads((folder / "argn" / "model.pickle").read_bytes())
    calls = {"given": lambda rows: model.sample(seed_data=rows), "impute": model.impute, "likelihood": model.log_prob}
    seconds = {}
    for name, call in calls.items():
        frame = pd.read_csv(folder / f"{name}.csv")
        call(frame[:10])
        seconds[name] = {rows: timed(partial(call, frame[:rows])) for rows in sizes}
    print(json.dumps(seconds))


def timed(call: Callable[[], object]) -> dict[str, float]:
    """The least seconds of three calls, or of as many as fill a second. Other load on a host can only add to them."""
    times: list[tuple[float, float]] = []
    while len(times) < 3 or sum(wall for _, wall in times) < 1:
        cpu, wall = time.process_time(), time.perf_counter()
        call()
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    return dict(zip(("cpu", "wall"), np.min(times, axis=0).tolist(), strict=True))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    match sys.argv[1:]:
        case ["fit", peer, folder]:
            fit(peer, Path(folder).resolve())
        case ["time", peer, folder, *sizes]:
            clock(peer, Path(folder).resolve(), [int(size) for size in sizes])
        case ["use", "argn", folder, *sizes]:
            use(Path(folder).resolve(), [int(size) for size in sizes])
        case _:
            sys.exit(__doc__)
