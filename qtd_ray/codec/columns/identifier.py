"""Keys and free text: only where they are null is learnt, and they get stand-ins."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.columns.base import Column, Notice, field_of, row_counts
from qtd_ray.codec.columns.ordered import loses_digits
from qtd_ray.codec.identifiers import forms, recognition
from qtd_ray.codec.identifiers.hints import hint
from qtd_ray.codec.identifiers.numbering import Indices, Numbering, group_sizes, groups, round_above
from qtd_ray.codec.identifiers.patterns import DIGITS, Pattern
from qtd_ray.codec.identifiers.templates import Template
from qtd_ray.codec.numbers.sketch import Distribution
from qtd_ray.codec.records import Record
from qtd_ray.codec.summary import ColumnSummary, FitSettings

_UUID, _IPV6 = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx", "2001:db8:xxxx:xxxx:xxxx:xxxx:xxxx:xxxx"


def _is_integer_key(numbers: Distribution) -> bool:
    """Whether integers label their rows: they do not repeat, and are serial or else random digits of one length."""
    if numbers.rows < 20 or not numbers.frequencies.unique:
        return False
    points = numbers.points
    share = np.cumsum(points.weights) / points.weights.sum()
    lower, upper = points.values[np.searchsorted(share, [0.25, 0.75])].tolist()
    # Measurements that filled this share of their range would have repeated some ten times.
    filled = numbers.rows / 2 / (upper - lower)
    if filled >= 0.2 and filled * numbers.rows >= 19:
        return True
    least = 10.0 ** (len(str(points.values[0])) - 1)
    unevenness = np.abs(share - (points.values - least) / (9 * least)).max()
    return bool(least >= 1e5 and numbers.rows >= 100 and unevenness < 0.02 + 2 / numbers.rows**0.5)


def _is_free_text(summary: ColumnSummary, min_count: int) -> bool:
    """Whether so little of the text recurs that a category would be almost all placeholder."""
    frequencies = summary.frequencies
    many = not frequencies.complete or len(frequencies.counts) >= 20
    return many and float(frequencies.frequent(max(min_count, 2))[1].sum()) < 0.05 * frequencies.rows


@dataclass(frozen=True, eq=False)
class Identifier(Column):
    """Stand-ins are made from the row number alone, so they are the same however the rows are shared among workers.

    Attributes:
        start: The number of the first stand-in, if they are just numbered.
        form: What spells them otherwise.
        sizes: How many rows in a run get each stand-in, in turn.
    """

    scale = "identifier"
    notice: ClassVar[str]

    start: int
    form: Pattern | Template | None = None
    sizes: tuple[int, ...] = (1,)

    @classmethod
    def fit(cls, summary: ColumnSummary, settings: FitSettings) -> Self:
        # Numbers start from a round number above the real keys, if the type has room there.
        start = round_above(max(int(summary.numbers.points.values.max(initial=0)), 0))
        if arrays.is_text(summary.type) or start + _distinct(summary) > _largest(summary.type):
            start = 1
        return cls(summary.name, summary.type, summary.nulls, summary.present, start)

    def notices(self, summary: ColumnSummary, settings: FitSettings) -> Iterator[Notice]:
        yield self.notice, 0

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(np.array([self.withheld]), self.nulls),)

    def encode(self, array: pa.Array) -> Cells:
        return np.where(arrays.present(array), 0, 1 if self.nulls else FREE).astype(np.int32)[None]

    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        rows, valid = cells.shape[1], cells[0] == 0 if self.nulls else None
        indices = groups(first_row + np.arange(rows), self.sizes)
        distinct = np.arange(indices[0], indices[-1] + 1) if rows else indices
        try:
            return arrays.take(self._stand_ins(distinct), indices - distinct[:1], valid)
        except OverflowError:
            raise ValueError(
                f"the key {self.name!r} is {self.type}, which has no room for {distinct[-1] + 1:,} fresh values; "
                "ask for fewer rows, or fit it with a wider type"
            ) from None

    def _stand_ins(self, indices: Indices) -> pa.Array:
        if arrays.is_text(self.type):
            if self.form:
                return self.form(indices).cast(self.type)
            return pc.binary_replace_slice(pa.array(self.start + indices).cast(self.type), 0, 0, f"{self.name}-")
        numbers = np.array(self.form(indices).to_pylist(), object).astype(int) if self.form else self.start + indices
        if numbers.max(initial=0) > _largest(self.type):
            if self.sizes == (1,):
                raise OverflowError
            numbers %= _largest(self.type) + 1  # Keys that repeat need not stop where their type is full.
        return arrays.from_numbers(numbers, self.type)

    def drawn_as(self, field: pa.Field) -> pa.Field:
        narrow = pa.types.is_dictionary(field.type) and field.type.bit_width < 32  # It has no room for stand-ins.
        return field.with_type(pa.dictionary(pa.int32(), field.type.value_type)) if narrow else super().drawn_as(field)

    def kept(self) -> str:
        kept = ["its spelling"] * bool(self.form) + ["how often one repeats"] * (self.sizes != (1,))
        return "no value" + "; only " * bool(kept) + " and ".join(kept)

    def to_record(self) -> Record:
        form = {"pattern" if isinstance(self.form, Pattern) else "template": self.form.to_record()} if self.form else {}
        sizes = {"sizes": list(self.sizes)} if self.sizes != (1,) else {}
        return super().to_record() | {"start": self.start} | form | sizes

    @classmethod
    def from_record(cls, name: str, dtype: pa.DataType, record: Record) -> Self:
        kinds: dict[str, Any] = {"pattern": Pattern, "template": Template}
        form = next((kind.from_record(record[key]) for key, kind in kinds.items() if key in record), None)
        return cls(name, dtype, *row_counts(record), int(record["start"]), form, tuple(record.get("sizes", [1])))


class Key(Identifier):
    """Text or numbers that name their row, or the person or the group that it belongs to."""

    kind = "key"
    notice = "Identifiers get stand-ins (--column NAME=category, or =number, keeps one that is not)"

    @classmethod
    def accepts(cls, dtype: pa.DataType) -> bool:
        return arrays.is_text(dtype) or arrays.is_number(dtype)

    @classmethod
    def recognises(cls, summary: ColumnSummary, settings: FitSettings) -> bool:
        if recognition.identify(summary):
            return True
        if arrays.is_text(summary.type):
            return summary.frequencies.unique and _is_free_text(summary, settings.min_count)
        if pa.types.is_integer(summary.type):
            measured = hint(summary.name).is_scale or recognition.are_years(summary.numbers.points.values)
            return not measured and _is_integer_key(summary.numbers)
        return loses_digits(summary) and summary.type.scale == 0 and summary.frequencies.unique

    @classmethod
    def fit(cls, summary: ColumnSummary, settings: FitSettings) -> Self:
        form = recognition.identify(summary) or forms.shared_form(recognition.examples(summary)) or "code"
        key = replace(super().fit(summary, settings), sizes=_sizes(summary, form, settings.min_count))
        return replace(key, form=_form(summary, form, key.start, settings.min_count))


class FreeText(Identifier):
    """Text that seldom recurs."""

    kind = "text"
    notice = "Free text is not learnt, and gets numbered stand-ins"

    @classmethod
    def accepts(cls, dtype: pa.DataType) -> bool:
        return arrays.is_text(dtype)

    @classmethod
    def recognises(cls, summary: ColumnSummary, settings: FitSettings) -> bool:
        return _is_free_text(summary, settings.min_count)


def _distinct(summary: ColumnSummary) -> int:
    """About how many identifiers the column has."""
    return round(summary.frequencies.rows / max(summary.frequencies.mean_count, 1))


def _sizes(summary: ColumnSummary, form: str, min_count: int) -> tuple[int, ...]:
    """The rows of each stand-in. What belongs to the subject takes its sizes, and so changes when it does."""
    frequencies, subjects = summary.frequencies, summary.subject_rows
    if subjects is not None and (
        form in recognition.PARTS_OF_NAMES or not frequencies.complete or 2 * len(frequencies.counts) > len(subjects)
    ):
        return group_sizes(subjects, min_count)
    if frequencies.unique or form in recognition.PARTS_OF_NAMES:
        return (1,)
    return group_sizes(frequencies.counts, min_count) if frequencies.complete else (round(frequencies.mean_count),)


def _form(summary: ColumnSummary, form: str, start: int, min_count: int) -> Pattern | Template | None:
    """What spells stand-ins like the column's values, or None if numbers from ``start`` are as like them as any."""
    frequencies, salt = summary.frequencies, zlib.crc32(summary.name.encode())
    values, count = recognition.examples(summary, None), _distinct(summary)
    values = [each for each in values if each and form in ("code", forms.form_of(each))] or values
    if not values:
        return None
    if form == "uuid":
        return Pattern.fixed(_UUID.upper() if forms.share(values, str.isupper) > 0.5 else _UUID, salt)
    if form == "ip" and forms.share(values, lambda value: ":" in value) > 0.5:
        return Pattern.fixed(_IPV6, salt)
    if template := Template.like(values, form, frequencies.unique, zlib.crc32(hint(summary.name).rest.encode())):
        return template
    if not arrays.is_text(summary.type) and form == "code":
        return _digits(summary, start, count, salt)
    if (
        form == "code"
        and forms.share(values, lambda value: any(map(str.isdigit, value)) and len(value.split()) < 3) < 0.5
    ):
        return None
    return Pattern.like(values, form, count, min_count, salt)


def _digits(summary: ColumnSummary, start: int, count: int, salt: int) -> Pattern | None:
    """For whole numbers of one length that counting up from ``start`` would not resemble."""
    low, top = (int(each) for each in summary.numbers.points.values[[0, -1]])
    width, stop = len(str(top)), min(10 ** len(str(top)), _largest(summary.type) + 1)
    if low < 10 ** (width - 1) or width > 18 or top >= stop:
        return None
    numbering = Numbering.beside(10 ** (width - 1), stop, (low, top), count, salt)
    counts_up = numbering.salt is None and start > 1
    return None if counts_up or numbering.ranges == ((stop, stop),) else Pattern((DIGITS,) * width, numbering)


def _largest(dtype: pa.DataType) -> int:
    """The greatest whole number up to which the type holds them all."""
    if pa.types.is_floating(dtype):
        return {16: 2**11, 32: 2**24}.get(dtype.bit_width, 2**53)
    if arrays.is_wide(dtype):
        return 10 ** min(15, dtype.precision - dtype.scale) - 1
    return min(literals.whole_range(dtype)[1], 2**63 - 1)
