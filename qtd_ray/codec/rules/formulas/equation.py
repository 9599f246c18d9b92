"""One formula ``target = expression``: where it holds, and its exceptions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from qtd_ray.bits import Cells, Field
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import field_of
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.numbers.sketch import QuantileSketch
from qtd_ray.codec.records import Record, read_array
from qtd_ray.codec.rules.formulas.expression import (
    Curve,
    Expression,
    evaluate,
    from_json,
    isolate,
    mentions,
    to_json,
    write,
)
from qtd_ray.codec.rules.quantity import Floats, Rounding, pooled
from qtd_ray.codec.summary import FitSettings

Values = Mapping[str, Floats]
Roundings = Mapping[str, Rounding]

LEAST_SHARE = 0.9
"""A formula that is found must hold in this share of the rows."""
_RESIDUAL_BITS = 3
_MOST_STAND_INS = 3


@dataclass(frozen=True)
class Equation:
    """``target = expression``, up to the target's rounding.

    Attributes:
        loose: Whether it holds only up to the rounding of the operands too.
        zero: Whether the target is 0 where the expression is undefined, as a rate often is with nothing to divide by.
    """

    target: str
    expression: Expression
    loose: bool = False
    zero: bool = False

    def __str__(self) -> str:
        return f"{write(self.target)} = {write(self.expression)}"

    @cached_property
    def operands(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(mentions(self.expression)))

    @property
    def names(self) -> tuple[str, ...]:
        return self.target, *self.operands

    def value(self, values: Values) -> Floats:
        """The expression in each row; NaN where an operand is null, or it is undefined."""
        with np.errstate(all="ignore"):
            result = evaluate(self.expression, values)
        otherwise = 0 * sum(values[name] for name in self.operands) if self.zero else np.nan
        return np.where(np.abs(result) < 1e150, result, otherwise)

    def tolerance(self, values: Values, roundings: Roundings) -> Floats:
        """How far rounding can put the target from the expression, in each row."""
        value = self.value(values)
        tolerance = roundings[self.target].error(value)
        if isinstance(curve := self.expression, Curve):
            # All that is known of the true function is that it keeps between the knots on either side.
            knots, x = np.pad(curve.y, 2, mode="edge"), values[curve.name]
            place, beyond = np.searchsorted(curve.x, x), (x < curve.x[0]) | (x > curve.x[-1])
            return np.where(beyond, np.inf, tolerance + np.abs(knots[place + 3] - knots[place]))
        for name in self.operands:
            shifted = {**values, name: values[name] + roundings[name].error(values[name], self.loose)}
            tolerance = tolerance + np.nan_to_num(np.abs(self.value(shifted) - value))
        return tolerance

    def holds(self, values: Values, roundings: Roundings) -> Mask:
        """Which rows have all its values, and obey it."""
        return np.abs(values[self.target] - self.value(values)) <= self.tolerance(values, roundings)

    def share(self, values: Values, roundings: Roundings) -> float:
        """The share of the rows with a target in which it holds."""
        return int(self.holds(values, roundings).sum()) / max(int(np.isfinite(values[self.target]).sum()), 1)

    def solved_for(self, name: str) -> Equation | None:
        """The same relation with another target, if it can be written."""
        expression = self.expression if name == self.target else isolate(name, self.expression, self.target)
        return None if expression is None else Equation(name, expression, self.loose)

    def with_zero(self, values: Values) -> Equation:
        """With ``zero`` as most of these rows have it."""
        complete = ~np.isnan(sum(values[name] for name in self.operands))
        undefined = complete & np.isnan(replace(self, zero=False).value(values))
        return replace(self, zero=bool(2 * np.count_nonzero(values[self.target][undefined] == 0) > undefined.sum()))

    def to_record(self) -> Record:
        return {"target": self.target, "expression": to_json(self.expression), "loose": self.loose, "zero": self.zero}

    @classmethod
    def from_record(cls, record: Record) -> Equation:
        return cls(record["target"], from_json(record["expression"]), bool(record["loose"]), bool(record["zero"]))


@dataclass(frozen=True, eq=False)
class Exceptions:
    """A field for the rows that break an equation. In cell 0 it holds; then come residuals, and stand-ins.

    Attributes:
        residual: What is added to the expression's value, if enough rows have one.
        stand_ins: Values that the target has whatever the operands are, such as 0 or null.
        counts: The training rows of each cell.
    """

    residual: Number | None
    stand_ins: Floats
    counts: Floats

    @classmethod
    def of(cls, equation: Equation, values: Values, roundings: Roundings, settings: FitSettings | None) -> Exceptions:
        """The exceptions among these rows. Without ``settings``, the only one is a null target."""
        target, value, residual = values[equation.target], equation.value(values), None
        stand_ins = np.full(int((np.isnan(target) & ~np.isnan(value)).any()), np.nan)
        if settings:
            broken = ~equation.holds(values, roundings) & ~np.isnan(target)
            distinct, counts = np.unique(target[broken], return_counts=True)
            frequent = counts >= max(settings.min_count, broken.sum() / (_MOST_STAND_INS + 1) + 1)
            stand_ins = np.r_[distinct[frequent], stand_ins]
            rest = roundings[equation.target].round(target - value)[broken & ~np.isin(target, stand_ins)]
            rest = roundings[equation.target].round(pooled(rest[~np.isnan(rest)], settings.min_count))
            numbers = QuantileSketch.of(rest, 1 << 16).summary()
            coarse = replace(settings, bits=_RESIDUAL_BITS, grid="quantile", half_width=None)
            residual = Number.of(str(equation), pa.float64(), numbers, numbers.rows, coarse)
        empty = cls(residual, stand_ins, np.zeros(1 + (len(residual.counts) if residual else 0) + len(stand_ins)))
        cells = empty.encode(equation, values, roundings)[0]
        return replace(empty, counts=np.bincount(cells, minlength=len(empty.counts)).astype(float))

    @cached_property
    def field(self) -> Field:
        return field_of(self.counts, 0)

    @property
    def first_stand_in(self) -> int:
        """Its cell."""
        return len(self.counts) - len(self.stand_ins)

    @property
    def null(self) -> int | None:
        """The cell in which the target is null although its operands are not, if there is one."""
        return len(self.counts) - 1 if np.isnan(self.stand_ins).any() else None

    @property
    def share(self) -> float:
        """The share of the rows that break the equation. A null does not."""
        return float(self.counts[1 : self.null].sum() / self.counts.sum())

    def encode(self, equation: Equation, values: Values, roundings: Roundings) -> tuple[Cells, Mask]:
        """(B,) cells, and which rows break the equation in a way that is never drawn."""
        target, value = values[equation.target], equation.value(values)
        cells, broken = np.zeros(len(target), np.int32), ~equation.holds(values, roundings) & ~np.isnan(target)
        near = np.zeros(len(target), bool)
        if self.residual:
            rest, (low, high) = roundings[equation.target].round(target - value), self.residual.bounds
            rows, near = broken & ~np.isnan(rest), np.abs(rest - np.clip(rest, low, high)) <= max(-low, high)
            cells[rows] = 1 + self.residual.edges.searchsorted(rest[rows], "right")
        for cell, stand_in in enumerate(self.stand_ins, self.first_stand_in):
            cells[np.isnan(target) & ~np.isnan(value) if cell == self.null else broken & (target == stand_in)] = cell
        return cells, broken & ~near & (cells < self.first_stand_in) & ~np.isnan(value)

    def draw(self, cells: Cells, rng: np.random.Generator) -> tuple[Floats, Mask]:
        """For each of (B,) cells, a residual or a stand-in; and which of them are stand-ins."""
        drawn, stands_in = np.r_[np.zeros(self.first_stand_in), self.stand_ins][cells], cells >= self.first_stand_in
        if self.residual and (rows := (cells > 0) & ~stands_in).any():
            drawn[rows] = self.residual.mixture.draw(cells[rows] - 1, rng)
        return drawn, stands_in

    def to_record(self) -> Record:
        stand_ins = [None if np.isnan(each) else each for each in self.stand_ins.tolist()]
        residual = self.residual and self.residual.to_record()
        return {"residual": residual, "stand_ins": stand_ins, "counts": self.counts.tolist()}

    @classmethod
    def from_record(cls, record: Record) -> Exceptions:
        residual = record["residual"] and Number.from_record("residual", pa.float64(), record["residual"])
        cells = 1 + (len(residual.counts) if residual else 0) + len(record["stand_ins"])
        return cls(residual, np.array(record["stand_ins"], float), read_array(record["counts"], np.float64, cells))
