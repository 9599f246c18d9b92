"""The report's speed, and its false alarms.

python benchmarks/report.py [--keep FOLDER]    times it on a long table and on a wide one
python benchmarks/report.py TABLE...           passes fresh rows of these real tables off as synthetic ones
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from qtd_ray.io import read_table
from qtd_ray.report import compare

SPLITS = ((200, 200, 200), (200, 200, 50), (200, 5000, 200), (5000, 200, 1000), (5000, 5000, 1000))
"""Real, synthetic and held-out rows."""
LEVELS = pa.array([f"level {k}" for k in range(8)])


def draw(rows: int, columns: int, rng: np.random.Generator) -> pa.Table:
    """Numbers and categories by turns, which five hidden factors tie together."""
    loadings = np.random.default_rng(0).normal(size=(columns, 5))
    values = loadings @ rng.normal(size=(5, rows)) + rng.normal(size=(columns, rows))
    return pa.table(
        {f"x{j}": LEVELS.take(np.digitize(x, np.arange(-3, 4))) if j % 2 else x for j, x in enumerate(values)}
    )


def speed(folder: str) -> None:
    rng = np.random.default_rng(1)
    for rows, columns in ((25_000, 15), (1_000_000, 15), (25_000, 200)):
        real, synthetic, holdout = (draw(size, columns, rng) for size in (rows, rows, rows // 4))
        wall, cpu = time.perf_counter(), time.process_time()
        compare(real, synthetic, holdout=holdout, target="x0").save(page := Path(folder, f"{rows}x{columns}.html"))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{rows:>9,} × {columns:<3}  {wall:4.1f} s  {cpu:4.1f} CPU s  {page.stat().st_size >> 10} KB")


def false_alarms(paths: list[str], seeds: int) -> None:
    tables = {Path(path).stem: read_table(path) for path in paths}
    for sizes in SPLITS:
        grades = []
        for (name, table), seed in itertools.product(tables.items(), range(seeds)):
            rows = np.split(np.random.default_rng(seed).permutation(len(table)), np.cumsum(sizes))
            real, fresh, holdout = (table.take(each) for each in rows[:3])
            grades.append((report := compare(real, fresh, holdout=holdout, seed=seed)).grade)
            if report.grade != "good":
                print(f"{name}, seed {seed}\n{report}")
        print(f"{sizes}: {grades.count('good')} of {len(grades)} are good", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--keep", metavar="FOLDER")
    arguments = parser.parse_args()
    if arguments.tables:
        false_alarms(arguments.tables, arguments.seeds)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            speed(arguments.keep or scratch)
