"""The two questions that a report answers. Each is answered by the worst of its checks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from qtd_ray.report.checks import Check
from qtd_ray.report.grades import WORST_FIRST, Grade, worst

Wording = Mapping[Grade, tuple[str, str]]

_MOST_REASONS = 4
_MOST_ADVICE = 2
_RELATIONS = {"Rules", "Effects", "Pairs", "Predictability"}

_ANALYSIS: Wording = {
    "good": ("Yes", "The synthetic rows differ from real ones by little more than chance."),
    "unknown": ("Cannot tell", "No difference from real rows shows, but not all could be judged."),
    "fair": ("Roughly", "The synthetic rows resemble real ones, but some results will differ."),
    "poor": ("No", "The synthetic rows differ clearly from real ones."),
}
_SHARING: Wording = {
    "good": ("No risk found", "No check finds real rows or identifiers among them."),
    "unknown": ("Cannot tell", "No check finds real rows or identifiers, but not all could be run."),
    "fair": ("Only with care", "These rows give something away about real people."),
    "poor": ("Do not share", "The synthetic table repeats real data."),
}
_CONFIRM = "Use the rows, and confirm any result that matters on the real table."
_NO_GUARANTEE = "Share them as your own rules allow. These checks are evidence, and no guarantee."


@dataclass(frozen=True)
class Answer:
    """The answer to a question: a word, a sentence, the worst that was found, and what to do next."""

    question: str
    grade: Grade
    word: str
    text: str
    reasons: list[str]
    advice: list[str]

    @classmethod
    def of(cls, question: str, checks: list[Check], wording: Wording, otherwise: str) -> Answer:
        faults = sorted((each for each in checks if each.reason), key=lambda each: WORST_FIRST.index(each.grade))
        grade, advice = worst(each.grade for each in checks), list(dict.fromkeys(each.advice for each in faults))
        reasons = [each.reason for each in faults[:_MOST_REASONS]]
        reasons += [each.reason for each in faults[_MOST_REASONS:] if each.grade == "unknown"]
        return cls(question, grade, *wording[grade], reasons, advice[:_MOST_ADVICE] or [otherwise])


@dataclass(frozen=True)
class Verdict:
    """The worst grade of all, a sentence on each question, their answers, and the checks behind each."""

    grade: Grade
    headline: str
    subline: str
    analysis: Answer
    sharing: Answer
    likeness: list[Check]
    novelty: list[Check]

    @classmethod
    def of(cls, likeness: list[Check], novelty: list[Check]) -> Verdict:
        """If rows are copied, the headline says so first: copies would score well on likeness."""
        analysis = Answer.of("Will my analysis come out the same?", likeness, _analysis_wording(likeness), _CONFIRM)
        sharing = Answer.of("May I share these rows?", novelty, _SHARING, _NO_GUARANTEE)
        lines = (sharing.text, "Do not share it.") if sharing.grade == "poor" else (analysis.text, sharing.text)
        return cls(worst([analysis.grade, sharing.grade]), *lines, analysis, sharing, likeness, novelty)


def _analysis_wording(likeness: list[Check]) -> Wording:
    poor = {each.name for each in likeness if each.grade == "poor"}
    if poor & _RELATIONS and any(each.name == "Columns" and each.grade == "good" for each in likeness):
        return {"poor": ("No", "Each column is right, but relations between them are lost or changed.")}
    return _ANALYSIS
