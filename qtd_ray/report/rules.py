"""The rules of the real table, as the codec finds them or the user declares them, and how often each is broken."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from qtd_ray.codec.table import TableCodec
from qtd_ray.report.grades import Excess, Grade, severity, worst

_MOST_ROWS = 50_000
_FAIR, _POOR = 0.01, 0.05
_CANDIDATES = 100
"""A rule was picked for holding in the real rows, from others that nearly do. So it counts as this many tests."""


@dataclass(frozen=True)
class Breaches:
    """The shares of each table's rows that break one rule. The real ones include the holdout."""

    text: str
    declared: bool
    real: float
    synthetic: float
    grade: Grade


@dataclass(frozen=True)
class Rules:
    """The shares of rows that break any rule, the real ones being any holdout; and each rule, worst first."""

    real: float
    synthetic: float
    grade: Grade
    each: list[Breaches]

    @classmethod
    def of(cls, codec: TableCodec, samples: list[pa.Table], design_effect: float, seed: int) -> Rules | None:
        """From the real, the synthetic and any held-out rows. None if there is no rule."""
        if not (rules := codec.describe_rules()):
            return None
        rng = np.random.default_rng(seed)
        picked = (each.take(np.sort(rng.permutation(len(each))[:_MOST_ROWS])) for each in samples)
        real, synthetic, *holdout = (np.array(codec.violations(table)) for table in picked)
        found = []
        for rule, own, others in zip(rules, synthetic, np.hstack([real, *holdout]), strict=True):
            excess = Excess.of(own, others, design_effect)
            grade = excess.grade(_CANDIDATES * len(rules), fair=_FAIR, poor=_POOR)
            found.append(Breaches(rule.text, rule.declared, excess.expected, excess.share, grade))
        found.sort(key=lambda each: severity(each.grade, each.synthetic - each.real))
        # Rules that are each seldom broken add up. But the rows that they were found in keep them too well, so
        # without a holdout the sum can only make a fault worse.
        overall = Excess.of(synthetic.max(axis=0), (holdout or [real])[0].max(axis=0), design_effect)
        together = overall.grade(1, fair=2 * _FAIR, poor=2 * _POOR) if holdout or found[0].grade != "good" else "good"
        return cls(overall.expected, overall.share, worst([found[0].grade, together]), found)
