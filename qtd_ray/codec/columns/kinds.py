"""The list of column kinds, and the choice among them."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import pyarrow as pa

from qtd_ray.codec.calendars.formats import FORMATS, DigitFormat, DigitStats
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.categorical import Category
from qtd_ray.codec.columns.empty import Empty
from qtd_ray.codec.columns.identifier import FreeText, Key
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.columns.temporal import Timestamp
from qtd_ray.codec.columns.vector import Vector
from qtd_ray.codec.messages import suggestion
from qtd_ray.codec.summary import ColumnSummary, FitSettings

KINDS: tuple[type[Column], ...] = (Number, Key, Category, Timestamp, FreeText, Vector)
"""What a column can be. If several recognise it, its type's default has it, or else the first."""


def kind_named(name: str, column: str) -> type[Column]:
    """The kind that a user declared for ``column``. A format of digits has the kind of what it is read as."""
    if name in FORMATS:
        return kinds_for(DigitFormat(name, pa.string()).type)[0]
    for kind in KINDS:
        if kind.kind == name:
            return kind
    names = [kind.kind for kind in KINDS]
    names += FORMATS if set(str(name).upper()) <= set("YMDHS") else ()
    raise ValueError(f"column {column!r}: {name!r} is not a kind of column; {suggestion(str(name), names)}")


def stored_kind(tag: str) -> type[Column]:
    """The kind that a record names."""
    return Empty if tag == Empty.kind else {kind.kind: kind for kind in KINDS}[tag]


def kinds_for(dtype: pa.DataType) -> tuple[type[Column], ...]:
    """The kinds that a column of this plain type can have, its default first. One without a type can have any."""
    return _among(KINDS, dtype)


@cache
def _among(kinds: tuple[type[Column], ...], dtype: pa.DataType) -> tuple[type[Column], ...]:
    possible = (kind for kind in kinds if pa.types.is_null(dtype) or kind.accepts(dtype))
    return tuple(sorted(possible, key=lambda kind: not kind.is_default_for(dtype)))


def choose_kind(summary: ColumnSummary, settings: FitSettings, guess: bool = True) -> type[Column]:
    """A column's declared kind; else, if ``guess``, one that recognises it; else its type's default."""
    if summary.name in settings.kinds:
        return kind_named(settings.kinds[summary.name], summary.name)
    possible = kinds_for(summary.type)
    return next((kind for kind in possible if guess and kind.recognises(summary, settings)), possible[0])


def fit_column(summary: ColumnSummary, settings: FitSettings, guess: bool = True) -> Column:
    """The encoding of a column as the kind that `choose_kind` gives."""
    fitted = choose_kind(summary, settings, guess).fit(summary, settings) if summary.present else None
    column = fitted or Empty.fit(summary, settings)
    if not (read := next((each for each in summary.parts if isinstance(each, DigitStats)), None)):
        return column
    if 2 * read.invalid > summary.present:
        raise ValueError(f"most values of column {summary.name!r} are not {read.digits.name}; give it another kind")
    return replace(column, digits=read.digits)
