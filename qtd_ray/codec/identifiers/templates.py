"""Stand-ins that are put together from lists: names, e-mail addresses, street addresses and IP addresses."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import gcd, prod
from string import Formatter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.codec import arrays
from qtd_ray.codec.identifiers import forms, gazetteer
from qtd_ray.codec.identifiers.numbering import Indices
from qtd_ray.codec.numbers.counts import hashes
from qtd_ray.codec.records import Record

_LAYOUTS = {
    "email": "{first}.{last}{lap}@example.com",
    "name": "{first} {last}{lap}",
    "first name": "{first}{lap}",
    "last name": "{last}{lap}",
    "address": "{house} {last} {street}{lap}",
    "ip": "{reserved}.{second}.{third}.{fourth}{lap}",
}
"""The domain and the block 240.0.0.0/4 are reserved, so nothing that is sent there reaches anyone."""

_NUMBERS = {"house": range(1, 9974), "reserved": range(240, 253)}
_NUMBERS |= {"second": range(251), "third": range(256), "fourth": range(1, 242)}
_CASES = {"": lambda text: text, "lower": pc.utf8_lower, "upper": pc.utf8_upper}


@dataclass(frozen=True)
class Template:
    """Each part takes its list's entries in turn. The lists' lengths are coprime, so every combination comes once.

    Attributes:
        layout: Text with parts in braces. ``{lap}`` is empty until the combinations run out, and then counts.
        case: "lower", "upper" or "".
        salt: Shuffles the lists. Columns that share it give a row the same person.
    """

    layout: str
    case: str
    salt: int

    @classmethod
    def like(cls, values: Sequence[str], form: str, distinct: bool, salt: int) -> Template | None:
        """For real ``values`` of this form, if it has a template. A lone name repeats, unless all are ``distinct``."""
        if (layout := _LAYOUTS.get(form)) is None:
            return None
        if form == "name" and forms.share(values, lambda value: "," in value) > 0.5:
            layout = "{last}, {first}{lap}"
        if form.endswith(" name") and not distinct:
            layout = layout.removesuffix("{lap}")
        lower, upper = form == "email" or forms.share(values, str.islower) > 0.5, forms.share(values, str.isupper) > 0.5
        return cls(layout, "upper" if upper else "lower" if lower else "", salt)

    def __call__(self, indices: Indices) -> pa.Array:
        """The stand-ins with these numbers."""
        pieces = list(Formatter().parse(self.layout))
        lists = {part: _shuffled(part, self.salt) for _, part, *_ in pieces if part and part != "lap"}
        parts = {part: arrays.take(entries, indices % len(entries)) for part, entries in lists.items()}
        laps = indices // prod(map(len, lists.values()))
        parts["lap"] = arrays.from_numbers(laps + 1, pa.int64(), laps > 0).cast(pa.string()).fill_null("")
        joined = [each for text, part, *_ in pieces for each in (text, parts.get(part or "", ""))]
        return _CASES[self.case](pc.binary_join_element_wise(*joined, ""))

    def to_record(self) -> Record:
        return {"layout": self.layout, "case": self.case, "salt": self.salt}

    @classmethod
    def from_record(cls, record: Record) -> Template:
        return cls(record["layout"], record["case"], int(record["salt"]))


@cache
def _shuffled(part: str, salt: int) -> pa.Array:
    entries = [str(each) for each in _NUMBERS[part]] if part in _NUMBERS else _words()[part]
    order = hashes(np.arange(len(entries)) + (zlib.crc32(part.encode(), salt) << 16)).argsort()
    return arrays.take(pa.array(entries), order)


@cache
def _words() -> dict[str, Sequence[str]]:
    """The lists of words, each cut until its length is coprime with the others' and with the houses'."""
    lists = {part: gazetteer.plain_names(part) for part in ("first", "last")} | {"street": gazetteer.street_kinds()}
    cut: dict[str, Sequence[str]] = {}
    product = len(_NUMBERS["house"])
    for part, entries in lists.items():
        length = next(each for each in range(len(entries), 0, -1) if gcd(each, product) == 1)
        cut[part], product = entries[:length], product * length
    return cut
