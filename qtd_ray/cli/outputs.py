"""Where a command's result goes: checked before the work, and written as it comes."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from qtd_ray import MLFLOW_SCHEMES
from qtd_ray.cli.console import printable, progress, say

if TYPE_CHECKING:
    import pyarrow as pa


def check_apart(out: str | None, *inputs: str | None) -> None:
    """Refuse an output that is an input, or that would become part of one the next time it is read."""
    from qtd_ray.io.listing import would_read
    from qtd_ray.io.storage import resolve

    for location in inputs:
        if out and location and not location.startswith(MLFLOW_SCHEMES):
            (ours, target), (theirs, path) = resolve(out), resolve(location)
            if ours.type_name == theirs.type_name and would_read(path, target):
                raise ValueError(f"the output {out} would overwrite or join the input {location}: choose another --out")


def check_table_output(out: str | None, *inputs: str | None) -> None:
    """Fail before any work if `emit` could not write to `out`."""
    from qtd_ray.io import check_output

    if out is not None:
        check_apart(out, *inputs)
        check_output(out)


def has_types(out: str | None) -> bool:
    """Whether an output stores types. If not, columns that are only passed through can keep their spelling."""
    from qtd_ray.io.listing import format_of

    return out is not None and format_of(out)[0] not in ("csv", "tsv")


def emit(parts: Iterable[pa.Table], out: str | None, title: str, rows: int, real: str | None) -> None:
    """Write rows to a file or, as CSV, to standard output, showing progress towards `rows`.

    Args:
        real: The table whose cells they repeat, if any. The file is no more readable than that.
    """
    from qtd_ray.io import permissions_of, stream_bytes, write_table

    if out is None and sys.stdout.isatty():
        # The rows themselves show the progress, and a bar would be drawn over them.
        for chunk in stream_bytes(parts, "csv"):
            print("\n".join(map(printable, chunk.decode().split("\n"))), end="")
        return
    with progress(title, total=rows) as bar:
        if out is None:
            sys.stdout.buffer.writelines(stream_bytes(bar.counting(parts), "csv"))
            sys.stdout.buffer.flush()
            return
        written = write_table(bar.counting(parts), out, permissions_of(real))
    say(f"Wrote {written:,} row{'s' * (written != 1)} to {out}")
