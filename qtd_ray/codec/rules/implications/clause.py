"""One implication, ``if a and b then c or d``, and the box of cells that it forbids."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.categorical import Category
from qtd_ray.codec.records import Record
from qtd_ray.codec.rules.implications.predicate import Predicate
from qtd_ray.codec.rules.syntax import Tokens


@dataclass(frozen=True)
class Clause:
    """A row that meets all the conditions meets one of the alternatives.

    Attributes:
        lift: As in an `Exclusion`.
        exceptions: The share of the training rows that break it, if so many are to be drawn.
    """

    conditions: tuple[Predicate, ...]
    alternatives: tuple[Predicate, ...]
    lift: float = 0.0
    exceptions: float = 0.0

    def __str__(self) -> str:
        if self.bound:
            return str(self.bound)
        return f"if {' and '.join(map(str, self.conditions))} then {' or '.join(map(str, self.alternatives))}"

    @classmethod
    def read(cls, tokens: Tokens) -> list[Clause]:
        """What follows ``if``. Consequences that are joined by ``and`` make a clause each.

        >>> print(*Clause.read(Tokens("age<18 THEN job is null and hours == 0")), sep="; ")
        if age < 18 then job is null; if age < 18 then hours = 0
        """
        conditions = tokens.separated(lambda: Predicate.read(tokens), "and")
        tokens.expect("then")
        consequences = tokens.separated(lambda: tokens.separated(lambda: Predicate.read(tokens), "or"), "and")
        tokens.end()
        if len(consequences) > 1 and any(len(each) > 1 for each in consequences):
            raise SyntaxError  # Readers disagree on whether "and" or "or" binds tighter.
        return [cls(conditions, each) for each in consequences]

    @property
    def predicates(self) -> tuple[Predicate, ...]:
        return self.conditions + self.alternatives

    @property
    def bound(self) -> Predicate | None:
        """The comparison with a constant that it comes to, if it only asks that of a column's values."""
        last = self.predicates[-1]
        return last if last.is_bound and self.predicates == (Predicate(last.name, "not in", (None,)), last) else None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.name for each in self.predicates))

    def box(self, columns: Mapping[str, Column], cautious: bool) -> dict[str, Mask]:
        """By column, the cells of a row that breaks it.

        A withheld number of a category comes out as any frequent one. Its cell is in the box if ``cautious``.
        """
        box: dict[str, Mask] = {}
        for i, each in enumerate(self.predicates):
            cells = each.cells(column := columns[each.name]) == (i < len(self.conditions))
            if isinstance(column, Category) and column.withheld and not arrays.is_text(column.type):
                cells[len(column.levels)] = cells[0] if each.is_about_null else cautious
            box[each.name] = cells & box.get(each.name, True)
        return box

    def to_record(self) -> Record:
        sides = {"if": self.conditions, "then": self.alternatives}
        stored = {key: [[each.name, each.sign, list(each.values)] for each in side] for key, side in sides.items()}
        return stored | {"lift": self.lift, "exceptions": self.exceptions}

    @classmethod
    def from_record(cls, record: Record) -> Clause:
        conditions, alternatives = (
            tuple(Predicate(name, sign, tuple(values)) for name, sign, values in record[key]) for key in ("if", "then")
        )
        return cls(conditions, alternatives, float(record["lift"]), float(record["exceptions"]))
