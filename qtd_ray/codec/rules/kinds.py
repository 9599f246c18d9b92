"""The list of rule kinds, and the reading of declared rules."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from qtd_ray.codec.rules.base import Rule, RuleSpec
from qtd_ray.codec.rules.bounds import without_bounds
from qtd_ray.codec.rules.cells.base import CellRule
from qtd_ray.codec.rules.combination import Combination
from qtd_ray.codec.rules.formulas.rule import Formulas
from qtd_ray.codec.rules.implications.rule import FoundImplications, Implication
from qtd_ray.codec.rules.lookups.rule import Lookup
from qtd_ray.codec.rules.one_hot.rule import OneHot
from qtd_ray.codec.rules.orders.rule import Order
from qtd_ray.codec.rules.tie import Tie

if TYPE_CHECKING:
    from qtd_ray.codec.config import CodecConfig

RULES: tuple[type[Rule], ...] = (Combination, Implication, Formulas, Lookup, OneHot, Order, FoundImplications, Tie)
"""Rules are fitted and applied in this order. But declared ones come first, and formulas are applied last."""


def parse_rule(text: str) -> tuple[type[Rule], Sequence[Any]]:
    """The first kind whose syntax a declaration is in, and its clauses. Those with keywords are tried first."""
    kinds = sorted(RULES, key=lambda kind: not issubclass(kind, CellRule))
    kind, clauses = next(((kind, found) for kind in kinds if (found := kind.parse(text)) is not None), (None, None))
    if kind is None or not clauses:
        examples = sorted((kind.example for kind in RULES if kind.example), key=len)
        raise ValueError(f"cannot read the rule {text!r}; write it like {' or '.join(map(repr, examples))}")
    return kind, clauses


def rule_specs(config: CodecConfig, columns: Collection[str] = ()) -> list[RuleSpec]:
    """All that ``config`` asks to be fitted or searched for, in a table that has these ``columns``."""
    clauses: dict[type[Rule], list[Any]] = {kind: [] for kind in RULES}
    for kind, found in (parse_rule(each) for text in config.rules for each in without_bounds(text, columns)):
        clauses[kind] += found
    return [spec for kind in RULES for spec in kind.specs(clauses[kind], config)]


def stored_rule(tag: str) -> type[Rule]:
    """The kind that a record names."""
    return {kind.kind: kind for kind in RULES}[tag]
