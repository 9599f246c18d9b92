"""The public functions: `compare` for the whole report, and `score` for its main figures alone."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass, replace
from datetime import date
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from qtd_ray import __version__
from qtd_ray.codec.config import CodecConfig
from qtd_ray.io import ReadOptions
from qtd_ray.report import attacks, charts, checks, columns, fidelity, memorisation, predictability, trees
from qtd_ray.report.checks import Check
from qtd_ray.report.fidelity import Errors
from qtd_ray.report.grades import Grade
from qtd_ray.report.identifiers import Key
from qtd_ray.report.inputs import Inputs
from qtd_ray.report.near_copies import NearCopies
from qtd_ray.report.page import Report
from qtd_ray.report.relations import Relations
from qtd_ray.report.rows import Tables
from qtd_ray.report.rules import Rules
from qtd_ray.report.terms import Terms
from qtd_ray.report.verdict import Verdict

FORMAT = 1
"""The version of the figures' JSON."""

Figures = dict[str, Any]


def compare(
    real: Any,
    synthetic: Any,
    *,
    holdout: Any = None,
    target: str | None = None,
    seed: int = 0,
    read: ReadOptions | None = None,
    codec: CodecConfig | None = None,
    names: Mapping[str, str] | None = None,
) -> Report:
    """Compare a synthetic table with the real one that it was learnt from.

    Args:
        real: The training rows: a path, folder, glob, URI, Arrow table, data frame or array.
        synthetic: The rows to judge, from any synthesizer. It needs every column of ``real`` but its identifiers.
        holdout: Real rows, drawn at random, that the synthesizer never saw. Sharing is cleared only with them.
        target: A column to predict from the others, to see how useful the synthetic rows are for training.
        seed: Fixes the samples and the trees.
        read: How to read ``real`` and ``holdout``.
        codec: The kinds of columns, the rules, the subject, and how often a value must recur to be shown, as for `fit`.
        names: What the page calls the "real", "synthetic" or "holdout" table. By default, the end of its path.

    Raises:
        ValueError: If a table is too small or lacks a column, or the target cannot be predicted.
    """
    codec, rng = codec or CodecConfig(), np.random.default_rng(seed)
    config = replace(codec, bits=None, grid="quantile", half_width=None, ties=False)
    inputs = Inputs.read(real, synthetic, holdout, target, read or ReadOptions(), config, rng)
    utility = None if target is None else trees.utility(inputs.tables, target, seed)
    found = _Measures.of(inputs.tables, rng, seed)
    relations = Relations(Terms.of(found.paired))
    likeness, like = _likeness(inputs, found, relations, utility, codec.min_count, seed)
    novelty, novel = _novelty(inputs, found)
    given = {"real": real, "synthetic": synthetic, "holdout": holdout, **(names or {})}
    figures = {
        "format": FORMAT,
        "version": __version__,
        "seed": seed,
        "min_count": codec.min_count,
        "date": date.today().isoformat(),
        "files": {role: _file_name(table) for role, table in given.items()},
        "rows": inputs.rows,
        "width": inputs.samples[0].num_columns,
        "subject": inputs.codec and inputs.codec.subject,
        "notes": inputs.notes + found.notes() + relations.notes(),
        "scores": found.scores() | ({"utility": utility.synthetic, "utility_real": utility.real} if utility else {}),
        "verdict": Verdict.of(like, novel),
    }
    return Report(_plain(figures | likeness | novelty))


def score(
    real: Any,
    synthetic: Any,
    *,
    holdout: Any = None,
    seed: int = 0,
    read: ReadOptions | None = None,
    codec: CodecConfig | None = None,
) -> dict[str, float]:
    """The main figures of `compare`, with no charts and no page.

    Returns:
        ``shape``, ``trend``, ``auc`` and ``copies``; what real rows score in their place, as ``floor_shape``,
        ``floor_trend``, ``floor_auc`` and ``floor_copies``; and with a holdout ``memorised`` and ``memorised_noise``.
    """
    rng = np.random.default_rng(seed)
    codec = codec or CodecConfig()
    config = CodecConfig(codec.columns, min_count=codec.min_count, ties=False, discover=False, subject=codec.subject)
    inputs = Inputs.read(real, synthetic, holdout, None, read or ReadOptions(), config, rng)
    return _plain(_Measures.of(inputs.tables, rng, seed).scores())


@dataclass(frozen=True, eq=False)
class _Measures:
    tables: Tables
    paired: Tables
    shape: Errors
    trend: Errors | None
    detection: trees.Detection
    real_detection: trees.Detection
    copies: memorisation.Copies
    copies_grade: Grade
    nearest: memorisation.Nearest | None

    @classmethod
    def of(cls, tables: Tables, rng: np.random.Generator, seed: int) -> _Measures:
        paired = fidelity.for_pairs(tables, rng)
        return cls(
            tables,
            paired,
            fidelity.shape(tables),
            fidelity.trend(paired) if len(paired.facets) > 1 else None,
            *trees.detection(tables, seed),
            *memorisation.copies(tables),
            None if tables.holdout is None else memorisation.nearest(tables, tables.holdout),
        )

    def scores(self) -> dict[str, float]:
        scores = {"shape": self.shape.mean, "floor_shape": self.shape.floor}
        if self.trend:
            scores |= {"trend": self.trend.mean, "floor_trend": self.trend.floor}
        scores |= {"auc": self.detection.auc, "floor_auc": self.real_detection.auc}
        scores |= {"copies": self.copies.synthetic, "floor_copies": self.copies.fresh}
        if self.nearest:
            scores |= {"memorised": self.nearest.memorised, "memorised_noise": self.nearest.noise}
        return scores

    def notes(self) -> list[str]:
        notes = []
        if self.nearest and self.real_detection.grade != "good":
            notes.append(
                f"The holdout can be told from the real table (AUC {self.real_detection.auc:.2f}), so detection and "
                "memorisation read too high. Choose its rows at random."
            )
        if len(self.paired.facets) < len(self.tables.facets):
            notes.append(f"Pairs are formed among {len(self.paired.facets)} columns chosen at random.")
        return notes


def _likeness(
    inputs: Inputs, found: _Measures, relations: Relations, utility: trees.Utility | None, min_count: int, seed: int
) -> tuple[Figures, list[Check]]:
    """Whether an analysis will come out the same. A check that the table gives nothing to is left out."""
    tables, errors = inputs.tables, columns.errors(inputs.tables, found.shape)
    changes, effects = relations.changes(), relations.effects(min_count, utility.target if utility else None)
    predicted = predictability.of_each(relations.terms)
    rules = Rules.of(inputs.codec, inputs.samples, tables.design_effect, seed) if inputs.codec else None
    figures = {
        "columns": [vars(each) | vars(charts.distribution(tables, j, min_count)) for j, each in enumerate(errors)],
        "rules": rules,
        "effects": effects,
        "pairs": charts.pairs(found.paired, changes, min_count) if found.trend else None,
        "predictability": predicted,
        "detection": {"synthetic": found.detection, "real": found.real_detection},
        "utility": utility,
    }
    graded = (
        checks.of_columns(errors, found.shape),
        rules and checks.of_rules(rules),
        effects and checks.of_effects(effects),
        found.trend and checks.of_pairs(changes, len(found.trend.each), found.trend),
        predicted and checks.of_predictability(predicted),
        utility and checks.of_utility(utility),
        checks.of_detection(found.detection, found.real_detection, min(len(tables.real), len(tables.synthetic))),
    )
    return figures, [each for each in graded if isinstance(each, Check)]


def _novelty(inputs: Inputs, found: _Measures) -> tuple[Figures, list[Check]]:
    """Whether the rows may be shared."""
    tables, holdout, (real, synthetic, *_) = inputs.tables, inputs.tables.holdout, inputs.samples
    keys = [Key.of(name, kind, real[name], synthetic[name]) for name, kind in inputs.identifiers.items()]
    judged, near = [key for key in keys if key.kind == "key"], NearCopies.of(tables)
    membership = None if holdout is None else attacks.membership(tables, holdout)
    attributes = None if holdout is None else attacks.attributes(tables, holdout)
    figures = {
        "keys": keys,
        "unchecked": inputs.unchecked,
        "copies": found.copies,
        "near_copies": near,
        "rare_text": inputs.rare_text,
        "nearest": found.nearest,
        "membership": membership,
        "attributes": attributes,
    }
    graded = (
        judged and checks.of_identifiers(judged),
        checks.of_copies(found.copies, found.copies_grade, len(synthetic)),
        checks.of_near_copies(near),
        inputs.rare_text and checks.of_rare_text(inputs.rare_text),
        inputs.unchecked and checks.of_unchecked(inputs.unchecked),
        checks.of_nearest(found.nearest) if found.nearest else checks.of_no_holdout(),
        membership and checks.of_membership(membership),
        attributes and checks.of_attributes(attributes),
    )
    return figures, [each for each in graded if isinstance(each, Check)]


def _file_name(table: Any) -> str | None:
    """The last folder and name of a path. A URI loses its host, which may hold a password, and its query.

    >>> _file_name("s3://key:secret@bucket/loans/real.csv?region=eu"), _file_name([{"a": 1}])
    ('loans/real.csv', None)
    """
    if not isinstance(table, str | os.PathLike):
        return None
    path = PurePath(urlsplit(text).path if "://" in (text := os.fspath(table)) else text)
    return "/".join(path.relative_to(path.anchor).parts[-2:])


def _plain(figure: Any) -> Any:
    """As JSON data, without the digits that are only noise."""
    if is_dataclass(figure):
        figure = vars(figure)
    if isinstance(figure, dict):
        return {name: _plain(value) for name, value in figure.items()}
    if isinstance(figure, list | tuple):
        return [_plain(value) for value in figure]
    return round(float(figure), 6) if isinstance(figure, float) else figure
