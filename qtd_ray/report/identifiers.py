"""Real identifiers and rare real text that pass through into the synthetic rows. Only shares leave this module."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from qtd_ray.codec.identifiers import forms
from qtd_ray.report import facets
from qtd_ray.report.grades import FALSE_ALARMS, Excess, Grade, severity
from qtd_ray.report.memorisation import Copies, grade_copies
from qtd_ray.report.rows import Tables

_EXAMPLES = 256
_FEWEST_VALUES = 5
"""Fewer rare values than this may just be ordinary ones that the real rows have too seldom by chance."""
_CODE_CHANCE = 0.01
"""How often a made-up code or phone number may be a real one."""


@dataclass(frozen=True)
class Key:
    """A key or free text.

    Attributes:
        distinct: The share of its synthetic values that are distinct.
        reused: The share that the real table has too.
        by_chance: The share of made-up keys that it would have. Free text has none: `RareText` judges it.
    """

    name: str
    kind: str
    distinct: float
    reused: float
    by_chance: float | None
    grade: Grade

    @classmethod
    def of(cls, name: str, kind: str, real: pa.ChunkedArray, synthetic: pa.ChunkedArray) -> Key:
        column = facets.stack([real, synthetic], "identifier")
        known, drawn = column[: len(real)].drop_null().unique(), column[len(real) :].drop_null()
        distinct, rows = drawn.unique(), max(len(drawn), 1)
        shared = known.filter(pc.is_in(known, distinct))
        shares = len(distinct) / rows, len(drawn.filter(pc.is_in(drawn, shared))) / rows
        if kind != "key" or not len(shared):
            return cls(name, kind, *shares, None, "good")
        chance, share = _chance(known, distinct, shared), len(shared) / len(distinct)
        certain = special.bdtrc(len(shared) - 1, len(distinct), chance) < FALSE_ALARMS
        return cls(name, kind, *shares, chance, "poor" if certain and share > min(3 * chance, chance + 0.1) else "good")


def _chance(real: pa.Array, synthetic: pa.Array, shared: pa.Array) -> float:
    """How often a key would be a real one, if it was made up without a look at those. All three are distinct values."""
    examples = [str(each) for each in shared[:: -(-len(shared) // _EXAMPLES)].to_pylist()]
    if real.type != pa.large_string() or pc.all(pc.ascii_is_decimal(real)).as_py():
        # As for numbers that count up from 0 or 1, or that are drawn from anywhere below the greatest.
        numbers, top = (each.cast(pa.float64(), safe=False).to_numpy() for each in (real, shared))
        return float(min(1, np.count_nonzero(numbers <= top.max()) / max(top.max(), 1)))
    if forms.share(examples, forms.is_personal) > 0.5:
        return 0.0
    if forms.share(examples, forms.name_parts) > 0.5:
        # As for the first word of one name with the rest of another.
        parts = [each.partition(" ") for each in synthetic.to_pylist()]
        others = (parts[k] for k in np.random.default_rng(0).permutation(len(parts)))
        mixed = pa.array([first + "".join(other[1:]) for (first, _, _), other in zip(parts, others, strict=True)])
        return max(_CODE_CHANCE, pc.mean(pc.is_in(mixed.cast(real.type), real)).as_py())
    return _CODE_CHANCE


@dataclass(frozen=True)
class RareText(Copies):
    """Shares of rows that repeat a text of too few real subjects to be shown.

    Attributes:
        column: The column in which the synthetic rows do so most, beyond the real ones.
    """

    column: str
    grade: Grade

    @classmethod
    def among(cls, columns: Mapping[str, facets.Support], tables: Tables) -> RareText | None:
        """In the worst of these columns of text. None if no synthetic row repeats one."""
        found, sizes = [], np.cumsum([len(tables.real), len(tables.synthetic)])
        for name, support in columns.items():
            real, synthetic, _ = np.split(support.repeats_rare, sizes)
            if values := len(support.column[slice(*sizes)].filter(synthetic).unique()):
                excess = Excess.of(synthetic, real, tables.design_effect)
                grade = grade_copies(excess, len(columns)) if values >= _FEWEST_VALUES else "good"
                found.append(cls(**vars(Copies.of(synthetic, real)), column=name, grade=grade))
        return min(found, key=lambda each: severity(each.grade, each.synthetic - each.fresh), default=None)
