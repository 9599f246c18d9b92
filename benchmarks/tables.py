"""The benchmark tables, split 80/20 into the rows a synthesizer sees and the rows it does not."""

from pathlib import Path

import numpy as np
import pandas as pd

NAMES = ("adult", "magic", "shoppers", "california", "beijing", "default", "gauss32")


def factor_model(rows: int, columns: int) -> np.ndarray:
    """Rows of ``z @ W + 0.7 e`` with six factors: dense continuous data with a known law."""
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((6, columns))
    return rng.standard_normal((rows, 6)) @ loadings + 0.7 * rng.standard_normal((rows, columns))


def prepare(name: str, data: Path, work: Path) -> Path:
    """Write ``all.csv``, ``train.csv`` and ``test.csv`` of a table once, and return their folder."""
    folder = work / name
    if (folder / "test.csv").exists():
        return folder
    if name == "gauss32":
        table = pd.DataFrame(factor_model(50_000, 32)).add_prefix("x")
    else:
        table = pd.read_csv(data / f"{name}.csv", dtype=str, keep_default_na=False)
    order = np.random.default_rng(0).permutation(len(table))
    cut = int(0.8 * len(table))
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(folder / "all.csv", index=False)
    table.iloc[order[:cut]].to_csv(folder / "train.csv", index=False)
    table.iloc[order[cut:]].to_csv(folder / "test.csv", index=False)
    return folder
