"""Is encoding linear in the rows, and do its statistics stay the same size?

    python benchmarks/encoding.py

A table of five columns streams by in pieces, as it would from a file. Times are CPU seconds of one thread, and leave
out the making of the pieces.
"""

from __future__ import annotations

import argparse
import pickle
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.table import TableCodec

PIECE = 250_000


def pieces(rows: int) -> Iterator[pa.Table]:
    """Unrounded floats, cents with a spike and nulls, counts, 1,000 categories and timestamps."""
    labels = pa.array([f"label {i}" for i in range(1000)])
    for start in range(0, rows, PIECE):
        rng, n = np.random.default_rng(start), min(PIECE, rows - start)
        cents = rng.lognormal(5, 1.5, n).round(2) * (rng.random(n) < 0.7)
        yield pa.table(
            {
                "real": rng.normal(size=n),
                "cents": pa.array(cents, mask=rng.random(n) < 0.1),
                "count": rng.geometric(0.05, n),
                "label": labels.take(rng.zipf(1.5, n) % 1000),
                "when": rng.integers(1_500_000_000, 1_800_000_000, n).astype("M8[s]"),
            }
        )


def measure(rows: int) -> tuple[dict[str, float], int]:
    """CPU seconds by stage, and the bytes of the statistics."""
    seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        start = time.process_time()
        yield
        seconds[name] += time.process_time() - start

    stats, rng = TableStats.of(next(pieces(1))[:0]), np.random.default_rng(0)
    for piece in pieces(rows):
        with stage("statistics"):
            stats = stats.merge(TableStats.of(piece))
    with stage("statistics"):
        codec = TableCodec.from_stats(stats)
    for piece in pieces(rows):
        with stage("encode"):
            cells = codec.encode(piece)
            codec.layout.pack(cells)
        with stage("decode"):
            codec.decode(cells, rng)
    return seconds, len(pickle.dumps(stats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 3_000_000, 10_000_000])
    print("| rows | statistics, s | encode, s | both, ns per row | decode, s | statistics, MB |")
    print("|---:|---:|---:|---:|---:|---:|")
    for rows in parser.parse_args().rows:
        seconds, size = measure(rows)
        both = (seconds["statistics"] + seconds["encode"]) / rows * 1e9
        print(
            f"| {rows:,} | {seconds['statistics']:.2f} | {seconds['encode']:.2f} | {both:.0f} "
            f"| {seconds['decode']:.2f} | {size / 1e6:.1f} |"
        )


if __name__ == "__main__":
    main()
