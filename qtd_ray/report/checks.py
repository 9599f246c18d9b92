"""Each measure as a line of the verdict: its grade, its figure beside that of real rows, and its fault in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qtd_ray.report.attacks import Inference, Membership
from qtd_ray.report.columns import ColumnError
from qtd_ray.report.fidelity import Errors
from qtd_ray.report.grades import Grade, graded, severity, sigmas
from qtd_ray.report.identifiers import Key, RareText
from qtd_ray.report.memorisation import Copies, Nearest
from qtd_ray.report.near_copies import NearCopies
from qtd_ray.report.predictability import Predictability
from qtd_ray.report.relations import Change, Effect
from qtd_ray.report.rules import Rules
from qtd_ray.report.trees import Detection, Utility

_FEWEST_ROWS = 100
_MOST_NOISE = 0.25
_MOST_NAMED = 4

_RELATIONS = "Do not study those relations in these rows, or fit again on more rows or fewer columns."
_MEMORISED = "Fit again with less training or on more rows, and compare again."
_HOLDOUT = "Set a random fifth of the real rows aside before fitting, and pass them as the holdout."


@dataclass(frozen=True)
class Check:
    """One graded figure.

    Attributes:
        name: What is checked.
        grade: "unknown" if it cannot be judged.
        figure: The synthetic table's figure, as text.
        measure: What the figure is.
        beside: What real rows score, or why there is no grade.
        reason: Unless it is good, what was found, as a sentence.
        advice: Unless it is good, what to do about that.
    """

    name: str
    grade: Grade
    figure: str
    measure: str
    beside: str
    reason: str = ""
    advice: str = ""

    def because(self, reason: str, advice: str) -> Check:
        """With these words, unless it is good."""
        return self if self.grade == "good" else replace(self, reason=reason, advice=advice)


def percent(share: float) -> str:
    """A share that is not 0 never reads as 0.

    >>> [percent(0), percent(0.0002), percent(0.256)]
    ['0%', '<0.1%', '25.6%']
    """
    return f"{share:.0%}" if share in (0, 1) else "<0.1%" if share < 0.0005 else f"{share:.1%}"


# Will an analysis come out the same?


def of_columns(columns: list[ColumnError], shape: Errors) -> Check:
    first, *_ = columns = sorted(columns, key=lambda each: severity(each.grade, each.error))
    beside = f"Mean error {shape.mean:.1f}%; fresh real rows {shape.fresh:.1f}%"
    check = Check("Columns", first.grade, f"{_faults(columns)} of {len(columns)}", "columns differ", beside)
    return check.because(
        f"{first.name} differs: {first.cause}{_likewise(columns)}.",
        "Check how those columns are read and drawn, or leave them out of the analysis.",
    )


def of_pairs(changes: list[Change], pairs: int, trend: Errors) -> Check:
    beside = f"Mean error {trend.mean:.1f}%; fresh real rows {trend.fresh:.1f}%"
    check = Check(
        "Pairs", changes[0].grade if changes else "good", f"{len(changes):,} of {pairs:,}", "pairs differ", beside
    )
    if not changes:
        return check
    name, real, synthetic = changes[0].name, changes[0].real, changes[0].synthetic
    reason = f"The correlation of {name} goes from {real:z.2f} to {synthetic:z.2f}{_likewise(changes)}."
    return check.because(reason, _RELATIONS)


def of_rules(rules: Rules) -> Check:
    first, beside = rules.each[0], f"Real rows: {percent(rules.real)}"
    return Check("Rules", rules.grade, percent(rules.synthetic), "of rows break a rule", beside).because(
        f"{percent(rules.synthetic)} of rows break a rule of the real table, most often “{first.text}”.",
        "Declare the broken rules to the synthesizer, or remove the rows that break them.",
    )


def of_effects(effects: list[Effect]) -> Check:
    first, figure = effects[0], f"{_faults(effects)} of {len(effects)}"
    return Check("Effects", first.grade, figure, "strong effects differ", "The strongest on each column").because(
        f"The effect of “{first.condition}” on “{first.outcome}” goes from {100 * first.real.effect:+z.0f} points to "
        f"{100 * first.synthetic.effect:+z.0f}{_likewise(effects)}.",
        _RELATIONS,
    )


def of_predictability(columns: list[Predictability]) -> Check:
    first, figure = columns[0], f"{_faults(columns)} of {len(columns)}"
    return Check(
        "Predictability", first.grade, figure, "columns are harder to predict", "Each from all others"
    ).because(
        f"Learnt from these rows, the other columns explain {first.synthetic:.0%} of {first.name}, and not "
        f"{first.real:.0%}{_likewise(columns)}.",
        _RELATIONS,
    )


def of_detection(synthetic: Detection, real: Detection, fewest_rows: int) -> Check:
    figure, measure = f"{synthetic.auc:.3f}", "AUC of trees telling real from synthetic"
    if synthetic.grade == "good" and fewest_rows < _FEWEST_ROWS:
        return Check("Detection", "unknown", figure, measure, f"Needs {_FEWEST_ROWS} rows of each table").because(
            f"One table has only {fewest_rows} rows, which is too few to be sure.", "Compare more rows."
        )
    return Check("Detection", synthetic.grade, figure, measure, f"Real against real: {real.auc:.3f}").because(
        f"Boosted trees can tell these rows from real ones (AUC {synthetic.auc:.2f}; 0.5 is chance).",
        "Confirm any result that matters on the real table.",
    )


def of_utility(utility: Utility) -> Check:
    """By the share of the real rows' gain over a constant guess that the synthetic rows lose."""
    gain, figure, beside = (
        utility.real - utility.chance,
        f"{utility.synthetic:.3f}",
        f"Trained on real: {utility.real:.3f}",
    )
    measure = f"{utility.metric} of predicting the target"
    if gain <= 0.1:
        return Check("Utility", "unknown", figure, measure, f"{beside}, too weak to judge by").because(
            f"Even real rows hardly predict {utility.target}.", "Name another target, or none."
        )
    grade = graded(
        utility.real - utility.synthetic, fair=0.1 * gain, poor=0.3 * gain, by_chance=sigmas() * utility.noise
    )
    return Check("Utility", grade, figure, measure, beside).because(
        f"Trees predict {utility.target} with an {utility.metric} of {utility.synthetic:.2f} after learning from these "
        f"rows, and {utility.real:.2f} after real ones.",
        "Train that model on the real table.",
    )


# May the rows be shared?


def of_identifiers(keys: list[Key]) -> Check:
    first, *_ = keys = sorted(keys, key=lambda each: severity(each.grade, each.reused))
    beside = f"Made-up ones: {percent(first.by_chance or 0)}"
    return Check("Identifiers", first.grade, percent(first.reused), "of a key’s values are real", beside).because(
        f"{percent(first.reused)} of the values of {first.name} are real identifiers{_likewise(keys)}.",
        f"Remove {_listed([each.name for each in keys if each.grade != 'good'])}, or put made-up values there. "
        "Declare a column that is no identifier with --column.",
    )


def of_copies(copies: Copies, grade: Grade, rows: int) -> Check:
    figure, beside = f"{copies.synthetic:.2%}", f"Fresh real rows: {copies.fresh:.2%}"
    return Check("Copies", grade, figure, "of rows equal a real row", beside).because(
        f"{round(copies.synthetic * rows):,} of {rows:,} rows are copies of real rows, where chance would give about "
        f"{round(copies.fresh * rows):,}.",
        "Find out how real rows get in, and remove them.",
    )


def of_near_copies(near: NearCopies) -> Check:
    how = (
        f"equal a real row but for {_listed(near.apart_from)}" if near.apart_from else "lie very close to one real row"
    )
    beside = f"By chance: {percent(near.fresh)}"
    return Check("Near copies", near.grade, percent(near.synthetic), "of rows are almost a real row", beside).because(
        f"{percent(near.synthetic)} of rows {how}, where chance gives {percent(near.fresh)}.",
        "Altering real rows does not hide them: draw new ones from a model.",
    )


def of_rare_text(text: RareText) -> Check:
    figure, beside = f"{text.synthetic:.2%}", f"Other real rows: {text.fresh:.2%}"
    return Check("Rare text", text.grade, figure, "of rows repeat a rare real value", beside).because(
        f"{percent(text.synthetic)} of rows have a value of {text.column} that very few real people have.",
        f"Remove {text.column}, or replace its rare values.",
    )


def of_unchecked(names: Sequence[str]) -> Check:
    return Check("Other columns", "unknown", str(len(names)), "not in the real table", "Not checked").because(
        f"Only the synthetic table has {_listed(names)}, which could not be checked and may hold anything.",
        f"Remove {_listed(names)} before sharing, or read it yourself.",
    )


def of_no_holdout() -> Check:
    return Check(
        "Memorisation", "unknown", "", "Neither it nor the two attacks can be measured", "Needs a holdout"
    ).because("Without a holdout, memorisation cannot be measured and no attack can be run.", _HOLDOUT)


def of_nearest(nearest: Nearest) -> Check:
    grade = graded(nearest.memorised, fair=0.1, poor=0.3, by_chance=sigmas() * nearest.noise)
    name, figure, measure = "Memorisation", f"{nearest.memorised:z.2f}", "of the way from chance to copying"
    if grade == "good" and nearest.noise > _MOST_NOISE:
        return Check(name, "unknown", figure, measure, f"Noise of ± {nearest.noise:.2f}").because(
            "There are too few rows to show memorisation.", "Draw more rows, or set more real ones aside."
        )
    return Check(name, grade, figure, measure, f"Fresh real rows: 0 ± {nearest.noise:.2f}").because(
        f"The nearest real row is a training row for {nearest.in_training:.0%} of rows, where chance gives "
        f"{nearest.by_chance:.0%}.",
        _MEMORISED,
    )


def of_membership(attack: Membership) -> Check:
    measure, beside = "AUC of guessing who was trained on", f"Fresh real rows: 0.5 ± {attack.noise:.2f}"
    return Check("Membership", attack.grade, f"{attack.auc:.3f}", measure, beside).because(
        f"Whoever has a person’s row can tell whether it was trained on (AUC {attack.auc:.2f}; 0.5 is chance).",
        _MEMORISED,
    )


def of_attributes(attacks: list[Inference]) -> Check:
    first, measure = attacks[0], "right guesses of the worst column"
    return Check(
        "Attributes", first.grade, percent(first.training), measure, f"Holdout: {percent(first.holdout)}"
    ).because(
        f"A person’s {first.name} can be guessed for {first.training:.0%} of training rows, against "
        f"{first.holdout:.0%} of held-out ones{_likewise(attacks)}.",
        _MEMORISED,
    )


Graded = ColumnError | Change | Effect | Predictability | Key | Inference


def _faults(items: Sequence[Graded]) -> int:
    return sum(each.grade != "good" for each in items)


def _likewise(items: Sequence[Graded]) -> str:
    """Names those after the first that are not good either."""
    others = [each.name for each in items[1:] if each.grade != "good"]
    return f"; likewise {_listed(others)}" if others else ""


def _listed(names: Sequence[str]) -> str:
    """
    >>> _listed("a"), _listed("abc"), _listed("abcdefg")
    ('a', 'a, b and c', 'a, b, c and 4 more')
    """
    shown = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1:,} more"] if len(names) > _MOST_NAMED else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
