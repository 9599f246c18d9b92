"""Time the report on a long table and on a wide one: python benchmarks/report.py [FOLDER to keep the pages in]."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from qtd_ray.report import compare

LEVELS = pa.array([f"level {k}" for k in range(8)])


def draw(rows: int, columns: int, rng: np.random.Generator) -> pa.Table:
    """Numbers and categories by turns, which five hidden factors tie together."""
    loadings = np.random.default_rng(0).normal(size=(columns, 5))
    values = loadings @ rng.normal(size=(5, rows)) + rng.normal(size=(columns, rows))
    return pa.table(
        {f"x{j}": LEVELS.take(np.digitize(x, np.arange(-3, 4))) if j % 2 else x for j, x in enumerate(values)}
    )


def main(folder: str) -> None:
    rng = np.random.default_rng(1)
    for rows, columns in ((25_000, 15), (1_000_000, 15), (25_000, 200)):
        real, synthetic, holdout = (draw(size, columns, rng) for size in (rows, rows, rows // 4))
        wall, cpu = time.perf_counter(), time.process_time()
        compare(real, synthetic, holdout=holdout, target="x0").save(page := Path(folder, f"{rows}x{columns}.html"))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{rows:>9,} × {columns:<3}  {wall:4.1f} s  {cpu:4.1f} CPU s  {page.stat().st_size >> 10} KB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch)
