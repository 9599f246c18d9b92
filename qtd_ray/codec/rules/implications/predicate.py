"""A statement about one column, such as ``age >= 18`` or ``state in (CA, OR)``, and the cells in which it holds."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa

from qtd_ray.bits import FREE
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.categorical import Category
from qtd_ray.codec.numbers.cells import just_above
from qtd_ray.codec.rules.batch import ColumnBatch
from qtd_ray.codec.rules.cells.axis import axis_of, positions
from qtd_ray.codec.rules.syntax import Tokens, written_name, written_value

_COMPARISON = re.compile("[<>]=?")


@dataclass(frozen=True)
class Predicate:
    """Null is a value like any other to ``in`` and ``not in``, and meets no comparison.

    Attributes:
        name: The column.
        sign: ``in``, ``not in``, ``<``, ``<=``, ``>`` or ``>=``.
        values: As they are written, with None for null. A comparison has one.
    """

    name: str
    sign: str
    values: tuple[str | None, ...]

    def __str__(self) -> str:
        """The shortest way to write it.

        >>> print(Predicate("home state", "not in", ("New York",)), Predicate("x", "in", (None,)), sep="; ")
        `home state` != 'New York'; x is null
        """
        name, values = written_name(self.name), ", ".join(map(written_value, self.values))
        if len(self.values) > 1:
            return f"{name} {self.sign} ({values})"
        short = {"in": "is", "not in": "is not"} if self.is_about_null else {"in": "=", "not in": "!="}
        return f"{name} {short.get(self.sign, self.sign)} {values}"

    @classmethod
    def read(cls, tokens: Tokens) -> Predicate:
        name = tokens.name()
        if tokens.skip("is"):
            sign = "not in" if tokens.skip("not") else "in"
            tokens.expect("null")
            return cls(name, sign, (None,))
        if sign := "in" * tokens.skip("in") or "not in" * tokens.skip("not", "in"):
            return cls(name, sign, tokens.listed(tokens.value))
        sign, value = tokens.expect("=", "==", "!=", "<", "<=", ">", ">="), tokens.value()
        if value is None and _COMPARISON.fullmatch(sign):
            raise SyntaxError
        return cls(name, {"=": "in", "==": "in", "!=": "not in"}.get(sign, sign), (value,))

    @property
    def is_about_null(self) -> bool:
        """Whether it only asks if there is a value."""
        return self.values == (None,)

    @property
    def is_bound(self) -> bool:
        """Whether it compares the column with a constant."""
        return bool(_COMPARISON.fullmatch(self.sign))

    def check(self, column: Column) -> None:
        """Raise ValueError unless the column's cells can tell where it holds, once they are cut at its `edges`."""
        if self.is_about_null:
            return
        if not isinstance(column, Category) and axis_of(column) is None:
            raise ValueError(f"of the {column.kind} column {self.name!r}, a rule can only ask whether it is null")
        if self.is_bound:
            if not arrays.is_ordered(column.type):
                raise ValueError(f"column {self.name!r} holds {column.type}, which has no order; use = or in (...)")
            if arrays.is_datetime(column.type) and ":" in str(self.values[0]):
                raise ValueError(f"a rule compares column {self.name!r} with a date, without a time of day")
        elif reason := next((axis_of(column) or column).refusals(self._options(column), lenient=False), None):
            raise ValueError(f"column {self.name!r} {reason}")

    def edges(self, column: Column) -> Numbers:
        """Where the cells of a number or a timestamp must start for it to hold in whole cells."""
        if self.is_about_null or axis_of(column) is None:
            return np.zeros(0, np.int64)
        if self.is_bound:
            return self._threshold(column)
        numbers = arrays.to_numbers(self._options(column))
        return np.r_[numbers, just_above(numbers)]

    def cells(self, column: Column) -> Mask:
        """In which cells of the column's first field it holds."""
        holds, axis = np.zeros(column.fields[0].size, bool), axis_of(column)
        if not self.is_about_null:
            values = arrays.from_numbers(axis.lows, axis.type) if axis else cast(Category, column).categories
            if self.is_bound:
                holds[: len(values)] = (arrays.to_numbers(values) >= self._threshold(column)) == (">" in self.sign)
            else:
                holds[: len(values)] = arrays.index_in(values, self._options(column)) >= 0
        holds[-1] |= column.nullable and None in self.values
        return ~holds if self.sign == "not in" else holds

    def holds(self, side: ColumnBatch) -> Mask:
        """In which rows it holds, even of values that the training table does not have."""
        column, cells = side.column, side.cells[0]
        if self.is_bound:
            numbers = positions(column, side.values) if axis_of(column) else side.numbers
            return side.valid & ((numbers >= self._threshold(column)) == (">" in self.sign))
        unseen = (~side.valid & (None in self.values)) != (self.sign == "not in")
        return np.where(cells == FREE, unseen, self.cells(column)[cells])

    def _options(self, column: Column) -> pa.Array:
        values = [column.literal(each) for each in self.values if each is not None]
        return literals.to_array(values, self.name, (axis_of(column) or column).type)

    def _threshold(self, column: Column) -> Numbers:
        """The least number on the upper side of a comparison."""
        dtype = (axis_of(column) or column).type
        if self.sign in ("<", ">="):
            return np.array(literals.to_bounds(column.literal(self.values[0], 1), None, self.name, dtype)[:1])
        return just_above(np.array(literals.to_bounds(None, column.literal(self.values[0], -1), self.name, dtype)[1:]))
