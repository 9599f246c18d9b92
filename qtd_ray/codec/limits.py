"""The limits on what is encoded, and the sizes that follow from a table's shape."""

from __future__ import annotations

from math import log2

MOST_COLUMNS = 4096
"""Each element of a vector counts as a column."""
MOST_BITS = 32_768
MOST_LEVELS = 8190
"""With the placeholder and null, 13 bits."""


def check_width(columns: int) -> None:
    """Refuse a table of too many columns."""
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"the table has at least {columns:,} columns, counting each element of a vector, "
            f"and the limit is {MOST_COLUMNS:,}; leave some out"
        )


def default_bits(rows: int, columns: int) -> int:
    """The bits of a numeric field: finer cells need more rows to learn, and a row's cells cost time to sample.

    >>> [default_bits(rows, 15) for rows in (100, 1_000, 30_000, 3_000_000)]
    [5, 5, 6, 7]
    >>> [default_bits(30_000, columns) for columns in (8, 15, 100, 1000)]
    [7, 6, 5, 4]
    """
    bits = 5 + (rows >= 5_000) + (rows >= (12_000 if columns <= 12 else 500_000))
    return max(3, bits - (columns > (64 if bits > 5 else 128)) - (columns > 256))


def sampled_rows(columns: int) -> int:
    """In how many rows rules are searched for.

    >>> [sampled_rows(columns) for columns in (15, 100, 1000)]
    [32768, 20971, 4096]
    """
    return min(1 << 15, max(1 << 12, (1 << 21) // max(columns, 1)))


def most_distinct(columns: int) -> int:
    """How many distinct values of one column the statistics count exactly."""
    return 1 << min(16, max(12, 22 - int(log2(max(columns, 1)))))
