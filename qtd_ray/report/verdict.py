"""Figures into grades and a headline. Each figure is judged beside what real rows score, and only beyond its noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from qtd_ray.report.fidelity import Errors
from qtd_ray.report.memorisation import Copies, Nearest
from qtd_ray.report.trees import Detection, Utility

Grade = Literal["good", "unknown", "fair", "poor"]

_WORST_FIRST: tuple[Grade, ...] = ("poor", "fair", "unknown", "good")
_SIGMAS = 3
_FEWEST_TO_DETECT = 100
_MOST_NOISE = 0.15

_LIKENESS = {
    "good": "The synthetic rows are hard to tell from real ones.",
    "unknown": "No clear difference shows, but there are too few rows to be sure.",
    "fair": "The synthetic rows resemble real ones, with differences that can be found.",
    "poor": "The synthetic rows differ clearly from real ones.",
}
_NOVELTY = {
    "good": "They show little or no memorisation of the real rows.",
    "unknown": "They hold no excess of exact copies; near copies could not be judged.",
    "fair": "They lie closer to the training rows than fresh rows would.",
    "poor": "The synthetic table repeats real data.",
}


@dataclass(frozen=True)
class Check:
    """One graded figure.

    Attributes:
        name: What is checked.
        grade: "unknown" if it cannot be judged.
        figure: The synthetic table's figure, as text.
        measure: What the figure is.
        beside: What real rows score, or why there is no grade.
    """

    name: str
    grade: Grade
    figure: str
    measure: str
    beside: str


@dataclass(frozen=True)
class Verdict:
    """The checks of likeness to real rows and of novelty, the worst grade of all, and a sentence on each group."""

    grade: Grade
    headline: str
    subline: str
    likeness: list[Check]
    novelty: list[Check]

    @classmethod
    def of(cls, likeness: list[Check], novelty: list[Check]) -> Verdict:
        """If rows are copied, the headline says so first: copies would score well on likeness."""
        like, novel = _worst(likeness), _worst(novelty)
        lines = (_LIKENESS[like], _NOVELTY[novel])
        if novel == "poor":
            lines = (_NOVELTY[novel], "Handle it as you would the real table.")
        return cls(_worst(likeness + novelty), *lines, likeness, novelty)


def grade_each(shape: Errors) -> list[Grade]:
    """Grade each column."""
    return [_grade_error(*pair) for pair in zip(shape.each, shape.each_fresh, strict=True)]


def of_shape(shape: Errors) -> Check:
    """Grade the columns' mean error. With any poor column, the grade is fair at best."""
    each = grade_each(shape)
    poor = each.count("poor")
    grade: Grade = "good" if set(each) == {"good"} else _grade_error(shape.mean, shape.fresh)
    measure = "mean error of a column (shape)" + (f"; {poor} of {len(shape.each)} poor" if poor else "")
    grade = "fair" if poor and grade == "good" else grade
    return Check("Columns", grade, f"{shape.mean:.1f}%", measure, f"Fresh real rows: {shape.fresh:.1f}%")


def of_trend(trend: Errors) -> Check:
    """Grade the pairs' mean error."""
    grade, measure = _grade_error(trend.mean, trend.each_fresh.mean()), "mean error of a pair (trend)"
    return Check("Pairs", grade, f"{trend.mean:.1f}%", measure, f"Fresh real rows: {trend.fresh:.1f}%")


def of_detection(synthetic: Detection, real: Detection) -> Check:
    """Grade detection. An AUC below 0.5 counts as good: copies cause it, and they have their own check."""
    grade = _grade(synthetic.auc - 0.5, fair=max(0.05, _SIGMAS * synthetic.noise), poor=0.25)
    beside = f"Real against real: {real.auc:.3f}"
    if grade == "good" and synthetic.rows < _FEWEST_TO_DETECT:
        grade, beside = "unknown", f"Needs {_FEWEST_TO_DETECT} rows of each table"
    return Check("Detection", grade, f"{synthetic.auc:.3f}", "AUC of trees telling real from synthetic", beside)


def of_utility(utility: Utility) -> Check:
    """Grade the share of the real rows' gain over a constant guess that the synthetic rows lose."""
    gain = utility.real - utility.chance
    grade = _grade((utility.real - utility.synthetic) / gain, fair=0.1, poor=0.3) if gain > 0.1 else "unknown"
    beside = f"Trained on real: {utility.real:.3f}" + (", too weak to judge by" if grade == "unknown" else "")
    return Check("Utility", grade, f"{utility.synthetic:.3f}", f"{utility.metric} of predicting the target", beside)


def of_copies(name: str, measure: str, copies: Copies) -> Check:
    """Grade a share of copies by its excess over fresh real rows."""
    grade = _grade(copies.synthetic - copies.fresh - _SIGMAS * copies.noise, fair=0, poor=0.02)
    return Check(name, grade, f"{copies.synthetic:.2%}", measure, f"Fresh real rows: {copies.fresh:.2%}")


def of_nearest(nearest: Nearest | None) -> Check:
    """Grade memorisation."""
    name, measure = "Memorisation", "0: no nearer to training rows; 1: always"
    if nearest is None:
        return Check(name, "unknown", "–", "near copies of training rows", "Needs a holdout")
    grade = _grade(nearest.memorised, fair=max(0.1, _SIGMAS * nearest.noise), poor=0.3)
    beside = f"Fresh real rows: 0 ± {nearest.noise:.2f}"
    if grade == "good" and nearest.noise > _MOST_NOISE:
        grade, beside = "unknown", f"Noise of ± {nearest.noise:.2f}: needs a larger holdout"
    return Check(name, grade, f"{nearest.memorised:z.2f}", measure, beside)


def _grade_error(error: float, fresh: float) -> Grade:
    return _grade(error - 2 * fresh, fair=1, poor=5)


def _grade(excess: float, *, fair: float, poor: float) -> Grade:
    return "good" if excess <= fair else "fair" if excess <= poor else "poor"


def _worst(checks: list[Check]) -> Grade:
    return min((check.grade for check in checks), key=_WORST_FIRST.index)
