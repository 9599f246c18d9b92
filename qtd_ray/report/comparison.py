"""The public functions: `compare` for the whole report, and `score` for its main figures alone."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np

from qtd_ray import __version__
from qtd_ray.codec.config import CodecConfig
from qtd_ray.io import ReadOptions
from qtd_ray.report import charts, fidelity, memorisation, trees, verdict
from qtd_ray.report.fidelity import Errors
from qtd_ray.report.inputs import Inputs
from qtd_ray.report.page import Report
from qtd_ray.report.rows import Floats, Tables

FORMAT = 1
"""The version of the figures' JSON."""

_PLOTS = 3
_MOST_MAPPED = 24


def compare(
    real: Any,
    synthetic: Any,
    *,
    holdout: Any = None,
    target: str | None = None,
    seed: int = 0,
    read: ReadOptions | None = None,
    codec: CodecConfig | None = None,
) -> Report:
    """Compare a synthetic table with the real one that it was learnt from.

    Args:
        real: The training rows: a path, folder, glob, URI, Arrow table, data frame or array.
        synthetic: The rows to judge, from any synthesizer. It needs every column of ``real``.
        holdout: Real rows, drawn at random, that the synthesizer never saw. Near copies are judged only with them.
        target: A column to predict from the others, to see how useful the synthetic rows are for training.
        seed: Fixes the samples and the trees.
        read: How to read ``real`` and ``holdout``.
        codec: The kinds of columns, the subject, and how often a value must recur to be shown, as given to `fit`.

    Raises:
        ValueError: If a table is too small or lacks a column, or the target cannot be predicted.
    """
    codec, rng = codec or CodecConfig(), np.random.default_rng(seed)
    inputs = Inputs.read(real, synthetic, holdout, target, read or ReadOptions(), codec, rng)
    utility = None if target is None else trees.utility(inputs.tables, target, seed)
    found = _Measures.of(inputs.tables, rng, seed)
    figures = {
        "format": FORMAT,
        "version": __version__,
        "seed": seed,
        "min_count": codec.min_count,
        "rows": inputs.rows,
        "width": inputs.width,
        "subject": inputs.subject,
        "notes": inputs.notes + found.notes(),
        "scores": found.scores() | ({"utility": utility.synthetic, "utility_real": utility.real} if utility else {}),
        "verdict": found.verdict(utility, inputs.rare_text),
        "columns": _columns(inputs.tables, found.shape, codec.min_count),
        "keys": inputs.keys,
        "pairs": _pairs(found.paired, codec.min_count) if found.trend else None,
        "detection": {"synthetic": found.detection, "real": found.real_detection},
        "utility": utility,
        "copies": found.copies,
        "rare_text": inputs.rare_text,
        "nearest": found.nearest,
    }
    return Report(_plain(figures))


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
    inputs = Inputs.read(real, synthetic, holdout, None, read or ReadOptions(), codec or CodecConfig(), rng)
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
            memorisation.copies(tables),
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

    def verdict(self, utility: trees.Utility | None, rare_text: memorisation.Copies | None) -> verdict.Verdict:
        likeness = [verdict.of_detection(self.detection, self.real_detection)]
        likeness.append(verdict.of_shape(self.shape))
        if self.trend:
            likeness.append(verdict.of_trend(self.trend))
        if utility:
            likeness.append(verdict.of_utility(utility))
        novelty = [verdict.of_copies("Copies", "of rows equal a training row", self.copies)]
        novelty.append(verdict.of_nearest(self.nearest))
        if rare_text:
            novelty.append(verdict.of_copies("Rare text", "of rows repeat a rare real value", rare_text))
        return verdict.Verdict.of(likeness, novelty)

    def notes(self) -> list[str]:
        notes = []
        if self.nearest and verdict.of_detection(self.real_detection, self.real_detection).grade in ("fair", "poor"):
            notes.append(
                f"The holdout can be told from the real table (AUC {self.real_detection.auc:.2f}), so detection and "
                "memorisation read too high. Choose its rows at random."
            )
        if len(self.paired.facets) < len(self.tables.facets):
            notes.append(f"Pairs are formed among {len(self.paired.facets)} columns chosen at random.")
        return notes


def _columns(tables: Tables, shape: Errors, min_count: int) -> list[dict[str, Any]]:
    return [
        {
            "name": facet.name,
            "error": error,
            "grade": grade,
            **vars(charts.distribution(tables, j, min_count)),
        }
        for j, (facet, error, grade) in enumerate(
            zip(tables.facets, shape.each, verdict.grade_each(shape), strict=True)
        )
    ]


def _pairs(tables: Tables, min_count: int) -> dict[str, Any]:
    real, synthetic = (fidelity.associations(rows, tables.numbers) for rows in (tables.real, tables.synthetic))
    gap = np.abs(synthetic - real)
    first, second = np.triu_indices(len(real), 1)
    plotted: set[int] = set()

    def plots(interest: Floats) -> list[dict[str, Any]]:
        chosen: list[dict[str, Any]] = []
        for k in itertools.islice((k for k in np.argsort(-interest) if k not in plotted), 4 * _PLOTS):
            i, j = first[k], second[k]
            if len(chosen) < _PLOTS and (density := charts.density(tables, i, j, min_count)):
                plotted.add(k)
                chosen.append({"association": {"real": real[i, j], "synthetic": synthetic[i, j]}, **vars(density)})
        return chosen

    mapped = np.sort(np.argsort(-gap.max(axis=1))[:_MOST_MAPPED])
    return {
        "strongest": plots(np.abs(real[first, second])),
        "most_changed": plots(gap[first, second]),
        "mean_gap": gap[first, second].mean(),
        "among": len(real),
        "names": [tables.facets[j].name for j in mapped],
        "real": real[np.ix_(mapped, mapped)].tolist(),
        "synthetic": synthetic[np.ix_(mapped, mapped)].tolist(),
    }


def _plain(figure: Any) -> Any:
    """As JSON data, without the digits that are only noise."""
    if is_dataclass(figure):
        figure = vars(figure)
    if isinstance(figure, dict):
        return {name: _plain(value) for name, value in figure.items()}
    if isinstance(figure, list | tuple):
        return [_plain(value) for value in figure]
    return round(float(figure), 6) if isinstance(figure, float) else figure
