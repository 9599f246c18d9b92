"""Several completions of one table, from which columns and rules pick a best guess for each row."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.codec import arrays
from qtd_ray.codec.calendars.formats import DigitFormat


@dataclass(frozen=True, eq=False)
class Draws:
    """A best guess is a value that was drawn, so it keeps its column's type and step.

    Attributes:
        table: The completions, end to end.
        count: How many there are.
        filled: The columns in which they differ.
    """

    table: pa.Table
    count: int
    filled: Collection[str]

    def plain(self, name: str) -> pa.Array:
        """One column of `table`, in its plain type."""
        return arrays.plain(self.table[name], name, arrays.plain_type(self.table[name].type))

    def read(self, digits: Mapping[str, DigitFormat]) -> Draws:
        """The same draws, with those of these columns that `table` has as dates and times."""
        table = self.table
        for i, name in enumerate(table.column_names):
            if name in digits:
                table = table.set_column(i, name, digits[name].read_column(table[name], name)[0])
        return replace(self, table=table)

    def position(self, name: str, guess: pa.Array | pa.ChunkedArray) -> NDArray[np.intp]:
        """The position in `table` of each row's first draw that equals its guess."""
        drawn, rows = self.plain(name), len(guess)
        wanted = arrays.index_in(arrays.plain(pa.table([guess], [name])[name], name, drawn.type), drawn)
        return (arrays.index_in(drawn, drawn).reshape(self.count, rows) == wanted).argmax(0) * rows + np.arange(rows)

    def instead(
        self, guesses: Mapping[str, pa.Array], rows: NDArray[np.bool_], draw: NDArray[np.intp] | int = 0
    ) -> dict[str, pa.Array]:
        """The ``guesses``, with the whole of one ``draw`` in these rows."""
        places = np.arange(len(rows)) + len(rows) * (1 + draw) * rows
        both = {name: pa.table([own], [name])[name].chunks + self.table[name].chunks for name, own in guesses.items()}
        return {name: pa.chunked_array(chunks, guesses[name].type).take(places) for name, chunks in both.items()}

    def median(self, values: pa.Array) -> NDArray[np.intp]:
        """The position of each row's lower median in ``values``, which hold the draws end to end."""
        rows = len(values) // self.count
        draw = arrays.to_numbers(values).reshape(self.count, rows).argsort(0, kind="stable")[(self.count - 1) // 2]
        return draw * rows + np.arange(rows)

    def medoid(self, names: Sequence[str]) -> NDArray[np.intp]:
        """The position in `table` of each row's draw that is nearest in rank to the medians of these columns."""
        rows = len(self.table) // self.count
        distance = np.zeros((self.count, rows), np.int64)
        for values in map(self.plain, names):
            draws = arrays.to_numbers(values).reshape(self.count, rows)
            distance += np.array([np.abs((draws < each).sum(0) - (draws > each).sum(0)) for each in draws])
        return np.argmin(distance, axis=0) * rows + np.arange(rows)

    def mode(self, names: Sequence[str]) -> NDArray[np.intp]:
        """The position in `table` of each row's most frequent combination of these columns; of equals, the first."""
        rows = len(self.table) // self.count
        group = np.tile(np.arange(rows), self.count)
        for values in map(self.plain, names):
            group = np.unique(group << 32 | arrays.index_in(values, values), return_inverse=True)[1]
        draw = np.bincount(group)[group].reshape(self.count, rows).argmax(0)
        return draw * rows + np.arange(rows)
