"""Where tables and models meet: a row is one cell per field, and each cell has a bit code.

Shapes use B for rows, F for fields, K for the cells of one field and D for the bits of one row.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.int32]
"""(B, F): the cell of each field."""

FREE = -1
"""In place of a cell: the field is not observed."""

SUBJECT_HASH = np.dtype("<u4")
"""What follows a row's packed code in training, if the table has subjects."""


@dataclass(frozen=True, eq=False)
class Field:
    """One discrete variable. Most columns are one field; a timestamp or a vector is several.

    Attributes:
        prior: (K,) how often each cell occurs. Positive, and sums to one.
        ordered: How many of the leading cells lie along a line, in order. The rest, such as null, do not.
        gray: Whether neighbouring cells differ in one bit. If not, codes are plain binary: the paper's vBin.
        context: Whether the field is always given. A model reads it, and never draws it or pays a loss for it.
    """

    prior: NDArray[np.float64]
    ordered: int = 0
    gray: bool = True
    context: bool = False

    @property
    def size(self) -> int:
        """K, the number of cells."""
        return len(self.prior)

    @property
    def width(self) -> int:
        """The number of bits."""
        return max(1, (self.size - 1).bit_length())

    @cached_property
    def codes(self) -> NDArray[np.bool_]:
        """(K, width): each cell's bits, least significant first.

        >>> Field(np.full(4, 0.25)).codes.astype(int).tolist()
        [[0, 0], [1, 0], [1, 1], [0, 1]]
        """
        cells = np.arange(self.size)
        words = cells ^ (cells >> 1) if self.gray else cells
        return (words[:, None] >> np.arange(self.width) & 1).astype(bool)

    @cached_property
    def cell_of_word(self) -> Cells:
        """(2^width,): the cell of each code read as an integer. A spare code gets a cell one bit away."""
        words = np.arange(1 << self.width)
        cells = np.full(len(words), FREE, np.int32)
        cells[self.codes @ (1 << np.arange(self.width))] = np.arange(self.size)
        return np.where(cells == FREE, cells[words % (len(words) // 2)], cells)


@dataclass(frozen=True, eq=False)
class Exclusion:
    """Cells of two or more fields that no row has together, or hardly any.

    Attributes:
        cells: For each of those fields, (K,) which of its cells. A row breaks the exclusion if it has one of each.
        lift: The training rows that break it, over those that would if the fields were independent. At 0, none may.
    """

    cells: Mapping[int, NDArray[np.bool_]]
    lift: float = 0.0

    def broken_by(self, cells: Cells) -> NDArray[np.bool_]:
        """Which rows of (B, F) ``cells`` break it."""
        return np.logical_and.reduce([among[cells[:, j]] for j, among in self.cells.items()])


@dataclass(frozen=True, eq=False)
class BitLayout:
    """The fields of a row, whose codes stand side by side, and the cells that do not occur together."""

    fields: tuple[Field, ...]
    exclusions: tuple[Exclusion, ...] = ()

    @cached_property
    def spans(self) -> tuple[slice, ...]:
        """Which bits of a row belong to each field."""
        stops = np.cumsum([each.width for each in self.fields]).tolist()
        return tuple(slice(stop - each.width, stop) for each, stop in zip(self.fields, stops, strict=True))

    @cached_property
    def is_context(self) -> NDArray[np.bool_]:
        """(F,) which fields are context."""
        return np.array([each.context for each in self.fields])

    @cached_property
    def drawn(self) -> tuple[int, ...]:
        """The fields that are not."""
        return tuple(np.flatnonzero(~self.is_context).tolist())

    @property
    def bits(self) -> int:
        """D, the bits per row."""
        return self.spans[-1].stop

    @property
    def bytes(self) -> int:
        """The bytes per packed row."""
        return -(-self.bits // 8)

    def to_bits(self, cells: Cells) -> NDArray[np.bool_]:
        """(B, F) cells to (B, D) bits."""
        return np.hstack([each.codes.take(column, axis=0) for each, column in zip(self.fields, cells.T, strict=True)])

    def to_cells(self, bits: NDArray[np.bool_]) -> Cells:
        """(B, D) bits to (B, F) cells. Every code gives a legal cell."""
        words = (bits[:, span] @ (1 << np.arange(span.stop - span.start)) for span in self.spans)
        return np.stack([each.cell_of_word[word] for each, word in zip(self.fields, words, strict=True)], axis=1)

    def pack(self, cells: Cells) -> NDArray[np.uint8]:
        """(B, F) cells to (B, bytes) packed codes, as shards store them."""
        return np.packbits(self.to_bits(cells), axis=1, bitorder="little")

    def unpack(self, packed: NDArray[np.uint8]) -> Cells:
        """The inverse of `pack`."""
        return self.to_cells(np.unpackbits(packed, axis=1, count=self.bits, bitorder="little").view(bool))


@dataclass(frozen=True, eq=False)
class Evidence:
    """What is known about each row before it is drawn.

    Attributes:
        cells: (B, F) the cell of each observed field, and `FREE` for the others.
        weights: For some fields, (B, K): the likelihood of what is known, given each cell. A set or a range
            is its indicator, with a fraction on a cell that it cuts. Ignored where the field is observed.
    """

    cells: Cells
    weights: Mapping[int, NDArray[np.float32]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> Evidence:
        return Evidence(self.cells[rows], {j: each[rows] for j, each in self.weights.items()})

    @classmethod
    def none(cls, layout: BitLayout, rows: int) -> Evidence:
        """Nothing is known about any of ``rows`` rows."""
        return cls(np.full((rows, len(layout.fields)), FREE, np.int32))

    @classmethod
    def of_context(cls, layout: BitLayout, cells: Cells) -> Evidence:
        """Only the context fields of (B, F) ``cells`` are known."""
        return cls(np.where(layout.is_context, cells, np.int32(FREE)))

    @property
    def is_empty(self) -> bool:
        """Whether nothing is known about any row."""
        return not self.weights and self.is_shared and bool((self.cells[:1] == FREE).all())

    @property
    def is_shared(self) -> bool:
        """Whether the same is known about every row."""
        return all(not each.strides[0] or (each == each[:1]).all() for each in (self.cells, *self.weights.values()))

    def resized(self, rows: int) -> Evidence:
        """The rows over and over, until there are so many. Evidence that all share becomes a view of one row."""
        shared = self.is_shared

        def resize(each: NDArray[Any]) -> NDArray[Any]:
            shape = rows, each.shape[1]
            return np.broadcast_to(each[:1], shape) if shared else np.resize(each, shape)

        return Evidence(resize(self.cells), {j: resize(each) for j, each in self.weights.items()})

    def check_context(self, layout: BitLayout) -> None:
        """Refuse rows that leave a context field open, since no model has learnt to draw it."""
        if (self.cells[:, layout.is_context] == FREE).any():
            raise ValueError("a context field is never drawn, so every row must give it")

    @classmethod
    def concatenate(cls, parts: Sequence[Evidence]) -> Evidence:
        """The rows of all ``parts``, so that different conditions can share one batch."""
        if len(parts) == 1:
            return parts[0]
        sizes = {j: weight.shape[1] for part in parts for j, weight in part.weights.items()}
        weights = {
            j: np.concatenate([part.weights.get(j, np.ones((len(part), size), np.float32)) for part in parts])
            for j, size in sizes.items()
        }
        return cls(np.concatenate([part.cells for part in parts]), weights)
