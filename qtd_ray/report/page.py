"""A report: its figures, and the page that is drawn from them and from nothing else."""

from __future__ import annotations

import html
import json
import math
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any

import jinja2

from qtd_ray.io import storage
from qtd_ray.report.checks import percent

_SHADES = 12
_WORD = re.compile(r"(?s)(?:\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|.)[\W_]*")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """How a synthetic table compares with the real one. It is evidence, and no guarantee of privacy.

    Attributes:
        figures: Everything on the page, as JSON data.
    """

    figures: dict[str, Any]

    @property
    def scores(self) -> dict[str, float]:
        """The main figures by name, as `score` gives them, and the utility if there is a target."""
        return self.figures["scores"]

    @property
    def grade(self) -> str:
        """The worst grade of any check: "poor", "fair", "unknown" or "good"."""
        return self.figures["verdict"]["grade"]

    @property
    def headline(self) -> str:
        """The verdict in two sentences."""
        return "{headline} {subline}".format_map(self.figures["verdict"])

    def __str__(self) -> str:
        """Both answers, each with its reasons and what to do next."""
        lines = []
        for each in self.figures["verdict"]["analysis"], self.figures["verdict"]["sharing"]:
            lines += ["{question} {word}. {text}".format_map(each), *(f"  {reason}" for reason in each["reasons"])]
            lines.append(f"  Next: {' '.join(each['advice'])}")
        return "\n".join(lines)

    def html(self) -> str:
        """The page: one file, with no script, that fetches nothing."""
        return _template().render(self.figures)

    def save(self, location: storage.Location) -> None:
        """Write the page to a path or URI that ends in ``.html``, and the figures beside it as ``.json``."""
        beside = check_figures(location)
        with storage.replacing(location) as page, storage.replacing(beside) as figures:
            page.write(self.html().encode())
            figures.write(json.dumps(self.figures, allow_nan=False).encode())

    def __repr__(self) -> str:
        return f"<Report: {self.headline}>"

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{html.escape(self.html())}" style="width:100%;height:720px;border:0"></iframe>'


def check_figures(page: storage.Location) -> str:
    """Where the figures of ``page`` go. Only those of an earlier report may be there."""
    beside, is_page = re.subn(r"\.html(?=$|\?)", ".json", os.fspath(page))  # a URI may end in a query
    if not is_page:
        raise ValueError(f"a report is a web page: end {os.fspath(page)!r} in .html")
    storage.check_replaceable(beside, rb'(?s)^\{\s*"format": \d+,\s*"version": .*"min_count": ')
    return beside


def check_page(page: storage.Location) -> None:
    """The same for a report whose very name the user did not choose."""
    storage.check_replaceable(page, b"<title>Synthetic data report</title>")
    check_figures(page)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("qtd_ray.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, steps=_steps, shaded=_shaded, abridged=_abridged)
    return environment.get_template("page.html")


def _abridged(names: list[str], width: int) -> list[str]:
    """Labels of at most ``width`` letters. Those that would be cut alike first lose the words that most names share.

    >>> _abridged(["years at the company", "how happy with the pay in 2020", "how happy with the food in 2021"], 16)
    ['years at the co…', '…pay in 2020', '…food in 2021']
    """

    def cut(text: str) -> str:
        return text if len(text) <= width else text[: width - 1].rstrip("…") + "…"

    alike, labels = Counter(map(cut, names)), []
    uses = Counter(word for name in names for word in set(_WORD.findall(name)))
    for label in names:
        words = _WORD.findall(label) if alike[cut(label)] > 1 else []
        for place in sorted(range(len(words)), key=lambda place: -uses[words[place]]):
            if len(label) > width and uses[words[place]] > 1:
                words[place] = "…"
                label = re.sub("…+", "…", "".join(words))
        labels.append(cut(label))
    return labels


def _steps(shares: list[float], top: float) -> str:
    """An SVG path that outlines a histogram, one unit to a bin, in a box 100 high."""
    return "M0 100" + "".join(f"V{100 - 100 * share / (top or 1):.1f}h1" for share in shares) + "V100"


def _shaded(grid: list[list[float]], top: float) -> list[tuple[float, str]]:
    """A density as a few SVG paths of unit squares, each with its opacity. The first row is the lowest."""
    paths: defaultdict[int, str] = defaultdict(str)
    for y, row in enumerate(reversed(grid)):
        for x, share in enumerate(row):
            if share:
                paths[math.ceil(_SHADES * math.sqrt(share / top))] += f"M{x} {y}h1v1h-1z"
    return [(round(shade / _SHADES, 2), path) for shade, path in sorted(paths.items())]
